#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "compare/standard.h"

namespace opdiff {

// Everything the user chooses that can change a verdict. Workers receive it, the store records
// it, and a run is resumed only with the same.
struct Settings {
  uint64_t seed = 0;
  bool edge_values = false;
  std::vector<std::string> fills;  // the families of edge values; empty for all
  bool forward_only = false;
  std::vector<std::string> forward_only_names;  // the same for APIs with these last components
  std::vector<std::string> any_dtype_apis;      // their results may have another dtype

  std::string device = "cpu";             // its kind, without ids
  std::string reference_device = "auto";  // "auto": the subject's, if PyTorch has it
  bool kernel_fallback = false;           // a kernel that the device lacks may run on the CPU
  bool tf32 = false;
  bool amp = false;
  std::string compiler;  // empty: the best that the subject's build has

  std::string reference = "auto";  // "exact": also that, everywhere; "torch": never that

  Standard standard;
  // {atol, rtol} by API, record or custom operator. These outrank `standard`.
  std::map<std::string, std::array<double, 2>> thresholds;
  bool exact_first = false;    // a pass says whether the results were equal
  bool record_errors = false;  // of the tensors that agree too
  bool measure_only = false;   // differences in value are recorded and do not fail

  std::string perf_sides = "both";  // or "subject" or "reference"
  double perf_seconds = 0.2;        // for each side and stage

  double max_ulp = -1;     // for a sweep; negative: only what edge values would report
  bool all_pairs = false;  // a sweep of two 16-bit operands is exhaustive

  std::vector<std::string> plugins;
  std::string e2e;    // for tables' rows: an E2eOptions as text, or empty for the defaults
  std::string place;  // of recordings: an absolute folder, a URL or "bos:/path"

  // The rest changes no verdict, so it may differ when a run is resumed.
  struct Local {
    std::string dump_folder;  // empty: no dumps
    bool dump_all = false;    // else only the cases that fail
    std::string bcecmd;       // for a place on BOS: the program, and its --conf-path
    std::string bcecmd_conf;
    bool fresh_workers = false;  // a worker runs one case
    // For one case, from its order: see worker/protocol.h.
    std::string only_fill;
    std::vector<std::string> spared_fills;
  } local;
};

std::string to_json_text(const Settings& settings);
// Keys that the text lacks keep their defaults, so older stores stay readable.
Settings settings_from_json(std::string_view text);

// A worker's account of its environment, less the digests of its code.
std::string without_digests(std::string_view environment);

}  // namespace opdiff
