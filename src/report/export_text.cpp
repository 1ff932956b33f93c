// The exports that are not JSON.
#include <fmt/format.h>

#include <algorithm>
#include <pugixml.hpp>
#include <sstream>

#include "base/error.h"
#include "base/escape.h"
#include "base/text.h"
#include "report/details.h"
#include "report/export.h"
#include "report/summary.h"
#include "run/stored_sources.h"

namespace opdiff {
namespace {

// These keep the Markdown within the 65,536 characters of a comment on GitHub.
constexpr size_t kMostListed = 40;
constexpr size_t kMostSlipsListed = 10;
constexpr size_t kLongestListed = 240;

template <class Enum>
std::string_view name_or_empty(std::optional<Enum> value) {
  return value ? name_of(*value) : "";
}

// The element inside a test case; none for a pass.
std::string_view junit_element(const Row& row, bool accepted) {
  const Outcome& outcome = row.outcome;
  if (outcome.verdict == Verdict::pass) return "";
  if (accepted || !(is_finding(outcome) || is_slip(row))) return "skipped";
  return outcome.kind ? "failure" : "error";
}

pugi::xml_node add_element(pugi::xml_node parent, std::string_view name,
                           std::initializer_list<std::pair<const char*, std::string>> attributes,
                           std::string_view text = "") {
  pugi::xml_node element = parent.append_child(std::string(name).c_str());
  for (const auto& [key, value] : attributes)
    element.append_attribute(key) = xml_text(value).c_str();
  if (!text.empty()) element.text() = xml_text(text).c_str();
  return element;
}

std::string xml_line(const pugi::xml_document& document) {
  std::ostringstream line;
  document.print(line, "", pugi::format_raw);
  return line.str() + '\n';
}

std::string junit_case(const Row& row, std::string_view element, const std::string& reason) {
  const Outcome& outcome = row.outcome;
  pugi::xml_document document;
  const pugi::xml_node test = add_element(document, "testcase",
                                          {{"classname", row.api.empty() ? "unparsed" : row.api},
                                           {"name", fmt::format("{} [{}]", row.text, row.check)},
                                           {"time", fmt::format("{:.6f}", row.seconds)}});
  if (element.empty()) return xml_line(document);
  const std::string message = fmt::format(
      "{}{}: {}", reason.empty() ? "" : "known (" + reason + "): ", verdict_phrase(outcome),
      headline(outcome));
  if (element == "skipped") {
    add_element(test, element, {{"message", message}});
  } else {
    add_element(
        test, element, {{"type", std::string(name_of(outcome.verdict))}, {"message", message}},
        fmt::format("{}\n{}{}id {}", outcome.message, text_detail(outcome.details, "native_stack"),
                    text_detail(outcome.details, "python_stack"), id_text(row.id)));
  }
  return xml_line(document);
}

std::string code(std::string_view text) { return markdown_code(shorten(text, kLongestListed)); }

std::string markdown_item(const Group& group) {
  std::string item = fmt::format("1. {}, {}, id `{}`\n   - {}\n   - {}\n", code(title_of(group)),
                                 counted(group.cases, "case"), id_text(group.smallest),
                                 code(group.smallest.text), code(gist_of(group)));
  if (const std::string reach = reach_of(group); !reach.empty())
    item += "   - Also " + code(reach) + "\n";
  if (!group.contrast.empty()) item += "   - All have " + code(group.contrast) + "\n";
  if (!group.label.empty()) item += "   - Known: " + code(group.label) + "\n";
  return item;
}

// `total` counts those too that `items` leaves out.
template <class Item, class Format>
void put_list(std::FILE* out, std::string_view heading, const std::vector<Item>& items,
              Format format, size_t most = kMostListed, int64_t total = 0) {
  if (items.empty()) return;
  put(out, fmt::format("\n### {}\n\n", heading));
  for (size_t i = 0; i < std::min(items.size(), most); ++i) put(out, format(items[i]));
  if (items.size() > most) {
    put(out, fmt::format("\nAnd {} more.\n",
                         with_commas(std::max<int64_t>(total, std::ssize(items)) - int64_t(most))));
  }
}

}  // namespace

void export_csv(const Store& store, const std::string& known_file, std::FILE* out) {
  Known known = Known::of(store, known_file);
  put(out,
      "id,case,api,check,device,verdict,kind,stage,side,message,outputs_compared,"
      "gradients_compared,seconds,operator,known,reference,reason\r\n");
  store.for_each_row([&](const Row& row) {
    const Outcome& outcome = row.outcome;
    put(out, fmt::format("{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}\r\n", id_text(row.id),
                         csv_field(row.text), csv_field(row.api), csv_field(row.check),
                         csv_field(row.device), name_of(outcome.verdict),
                         name_or_empty(outcome.kind), name_or_empty(outcome.stage),
                         name_or_empty(outcome.side), csv_field(outcome.message),
                         outcome.outputs_compared, outcome.gradients_compared, row.seconds,
                         csv_field(row.operator_name), csv_field(known.match(row)),
                         csv_field(outcome.reference), name_or_empty(outcome.reason)));
  });
}

void export_junit(const Store& store, const std::string& known_file, std::FILE* out) {
  Known known = Known::of(store, known_file);
  // The totals come first, and a second reading of a run that is going would not add up to them.
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> body(std::tmpfile(), std::fclose);
  if (!body) throw_errno("cannot create a temporary file");
  std::map<std::string_view, int64_t> counts;
  int64_t tests = 0;
  double seconds = 0;
  const std::vector<std::string> gaps = gaps_of(store);
  const std::string warnings = fmt::format("{}", fmt::join(warnings_of(store, gaps), " "));
  // The cases that never ran have no tests of their own, and the suite must not pass without them.
  if (!gaps.empty()) {
    tests = counts["error"] = 1;
    pugi::xml_document document;
    add_element(
        add_element(document, "testcase",
                    {{"classname", "opdiff"}, {"name", "the run is complete"}, {"time", "0"}}),
        "error", {{"type", "incomplete"}, {"message", warnings}});
    put(body.get(), xml_line(document));
  }
  store.for_each_row([&](const Row& row) {
    const std::string& reason = known.match(row);
    const std::string_view element = junit_element(row, !reason.empty());
    ++counts[element];
    ++tests;
    seconds += row.seconds;
    put(body.get(), junit_case(row, element, reason));
  });
  if (std::fseek(body.get(), 0, SEEK_SET) != 0) throw_errno("cannot write a temporary file");

  pugi::xml_document document;
  pugi::xml_node declaration = document.append_child(pugi::node_declaration);
  declaration.append_attribute("version") = "1.0";
  declaration.append_attribute("encoding") = "UTF-8";
  const pugi::xml_node suite = add_element(document.append_child("testsuites"), "testsuite",
                                           {{"name", "opdiff"},
                                            {"tests", std::to_string(tests)},
                                            {"failures", std::to_string(counts["failure"])},
                                            {"errors", std::to_string(counts["error"])},
                                            {"skipped", std::to_string(counts["skipped"])},
                                            {"time", fmt::format("{:.3f}", seconds)}},
                                           "\n");
  if (!warnings.empty()) add_element(suite, "system-err", {}, warnings);
  // The tests go after the suite's text, which is the first line end.
  const std::string frame = xml_line(document);
  const size_t gap = frame.find('\n') + 1;
  put(out, frame.substr(0, gap));
  std::array<char, 1 << 16> buffer;
  while (const size_t size = std::fread(buffer.data(), 1, buffer.size(), body.get())) {
    put(out, {buffer.data(), size});
  }
  if (std::ferror(body.get()) != 0) throw_errno("cannot read a temporary file");
  put(out, frame.substr(gap));
}

void export_markdown(const Store& store, const std::string& known_file, std::FILE* out) {
  const Summary summary(store, {known_file});
  std::vector<std::string> facts;
  for (const auto& [name, value] : provenance_of(store))
    facts.push_back(code(fmt::format("{} {}", name, value)));
  std::string rule = "|";
  std::string counts = "|";
  for (size_t i = 0; i < kVerdictNames.size(); ++i) {
    rule += "--:|";
    counts += fmt::format(" {} |", with_commas(summary.count(static_cast<Verdict>(i))));
  }
  put(out, fmt::format("## opdiff: {}\n\n{}\n\n| {} |\n{}\n{}\n", summary.headline(),
                       fmt::join(facts, ", "), fmt::join(kVerdictNames, " | "), rule, counts));
  for (const std::string& warning : summary.warnings()) {
    put(out, fmt::format("\n> {}\n", markdown_code(warning)));
  }
  put_list(out, "Findings by cause", summary.groups(), markdown_item);
  put_list(
      out, "Not checked: " + summary.slips().phrase(), summary.slips().first(),
      [](const Slips::Slip& slip) {
        return fmt::format("- {}: {}\n", code(slip.text), code(slip.why));
      },
      kMostSlipsListed, summary.slips().count());
  put_list(out, "Why cases were not judged", summary.reasons(), [](const Reasons::Reason& reason) {
    return fmt::format("- {} {}, such as {}\n", with_commas(reason.count), name_of(reason.verdict),
                       code(reason.example));
  });
  put_list(out, "Known findings that did not occur", summary.stale_entries(),
           [](const std::string& remark) { return "- " + code(remark) + "\n"; });
}

}  // namespace opdiff
