#include "cli/run_options.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "checks/checks.h"
#include "checks/edge.h"
#include "cli/own_code.h"
#include "compare/ttk_standards.h"
#include "exec/thresholds.h"
#include "recording/place.h"

namespace opdiff {
namespace {

// Flags give memory in this unit.
constexpr double kGibibyte = 1 << 30;
constexpr int kLargestExitStatus = 255;

CommandLine::Setter verdicts_into(std::set<Verdict>& target) {
  return each_of({kVerdictNames.begin(), kVerdictNames.end()},
                 [&target](const std::string& name) { target.insert(*from_name<Verdict>(name)); });
}

void declare_checks(CommandLine& line, std::vector<std::string>& checks) {
  std::vector<std::string> names;
  std::string help = "What to check (default: accuracy)";
  for (const Check& check : all_checks()) {
    if (check.has_own_command) continue;
    names.emplace_back(check.name);
    help += fmt::format("\n  {}: {}", check.name, check.summary);
  }
  line.option("--check", "NAME,...", help, each_of(names, [&checks](const std::string& name) {
                if (std::ranges::count(checks, name) == 0) checks.push_back(name);
              }));
}

CommandLine::Setter tolerance_into(Standard& standard, double& target) {
  return [&standard, set = number_into(target)](const std::string& text) {
    standard.rule = Standard::tolerance;
    set(text);
  };
}

void declare_fills(CommandLine& line, std::vector<std::string>& fills) {
  std::vector<std::string> names;
  std::string help = "Only these edge values; implies --values edge";
  for (const FillFamily& family : all_fill_families()) {
    names.emplace_back(family.name);
    help += fmt::format("\n  {}: {}", family.name, family.summary);
  }
  line.option("--fills", "NAME,...", help, each_of(names, [&fills](const std::string& name) {
                // In one order, so that a run can be resumed with another.
                if (std::ranges::count(fills, name) == 0) fills.push_back(name);
                std::ranges::sort(fills);
              }));
}

void declare_modes(CommandLine& line, Settings& settings) {
  line.option("--values", "KIND", "typical (the default), or edge: NaN, infinities, extremes, ties",
              one_of({"typical", "edge"}, [&settings](const std::string& kind) {
                settings.edge_values = kind == "edge";
              }));
  declare_fills(line, settings.fills);
  line.option("--reference", "NAME",
              "auto (the default); exact, for every call; or torch, without the exact reference",
              one_of({"auto", "exact", "torch"}, into(settings.reference)));
  line.flag("--forward-only", "Leave out backward", settings.forward_only);
  line.flag("--amp", "Run under autocast", settings.amp);
  line.option("--compiler", "NAME", "For the compiled check: cinn, static, inductor or aot_eager",
              one_of({"cinn", "static", "inductor", "aot_eager"}, into(settings.compiler)));
  line.option("--perf-side", "SIDE", "What the perf check times: subject, reference or both",
              one_of({"subject", "reference", "both"}, into(settings.perf_sides)));
  line.option("--perf-seconds", "SECONDS", "Its budget for each side and stage (default: 0.2)",
              number_into(settings.perf_seconds, true));
}

void declare_measuring(CommandLine& line, Settings& settings) {
  line.option("--thresholds", "FILE", "YAML with [atol, rtol] for single APIs or custom operators",
              [&settings](const std::string& path) { read_thresholds(path, settings); });
  line.flag("--exact-first", "Say in each pass whether the results were equal",
            settings.exact_first);
  line.flag("--record-errors", "Store the errors of the tensors that agree too",
            settings.record_errors);
  line.flag("--measure-only", "Store every tensor's errors, and fail on no difference in value",
            settings.measure_only);
}

void declare_spreading(CommandLine& line, RunOptions& options) {
  line.option("--shard", "I/N", "Run only the Ith of N parts of the cases; opdiff merge joins them",
              [&options](const std::string& text) { options.shard = parse_shard(text); });
  line.option("--ray", "ADDRESS", "Run on the nodes of this Ray cluster; -j is then for each node",
              [&options](const std::string& text) {
                if (text.empty()) throw UserError("needs an address, such as auto or host:6379");
                options.ray_address = text;
              });
}

void declare_device(CommandLine& line, RunOptions& options) {
  Settings& settings = options.settings;
  settings.device = kAnyDevice;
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
  line.flag("--kernel-fallback", "Run a kernel that the device lacks on the CPU; no pass then",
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

void declare_fail_on(CommandLine& line, std::set<Verdict>& verdicts) {
  line.option("--fail-on", "VERDICT,...", "Also exit with 1 for these verdicts",
              verdicts_into(verdicts));
}

RunRequest parse_run_request(CommandLine& line, const OwnCheck& own,
                             const std::function<void(RunRequest&)>& prepare) {
  RunRequest request;
  RunOptions& options = request.options;
  Settings& settings = options.settings;
  std::vector<std::string> checks;
  bool bitwise = false;
  Standard::Rule named = Standard::adaptive;
  double gibibytes = 0;

  line.positionals(own.placeholder, own.help, request.sources.files);
  line.option("--case", "LINE", "A case to run; may be repeated", append_to(request.sources.lines));
  line.option("--out", "DIR", "Where results go; an earlier run there is resumed",
              into(request.out));
  line.flag("--fresh", "Do not resume: move its verdicts to DIR/earlier, and run every case",
            options.fresh);
  if (own.name.empty()) declare_checks(line, checks);
  declare_modes(line, settings);
  declare_device(line, options);
  declare_sharing(line, options.devices);
  declare_wrapper(line, options.devices);
  line.option("-j,--workers", "N", "Worker processes (default: what cores and memory allow)",
              whole_into(options.workers, 1));
  line.option("--seed", "N", "Changes every input (default: 0)", [&](const std::string& text) {
    whole_into(settings.seed)(text);
    request.seed_given = true;
  });
  line.option("--timeout", "SECONDS", "For one case (default: 600)",
              number_into(options.timeout_seconds, true));
  line.option("--memory", "GIB", "For all cases together (default: 90% of what is available)",
              number_into(gibibytes, true));
  line.option("--atol", "X", "Compare by |a-b| <= atol + rtol*|b| instead of the default standard",
              tolerance_into(settings.standard, settings.standard.atol));
  line.option("--rtol", "X", "See --atol; the one not given is 0",
              tolerance_into(settings.standard, settings.standard.rtol));
  line.flag("--bitwise", "Require identical bits", bitwise);
  line.option("--standard", "NAME", "One of TTK's standards, such as mix_tolerance or isclose",
              [&](const std::string& name) { named = rule_named(name); });
  declare_measuring(line, settings);
  line.option("--dump", "WHICH", "Write the tensors of failing or of all cases to DIR/dumps",
              one_of({"failing", "all"}, into(options.dump)));
  declare_own_code(line, settings);
  line.option("--only", "GLOB", "Run only cases whose API or line matches",
              append_to(options.only));
  line.option("--skip", "GLOB", "Leave out cases whose API or line matches",
              append_to(options.skip));
  line.option("--rerun", "VERDICT,...", "Run stored cases with these verdicts again",
              verdicts_into(options.rerun));
  declare_fail_on(line, request.fail_on);
  line.option("--known", "FILE", "Accepted findings: they are shown, but do not fail the run",
              into(request.known));
  declare_spreading(line, options);
  line.flag("--profile", "Show where the workers' time went", request.profile);
  if (prepare) prepare(request);
  line.parse();

  if (bitwise && settings.standard.rule != Standard::adaptive) {
    throw UserError("--bitwise cannot be combined with --atol or --rtol");
  }
  if (bitwise) settings.standard.rule = Standard::bitwise;
  if (named != Standard::adaptive) {
    if (settings.standard.rule != Standard::adaptive) {
      throw UserError("--standard cannot be combined with --bitwise, --atol or --rtol");
    }
    settings.standard.rule = named;
  }
  if (!checks.empty()) options.checks = checks;
  settings.edge_values |= !settings.fills.empty();
  options.memory_bytes = gibibytes * kGibibyte;
  if (!own.name.empty()) options.checks = {own.name};
  if (own.complete) own.complete(request);
  if (request.own_run) return request;
  if (request.sources.files.empty() && request.sources.lines.empty()) {
    throw UserError(
        "no cases given: name a file, - for standard input, or use --case. "
        "opdiff hunt 'paddle.*' writes its own");
  }
  // Before a folder is made for a run that cannot happen.
  request.sources.files = expand_paths(request.sources.files);
  return request;
}

RunRequest parse_with_place(CommandLine& line, const std::string& flag, const OwnCheck& own) {
  std::optional<std::string> place;
  line.option(flag, "PLACE", "A folder, a URL such as s3://bucket/path, or a bos_config.yaml",
              [&](const std::string& text) { place = text; });
  const auto complete = [&](RunRequest& request) {
    Settings& settings = request.options.settings;
    if (!place) throw UserError(fmt::format("{} is needed: the place of the recordings", flag));
    if (settings.edge_values) {
      throw UserError(
          "--values edge cannot be recorded or replayed; use it with `opdiff run` on each machine");
    }
    choose_place(*place, settings);
    if (own.complete) own.complete(request);
  };
  return parse_run_request(line, {own.name, complete});
}

}  // namespace opdiff
