#include "table/archive.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <pugixml.hpp>

#include "base/error.h"
#include "base/text.h"

namespace opdiff {
namespace {

constexpr size_t kMostColumns = 16384;

std::string_view local_name(const char* name) {
  const char* colon = std::strchr(name, ':');
  return colon == nullptr ? name : colon + 1;
}

// Some writers give every element a namespace prefix.
std::vector<pugi::xml_node> children(pugi::xml_node parent, std::string_view name) {
  std::vector<pugi::xml_node> found;
  for (const pugi::xml_node node : parent) {
    if (local_name(node.name()) == name) found.push_back(node);
  }
  return found;
}

pugi::xml_node child(pugi::xml_node parent, std::string_view name) {
  return parent.find_child([&](pugi::xml_node node) { return local_name(node.name()) == name; });
}

pugi::xml_document load(const ZipFile& archive, const std::string& member) {
  const std::string text = archive.read(member);
  pugi::xml_document document;
  const auto result = document.load_buffer(text.data(), text.size(),
                                           pugi::parse_default | pugi::parse_ws_pcdata_single);
  if (!result)
    throw UserError(fmt::format("{}: {}: {}", archive.name(), member, result.description()));
  return document;
}

// Plain or in formatted runs, without phonetic guides.
std::string rich_text(pugi::xml_node item) {
  std::string text = child(item, "t").text().get();
  for (const pugi::xml_node run : children(item, "r")) text += child(run, "t").text().get();
  for (size_t at = 0; (at = text.find("_x000D_", at)) != std::string::npos;)
    text.replace(at, 7, "\r");
  return text;
}

std::string sheet_member(const ZipFile& archive, const std::string& wanted) {
  const pugi::xml_document book = load(archive, "xl/workbook.xml");
  const pugi::xml_document links = load(archive, "xl/_rels/workbook.xml.rels");
  std::vector<std::string> names;
  for (const pugi::xml_node sheet : children(child(book.document_element(), "sheets"), "sheet")) {
    names.emplace_back(sheet.attribute("name").value());
    if (!wanted.empty() && names.back() != wanted) continue;
    const auto id =
        sheet.find_attribute([](pugi::xml_attribute a) { return local_name(a.name()) == "id"; });
    const std::string target = links.document_element()
                                   .find_child_by_attribute("Id", id.value())
                                   .attribute("Target")
                                   .value();
    return target.starts_with('/') ? target.substr(1) : "xl/" + target;
  }
  throw UserError(fmt::format("{} has no sheet \"{}\"; it has: {}", archive.name(), wanted,
                              fmt::join(names, ", ")));
}

std::string cell_text(pugi::xml_node cell, const std::vector<std::string>& shared) {
  const std::string_view type = cell.attribute("t").value();
  const pugi::xml_text value = child(cell, "v").text();
  if (type == "inlineStr") return rich_text(child(cell, "is"));
  if (type == "s") return value.as_ullong() < shared.size() ? shared[value.as_ullong()] : "#REF!";
  if (type == "b") return value.as_bool() ? "TRUE" : "FALSE";
  // A formula that was never calculated must not read as an empty cell.
  if (*value.get() == '\0' && type != "str" && !child(cell, "f").empty()) {
    return std::string("=") + child(cell, "f").text().get();
  }
  return value.get();
}

}  // namespace

ZipFile::ZipFile(const std::string& bytes, std::string name, size_t& allowance)
    : name_(std::move(name)), allowance_(&allowance) {
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  zip_t* opened = source == nullptr ? nullptr : zip_open_from_source(source, ZIP_RDONLY, nullptr);
  if (opened == nullptr) {
    zip_source_free(source);
    throw UserError(name_ + " is damaged or cut short");
  }
  zip_ = {opened, zip_discard};
}

std::vector<std::string> ZipFile::members() const {
  std::vector<std::string> names;
  for (zip_int64_t i = 0; i < zip_get_num_entries(zip_.get(), 0); ++i) {
    if (const char* name = zip_get_name(zip_.get(), i, 0)) names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

bool ZipFile::has(const std::string& member) const {
  return zip_name_locate(zip_.get(), member.c_str(), 0) >= 0;
}

std::string ZipFile::read(const std::string& member) const {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      zip_fopen(zip_.get(), member.c_str(), 0), zip_fclose);
  if (!file) throw UserError(fmt::format("{}: {}: {}", name_, member, zip_strerror(zip_.get())));
  std::string content;
  std::array<char, 1 << 16> piece;
  // The sizes that an archive states may be false.
  while (const zip_int64_t size = zip_fread(file.get(), piece.data(), piece.size())) {
    if (size < 0)
      throw UserError(fmt::format("{}: {}: {}", name_, member, zip_file_strerror(file.get())));
    if (size_t(size) > *allowance_) {
      throw UserError(fmt::format("{} unpacks to more than {} MiB", name_, kLargestTable >> 20));
    }
    *allowance_ -= size;
    content.append(piece.data(), size);
  }
  return content;
}

std::vector<SheetRow> read_workbook(const ZipFile& archive, const std::string& sheet) {
  std::vector<std::string> shared;
  if (archive.has("xl/sharedStrings.xml")) {
    const pugi::xml_document strings = load(archive, "xl/sharedStrings.xml");
    for (const pugi::xml_node item : children(strings.document_element(), "si"))
      shared.push_back(rich_text(item));
  }
  const pugi::xml_document document = load(archive, sheet_member(archive, sheet));
  std::vector<SheetRow> rows;
  size_t bytes = 0;
  for (const pugi::xml_node line :
       children(child(document.document_element(), "sheetData"), "row")) {
    SheetRow row{line.attribute("r").as_uint(rows.empty() ? 1 : rows.back().number + 1)};
    size_t column = 0;
    for (const pugi::xml_node cell : children(line, "c")) {
      size_t stated = 0;
      for (const char* c = cell.attribute("r").value();
           *c >= 'A' && *c <= 'Z' && stated <= kMostColumns; ++c) {
        stated = stated * 26 + (*c - 'A' + 1);
      }
      column = stated > 0 ? stated : column + 1;
      const std::string text = valid_utf8(trim(cell_text(cell, shared)));
      if (text.empty()) continue;
      // Shared strings and far columns take more room here than in the file.
      bytes += text.size() + sizeof(std::string) * (column - std::min(column, row.cells.size()));
      if (bytes > 2 * kLargestTable)
        throw UserError(archive.name() + " holds too much to be a case table");
      row.cells.resize(std::max(row.cells.size(), column));
      row.cells[column - 1] = text;
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace opdiff
