#include "report/page_section.h"

#include "base/text.h"

namespace opdiff {

std::string clipped(std::string_view text) { return printable(shorten(text, kLongestPageText)); }

std::string embeddable(const Json& value) {
  std::string text;
  for (const char c : to_text(value)) c == '<' ? text += "\\u003c" : text += c;
  return text;
}

Json first_names(const std::set<std::string>& names) {
  constexpr size_t kMostNames = 12;
  Json list = Json::array();
  for (const std::string& name : names) {
    list.push_back(list.size() < kMostNames ? clipped(name) : "...");
    if (list.size() > kMostNames) break;
  }
  return list;
}

Json clipped_pairs(const Fields& fields) {
  Json list = Json::array();
  for (const auto& [name, value] : fields)
    list.push_back(Json::array({clipped(name), clipped(value)}));
  return list;
}

}  // namespace opdiff
