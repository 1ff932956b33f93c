#include "cli/device_options.h"

#include "base/error.h"

namespace opdiff {
namespace {

constexpr int kLargestExitStatus = 255;

void declare_choice(CommandLine& line, RunOptions& options) {
  Settings& settings = options.settings;
  line.option("--device", "NAME[:IDS]",
              "cpu, gpu:0-3,6, xpu or a plug-in's name (default: the accelerator, if there is one)",
              [&options](const std::string& text) {
                DeviceName name = parse_device_name(text);
                options.settings.device = std::move(name.kind);
                options.devices.ids = std::move(name.ids);
              });
  line.option("--reference-device", "NAME",
              "Where PyTorch runs as Paddle's reference (default: the subject's device, if it can)",
              [&settings](const std::string& text) {
                const DeviceName name = parse_device_name(text);
                if (!name.ids.empty()) throw UserError("takes no ids: it follows its worker");
                settings.reference_device = name.kind;
              });
  line.flag("--kernel-fallback", "Let Paddle run a kernel that the device lacks on the CPU",
            settings.kernel_fallback);
  line.flag("--tf32", "Allow TF32 in float32 matrix products and convolutions", settings.tf32);
}

void declare_sharing(CommandLine& line, DeviceOptions& devices) {
  line.option("--workers-per-device", "N", "(default: 1, or -j shared out)",
              whole_into(devices.workers_per_device, 1));
  line.option("--device-memory", "GIB", "Free device memory that every case waits for, at least",
              [&devices](const std::string& text) {
                number_into(devices.required_bytes)(text);
                devices.required_bytes *= kGibibyte;
              });
  line.option("--device-wait", "SECONDS", "How long a case waits for it (default: 300)",
              number_into(devices.wait_seconds));
  line.option("--screen", "WHERE",
              "Where large tensors are first compared: host (the default), device or second",
              one_of({"host", "device", "second"}, [&devices](const std::string& where) {
                devices.screen = where == "host"     ? DeviceOptions::host
                                 : where == "device" ? DeviceOptions::own
                                                     : DeviceOptions::second;
              }));
}

void declare_wrapper(CommandLine& line, DeviceOptions& devices) {
  line.option("--wrapper", "COMMAND",
              "Start each worker afresh under this: a sanitizer, a debugger, or just env",
              [&devices](const std::string& text) { devices.wrapper = split_command(text); });
  line.option("--wrapper-error", "STATUS",
              "The wrapper's exit status for an error; each case then has a process to itself",
              [&devices](const std::string& text) {
                whole_into(devices.wrapper_error_status, 1)(text);
                if (devices.wrapper_error_status > kLargestExitStatus) {
                  throw UserError("an exit status is at most 255");
                }
              });
}

}  // namespace

void declare_devices(CommandLine& line, RunOptions& options) {
  options.settings.device = kAnyDevice;
  declare_choice(line, options);
  declare_sharing(line, options.devices);
  declare_wrapper(line, options.devices);
}

}  // namespace opdiff
