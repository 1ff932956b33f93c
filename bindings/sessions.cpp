#include "sessions.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include "store/session_store.h"

namespace opdiff {
namespace {

namespace nb = nanobind;

// The fields of a dictionary that was a `Row` of python/opdiff/_check/results.py, or a tensor of
// it.
struct RowFields {
  nb::handle fields;

  template <class Value = std::string>
  Value get(const char* key) const {
    return nb::cast<Value>(fields[key]);
  }
  template <class Enum>
  std::optional<Enum> named(const char* key) const {
    return fields[key].is_none() ? std::nullopt : from_name<Enum>(get(key));
  }
};

TensorErrors tensor_from(RowFields in) {
  return {in.get("leg"),
          in.named<Stage>("stage").value(),
          in.get("name"),
          in.get("dtype"),
          in.get<int64_t>("elements"),
          in.get<int64_t>("bad"),
          in.get<double>("absolute"),
          in.get<double>("relative"),
          in.get("details")};
}

Row row_from(RowFields in) {
  Row row{.id = in.get<uint64_t>("id"),
          .text = in.get("case"),
          .api = in.get("api"),
          .operator_name = in.get("api"),
          .check = in.get("check"),
          .device = in.get("device"),
          .outcome = {.verdict = in.named<Verdict>("verdict").value(),
                      .kind = in.named<Kind>("kind"),
                      .stage = in.named<Stage>("stage"),
                      .side = in.named<Side>("side"),
                      .message = in.get("message"),
                      .outputs_compared = in.get<int>("outputs_compared"),
                      .gradients_compared = in.get<int>("gradients_compared"),
                      .details = in.get("details"),
                      .reference = in.get("reference"),
                      .reason = in.named<Reason>("reason")},
          .seconds = in.get<double>("seconds")};
  for (const nb::handle tensor : in.get<nb::list>("tensors")) {
    row.outcome.tensors.push_back(tensor_from({tensor}));
  }
  return row;
}

}  // namespace

void define_sessions(nb::module_& module) {
  nb::class_<SessionStore>(module, "SessionStore")
      .def(nb::init<const std::filesystem::path&, uint64_t, bool>())
      .def("add",
           [](SessionStore& store, const nb::list& given, const std::string& test,
              const std::string& rerun) {
             std::vector<Row> rows;
             for (const nb::handle row : given) rows.push_back(row_from({row}));
             store.add(std::move(rows), test, rerun);
           })
      .def("note_version", &SessionStore::note_version)
      .def("finish", &SessionStore::finish);
}

}  // namespace opdiff
