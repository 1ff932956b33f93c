// What Python tells of an API, once. All drawing starts from this, and needs no framework.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace opdiff {

struct ApiParameter {
  enum Kind : uint8_t { usual, positional_only, keyword_only, variadic };

  std::string name;
  Kind kind = usual;
  bool optional = false;
  std::string usual_value;           // its default, in the language of statements; may be empty
  std::vector<std::string> types;    // as in _frameworks/overloads.py
  std::vector<std::string> choices;  // those that its annotation lists
  std::string role;                  // of its domain; "unread" if the reference does not take it
  std::string values;  // an expression: the bare numbers of its domain, or an axis's rank
};

using ApiSignature = std::vector<ApiParameter>;

struct ApiExample {
  std::string line;
  // What a plugin's reference makes of other calls like it, if it was asked.
  bool was_probed = false;
  bool is_elementwise = false;
  std::vector<int64_t> fixed_extents;    // it refuses another in their place
  std::vector<std::string> fixed_flags;  // it refuses their opposite
};

struct ApiDescription {
  std::string api;     // such as paddle.Tensor.add_ or custom.soft_clip
  std::string record;  // the function whose record or statement it borrows, or else `api`
  std::string callee;  // what a line calls: `api`, but for a custom operator
  std::string label;   // a custom operator's name, which is the line's first argument
  std::string statement;
  std::vector<ApiSignature> signatures;
  std::vector<ApiSignature> origins;    // those of `record`, whose names the statement uses
  std::vector<ApiExample> examples;     // of `record`
  std::vector<std::string> dtypes;      // the framework's
  std::vector<std::string> documented;  // those that the documentation names for the first tensor
  std::vector<std::string> index_dtypes;
  bool is_method = false;
  bool is_operator = false;   // one of Python's, such as __add__
  bool is_reflected = false;  // such as __radd__
  bool in_place = false;
  bool broadcasts = false;  // by its documentation or its schema
};

ApiDescription description_from(const Json& json);

// Starts Python once, which imports the frameworks that the patterns need and runs the plugins.
// A pattern is a name, short ones too, or a glob. Each API comes once, in the patterns' order, and
// a glob's are sorted. Throws UserError if a pattern gives none, or a plugin fails.
std::vector<ApiDescription> describe_apis(const std::vector<std::string>& patterns,
                                          const std::vector<std::string>& plugins);

}  // namespace opdiff
