#include "store/database.h"

#include <fmt/format.h>
#include <sqlite3.h>
#include <unistd.h>

#include <system_error>

#include "base/error.h"

namespace opdiff {
namespace {

constexpr int kBusyMilliseconds = 10'000;

[[noreturn]] void fail(sqlite3* database, std::string_view file = {}) {
  if (const char* name = sqlite3_db_filename(database, "main"); name && file.empty()) file = name;
  const int code = sqlite3_errcode(database) & 0xff;
  const int cause = sqlite3_system_errno(database);
  std::string more;
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
    more = " (the store is damaged; move it away, or choose another --out)";
  } else if (cause != 0 && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN)) {
    more = " (" + std::generic_category().message(cause) + ")";
  }
  throw UserError(fmt::format("{}: {}{}", file, sqlite3_errmsg(database), more));
}

// SQLite needs to create files beside a write-ahead database even to read it. Where it cannot,
// no run can be writing either.
std::string read_only_uri(const std::filesystem::path& file) {
  std::string uri = "file:";
  for (const char c : std::filesystem::absolute(file).string()) {
    uri += c == '%' || c == '?' || c == '#' ? fmt::format("%{:02x}", int(c)) : std::string(1, c);
  }
  const bool frozen = access(std::filesystem::absolute(file).parent_path().c_str(), W_OK) != 0 &&
                      !std::filesystem::exists(file.string() + "-wal");
  return frozen ? uri + "?immutable=1" : uri;
}

}  // namespace

Statement::Statement(sqlite3* database, std::string_view sql)
    : statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(database, sql.data(), sql.size(), &statement, nullptr) != SQLITE_OK) {
    fail(database);
  }
  statement_.reset(statement);
}

bool Statement::step() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) fail(sqlite3_db_handle(statement_.get()));
  return status == SQLITE_ROW;
}

bool Statement::is_null(int column) const {
  return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL;
}

int64_t Statement::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

double Statement::real(int column) const { return sqlite3_column_double(statement_.get(), column); }

std::string_view Statement::text(int column) const {
  const auto* bytes = reinterpret_cast<const char*>(sqlite3_column_text(statement_.get(), column));
  if (bytes == nullptr) return {};
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Statement::reset() { sqlite3_reset(statement_.get()); }

void Statement::bind(int position, int64_t value) {
  sqlite3_bind_int64(statement_.get(), position, value);
}

void Statement::bind(int position, double value) {
  sqlite3_bind_double(statement_.get(), position, value);
}

void Statement::bind(int position, std::string_view value) {
  // A null pointer would be stored as NULL.
  sqlite3_bind_text(statement_.get(), position, value.empty() ? "" : value.data(), value.size(),
                    SQLITE_STATIC);
}

void Statement::bind(int position, std::nullopt_t) {
  sqlite3_bind_null(statement_.get(), position);
}

Database::Database(const std::filesystem::path& file, Mode mode)
    : handle_(nullptr, sqlite3_close_v2) {
  const std::string name =
      mode == read ? read_only_uri(file) : std::filesystem::absolute(file).string();
  const int flags = mode == read ? SQLITE_OPEN_READONLY | SQLITE_OPEN_URI
                                 : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(name.c_str(), &handle, flags | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  if (status != SQLITE_OK) fail(handle, file.string());
  sqlite3_busy_timeout(handle, kBusyMilliseconds);
}

void Database::execute(const std::string& sql) {
  if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    fail(handle_.get());
  }
}

int64_t Database::last_row() const { return sqlite3_last_insert_rowid(handle_.get()); }

bool Database::in_transaction() const { return sqlite3_get_autocommit(handle_.get()) == 0; }

}  // namespace opdiff
