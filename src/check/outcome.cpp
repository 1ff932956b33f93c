#include "check/outcome.h"

#include "base/json.h"

namespace opdiff {

void add_detail(std::string& details, std::string_view key, std::string_view json) {
  Json object = parse_json(details);
  object[std::string(key)] = parse_json(json);
  details = to_text(object);
}

void add_text_detail(std::string& details, std::string_view key, std::string_view text) {
  add_detail(details, key, to_text(text));
}

}  // namespace opdiff
