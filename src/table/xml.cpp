#include "table/xml.h"

#include <expat.h>
#include <fmt/format.h>

#include <exception>
#include <memory>

#include "base/error.h"
#include "table/csv.h"

namespace opdiff {
namespace {

constexpr int kDeepestElement = 64;

std::string_view local_name(std::string_view name) { return name.substr(name.find(':') + 1); }

struct XmlState {
  XML_Parser parser;
  const XmlVisitor& visitor;
  std::string text;
  size_t since_tag = 0;  // bytes, roughly
  int depth = 0;
  bool stopped = false;
  std::exception_ptr error;
};

// Nothing may be thrown through Expat.
template <class Step>
void at_tag(void* data, int deeper, Step step) {
  auto& state = *static_cast<XmlState*>(data);
  if (state.stopped) return;
  state.depth += deeper;
  try {
    state.stopped = state.depth > kDeepestElement || !step(state);
  } catch (...) {
    state.error = std::current_exception();
    state.stopped = true;
  }
  if (state.stopped) XML_StopParser(state.parser, XML_FALSE);
  state.text.clear();
  state.since_tag = 0;
}

void on_start(void* data, const char* name, const char** attributes) {
  at_tag(data, 1, [&](const XmlState& state) {
    if (state.visitor.start) state.visitor.start({local_name(name), attributes});
    return true;
  });
}

void on_end(void* data, const char* name) {
  at_tag(data, -1, [&](const XmlState& state) {
    return !state.visitor.end || state.visitor.end(local_name(name), state.text);
  });
}

void on_text(void* data, const char* text, int size) {
  std::string& all = static_cast<XmlState*>(data)->text;
  if (all.size() <= kLongestRow) all.append(text, size);
}

}  // namespace

std::string_view XmlElement::operator[](std::string_view attribute) const {
  for (const char** pair = attributes; *pair != nullptr; pair += 2) {
    if (local_name(pair[0]) == attribute) return pair[1];
  }
  return "";
}

void read_xml(const TextSource& source, const std::string& name, const XmlVisitor& visitor) {
  const std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser(XML_ParserCreate(nullptr),
                                                                       XML_ParserFree);
  if (!parser) throw std::bad_alloc();
  XmlState state{parser.get(), visitor};
  XML_SetUserData(parser.get(), &state);
  XML_SetElementHandler(parser.get(), on_start, on_end);
  XML_SetCharacterDataHandler(parser.get(), on_text);
  for (bool last = false; !last && !state.stopped;) {
    const std::string piece = source();
    last = piece.empty();
    state.since_tag += piece.size();
    if (state.since_tag > 2 * kLongestRow)
      throw UserError(fmt::format("{}: an element is longer than {} MiB", name, kLongestRow >> 20));
    const auto status = XML_Parse(parser.get(), piece.data(), int(piece.size()), int(last));
    if (state.error) std::rethrow_exception(state.error);
    if (state.depth > kDeepestElement) throw UserError(name + ": elements are nested too deep");
    if (status != XML_STATUS_OK && !state.stopped)
      throw UserError(fmt::format("{}: {}", name, XML_ErrorString(XML_GetErrorCode(parser.get()))));
  }
}

}  // namespace opdiff
