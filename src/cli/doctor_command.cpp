#include <fmt/format.h>

#include "base/text.h"
#include "cli/commands.h"
#include "compare/screen_kernels.h"
#include "run/machine.h"
#include "run/python.h"

namespace opdiff {
namespace {

int doctor_command(CommandLine& line) {
  line.parse();
  fmt::print("opdiff   {}\nSIMD     {}\nMachine  {}, {} of memory available\n", OPDIFF_VERSION,
             simd_target(), counted(usable_cores(), "core"), human_bytes(available_memory()));
  exec_command(python_command("_doctor"));
}

const Registration kCommand({Topic::set_up, "doctor",
                             "Show the frameworks, devices and SIMD target", doctor_command});

}  // namespace
}  // namespace opdiff
