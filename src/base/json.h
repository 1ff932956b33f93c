#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace opdiff {

using Json = nlohmann::ordered_json;

// Never throws: bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& value, int indent = -1);
// Empty text reads as an empty object. Throws a UserError on anything else that is not JSON.
Json parse_json(std::string_view text);

}  // namespace opdiff
