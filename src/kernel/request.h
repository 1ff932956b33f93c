// What a caller of `opdiff.check` asks for. docs/kernels.md explains each option.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "exec/context.h"

namespace opdiff {

struct KernelExample {
  Case call;  // its tensors have `stop_gradient` unless the caller's need a gradient
  std::vector<Tensor> values;
  std::vector<bool> has_domain;                      // for each argument
  std::vector<std::vector<std::string>> axis_names;  // for each tensor and axis; empty for none
  std::map<std::string, Shape> sizes;                // by such a name; none pins it
  bool has_own_backward = false;  // somebody wrote one, so it is worth judging unasked
};

struct KernelOptions {
  Settings settings;  // the seed, the device, the standard and `forward_only`
  std::set<std::string, std::less<>> checks;
  std::set<std::string, std::less<>> strict;
  std::vector<DType> dtypes;
  int64_t large = 0;    // if not 0, a tensor is to have more elements than this
  double budget = 0;    // seconds of work
  double slowdown = 1;  // so many times as long may pass on the clock
  bool thorough = false;
  std::string only;
  // If set, hears of each variant before it runs: its id, its name and its line.
  std::function<void(const std::string&, const std::string&, const std::string&)> on_variant;
  // And of each pass.
  std::function<void(Stage, Side)> on_pass;
};

}  // namespace opdiff
