// python/opdiff/_native.pyi documents what is defined here.
#include <malloc.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <unistd.h>

#include "call.h"
#include "dlpack.h"
#include "python_catalogue.h"
#include "run/crash_stack.h"
#include "run/worker.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

pid_t fork_python() {
  PyOS_BeforeFork();
  const pid_t pid = fork();
  pid == 0 ? PyOS_AfterFork_Child() : PyOS_AfterFork_Parent();
  return pid;
}

void serve(std::string_view greeting, std::string_view settings_text, const nb::object& catalogue,
           const nb::callable& on_start, const nb::callable& after_large_case) {
  const Settings settings = settings_from_json(settings_text);
  WorkerEnds ends = serve_forks(greeting, fork_python);
  print_stack_on_crash();
  on_start();
  PythonCatalogue bound(catalogue);
  bound.environment = greeting;
  serve_orders(std::move(ends), settings, bound, [&] {
    after_large_case();
    malloc_trim(0);
  });
  // The frameworks' exit handlers are slow, and belong to the template.
  _exit(0);
}

nb::object draw(std::string_view dtype_name, int64_t count, double low, double high,
                bool either_sign, bool whole, Key key) {
  const DType dtype = dtype_named(dtype_name).value();
  const Tensor drawn = random_tensor(dtype, {count}, {low, high, either_sign, whole}, key);
  const bool exact = !is_inexact(dtype) || widened(dtype) == dtype;
  return to_capsule(exact ? drawn : convert(drawn, widened(dtype)));
}

}  // namespace
}  // namespace opdiff

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace opdiff;
  nb::set_leak_warnings(false);
  define_call(module);
  module.def("follow_supervisor", &follow_supervisor);
  module.def("serve", &serve);
  module.def("draw", &draw);
  module.def("derive_key", &derive_key);
}
