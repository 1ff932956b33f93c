// What Python tells of an API, once. All drawing starts from this, and needs no framework.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace opdiff {

struct ApiParameter {
  enum Kind : uint8_t { usual, positional_only, keyword_only, variadic, lacking };

  std::string name;     // as the record and its statement call it
  std::string keyword;  // as a line does
  Kind kind = usual;    // `lacking`: the record's function has it, and this alias does not
  bool optional = false;
  std::string usual_value;           // its default, in the language of statements; may be empty
  std::vector<std::string> types;    // as in _frameworks/overloads.py
  std::vector<std::string> choices;  // those that its annotation lists
  std::string role;                  // of its domain; "unread" if the reference does not take it
  std::string values;                // what its domain allows for a bare number, as an expression
};

using ApiSignature = std::vector<ApiParameter>;

struct ApiExample {
  std::string line;
  std::vector<std::string> names;  // the parameter of each argument
};

struct ApiDescription {
  std::string api;     // such as paddle.Tensor.add_ or custom.soft_clip
  std::string record;  // the function whose record or statement it borrows, or else `api`
  std::string callee;  // what a line calls: `api`, but for a custom operator
  std::string statement;
  std::vector<ApiSignature> signatures;
  std::vector<ApiExample> examples;
  std::vector<std::string> dtypes;      // the framework's
  std::vector<std::string> documented;  // those that the documentation names for the first tensor
  std::vector<std::string> index_dtypes;
  bool is_method = false;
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
