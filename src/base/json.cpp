#include "base/json.h"

#include "base/error.h"
#include "base/text.h"

namespace opdiff {

std::string to_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json parse_json(std::string_view text) {
  if (text.empty()) return Json::object();
  Json value = Json::parse(text, nullptr, false);
  if (value.is_discarded()) throw UserError("damaged JSON: " + printable(shorten(text, 80)));
  return value;
}

}  // namespace opdiff
