// python/opdiff/_native.pyi documents what is defined here.
#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "base/activity.h"
#include "call.h"
#include "devices/diverted_log.h"
#include "dlpack.h"
#include "exact.h"
#include "kernel_check.h"
#include "oracles/oracles.h"
#include "os/crash_stack.h"
#include "os/heap.h"
#include "python_calls.h"
#include "python_catalogue.h"
#include "python_rows.h"
#include "sessions.h"
#include "tensor/access.h"
#include "worker/worker.h"

namespace opdiff {
namespace {

pid_t fork_python() {
  PyOS_BeforeFork();
  const pid_t pid = fork();
  pid == 0 ? PyOS_AfterFork_Child() : PyOS_AfterFork_Parent();
  return pid;
}

std::optional<DeviceMemory> device_memory(const nb::object& accelerator) {
  if (accelerator.is_none()) return std::nullopt;
  const nb::object placement = accelerator.attr("placement");
  const auto measure = [accelerator, kind = nb::cast<std::string>(placement.attr("kind")),
                        pinned =
                            nb::cast<bool>(placement.attr("pinned"))]() -> std::optional<Room> {
    const nb::object room = accelerator.attr("room")();
    if (!room.is_none()) return Room{nb::cast<double>(room[0]), nb::cast<double>(room[1])};
    return pinned ? room_by_driver(kind) : std::nullopt;
  };
  return DeviceMemory{measure, [accelerator] { accelerator.attr("release_caches")(); },
                      nb::cast<double>(accelerator.attr("share")),
                      nb::cast<double>(placement.attr("required_bytes")),
                      nb::cast<double>(placement.attr("wait_seconds"))};
}

nb::object process_state(const nb::object& catalogue) {
  return nb::module_::import_("opdiff._worker.process_state")
      .attr("ProcessState")(catalogue.attr("frameworks"));
}

void work(WorkerEnds ends, std::string_view greeting, const Settings& settings,
          const nb::object& catalogue, const nb::object& state, const nb::callable& on_start) {
  print_stack_on_crash();
  on_start();
  if (const E2eOptions options = e2e_options(settings.e2e); options.served_body_mib > 0) {
    answer_calls_in_python(std::move(ends), options, catalogue);
    _exit(0);
  }
  PythonCatalogue bound(catalogue);
  bound.environment = greeting;
  const auto rows = python_rows(catalogue);
  bound.rows = rows.get();
  const nb::object frameworks = catalogue.attr("frameworks");
  const auto after_large_case = [&] { frameworks.attr("release_memory")(); };
  state.attr("start")();
  const nb::object plainly_changed = state.attr("plainly_changed");
  const nb::object accelerator = frameworks.attr("accelerator");
  const auto take_fallbacks = [&] {
    return accelerator.is_none() ? "" : nb::cast<std::string>(accelerator.attr("take_fallbacks")());
  };
  const auto get_ready = [&] {
    frameworks.attr("try_out")();
    take_fallbacks();
    state.attr("start")();
  };
  serve_orders(
      std::move(ends), settings, bound,
      {after_large_case, device_memory(accelerator), [&] { return plainly_changed().is(Py_True); },
       [&] { return nb::cast<ChangedSwitches>(state.attr("changes")()); }, take_fallbacks,
       get_ready});
  // The frameworks' exit handlers are slow, and belong to the template.
  _exit(0);
}

void serve(std::string_view greeting, std::string_view settings_text, const nb::object& catalogue,
           const nb::callable& on_start) {
  const Settings settings = settings_from_json(settings_text);
  const nb::object state = process_state(catalogue);
  work(serve_forks(greeting, fork_python), greeting, settings, catalogue, state, on_start);
}

void serve_by_exec(std::string_view greeting, const std::vector<std::string>& command) {
  exec_worker(command, serve_forks(greeting, fork));
}

void serve_alone(std::string_view greeting, std::string_view settings_text,
                 const nb::object& catalogue, const nb::callable& on_start, int socket,
                 int status) {
  work({Fd(socket), Fd(status)}, greeting, settings_from_json(settings_text), catalogue,
       process_state(catalogue), on_start);
}

// Python's small objects are half of a template's memory. On huge pages, a fork and its exit have a
// fraction of the page table to copy and free. The usual allocator can free these arenas.
void use_huge_arenas(bool wanted) {
  static PyObjectArenaAllocator usual = [] {
    PyObjectArenaAllocator allocator;
    PyObject_GetArenaAllocator(&allocator);
    return allocator;
  }();
  PyObjectArenaAllocator huge = usual;
  huge.alloc = [](void*, size_t bytes) { return carve_from_huge_pages(bytes); };
  PyObject_SetArenaAllocator(wanted ? &huge : &usual);
}

bool agree(nb::handle actual, nb::handle expected, int rule, double atol, double rtol) {
  return !judge(from_capsule(actual), from_capsule(expected),
                {static_cast<Standard::Rule>(rule), atol, rtol});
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
  define_sessions(module);
  define_call(module);
  define_exact(module);
  define_kernel_check(module);
  module.def("follow_supervisor", &follow_supervisor);
  module.def("keep_inherited", &keep_inherited);
  module.def("use_huge_arenas", &use_huge_arenas);
  module.def("collapse_into_huge_pages", &collapse_into_huge_pages);
  module.def("serve", &serve);
  module.def("serve_by_exec", &serve_by_exec);
  module.def("serve_alone", &serve_alone);
  module.def("count_in_frameworks", &count_in_frameworks);
  module.def("count_as_comparison",
             [](double seconds) { count_as(Activity::comparison, seconds); });
  module.def("divert_log", &divert_log);
  module.def("take_diverted_log", &take_diverted_log);
  module.def("row_facts", &row_facts);
  module.def("agree", &agree);
  module.def("draw", &draw);
  module.def("derive_key", &derive_key);
  module.def("sampled_positions", &sampled_positions);
}
