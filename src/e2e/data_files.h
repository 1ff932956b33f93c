// Dumps and prepared data, in TTK's names and formats. Everything throws UserError or Refusal.
#pragma once

#include <filesystem>

#include "e2e/options.h"
#include "e2e/row_binder.h"

namespace opdiff {

// A single, harmless component of a path.
std::string case_folder_name(std::string_view name);

// `role` is "input", "golden", "output_eager" or "xpu_PROVIDER". Replaces that role's files.
void write_tensors(const std::filesystem::path& folder, const std::string& role,
                   const Tensors& tensors, const std::string& format, RowBinder& binder);
// A line for each tensor, with its first values.
Words tensor_lines(const std::string& role, const Tensors& tensors);

struct StoredTensors {
  Tensors tensors;
  std::vector<bool> shaped;  // false for a raw file whose name gives no shape
};

struct CaseData {
  StoredTensors inputs;
  StoredTensors goldens;
  StoredTensors third_party;
  std::string provider;
};

// From the first folder that has the case. Nothing if all folders are empty.
std::optional<CaseData> read_case_data(const Words& folders, std::string_view name,
                                       const std::string& provider, RowBinder& binder);

}  // namespace opdiff
