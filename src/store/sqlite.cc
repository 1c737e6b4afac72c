#include "store/sqlite.h"

#include <fmt/format.h>
#include <sqlite3.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "opsweep/error.h"
#include "store/atomic_vfs.h"

namespace opsweep::sqlite {
namespace {

constexpr int kLockMilliseconds = 60'000;

bool has_log_mode(const std::filesystem::path& file) {
  constexpr std::streamoff kWriteVersionAt = 18;
  return std::ifstream(file, std::ios::binary).seekg(kWriteVersionAt).get() == 2;
}

// Files from opsweep 0.1 use a write-ahead log, so even a reader creates files beside them. If the
// folder is read-only and has no log, the file is complete and has no writer, so it can be opened
// as immutable.
bool is_frozen(const std::filesystem::path& file) {
  std::error_code ignored;
  return access(file.parent_path().c_str(), W_OK) != 0 && has_log_mode(file) &&
         !std::filesystem::exists(file.string() + "-wal", ignored);
}

std::string frozen_uri(const std::string& file) {
  std::string uri = "file:";
  for (const unsigned char c : file) uri += c == '/' ? "/" : fmt::format("%{:02X}", c);
  return uri + "?immutable=1";
}

std::string advice_for(int code, int system_error, bool is_temporary) {
  const std::string cause =
      system_error == 0 ? "" : fmt::format(" ({})", std::strerror(system_error));
  if (is_temporary) return cause + "; TMPDIR chooses its folder";
  if (system_error == ENOSYS) {
    return "; its file system has no locks, so mount it with flock, or name another file with --db";
  }
  switch (code) {
    case SQLITE_FULL:
    case SQLITE_IOERR:
      return cause + "; the results so far are kept, and --resume continues once there is room";
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
      return "; the file and its folder must be writable, or --db can name another file";
    case SQLITE_CORRUPT:
      return "; the file is damaged, and `sqlite3 FILE .recover` prints what is left of it";
    case SQLITE_BUSY:
      return "; another process has held it for a minute, or its file system has no locks";
    default: return "";
  }
}

}  // namespace

void Statement::Finalize::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Statement::Statement(const Connection& connection, std::string_view sql)
    : connection_(&connection) {
  sqlite3_stmt* statement = nullptr;
  connection.check(sqlite3_prepare_v2(connection.handle_.get(), sql.data(),
                                      static_cast<int>(sql.size()), &statement, nullptr));
  statement_.reset(statement);
}

bool Statement::step() {
  const int code = sqlite3_step(statement_.get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) connection_->check(code);
  return code == SQLITE_ROW;
}

void Statement::reset() { sqlite3_reset(statement_.get()); }

std::int64_t Statement::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

std::string Statement::text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_.get(), column));
  if (text == nullptr) return {};
  return {text, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Statement::bind(int index, std::int64_t value) {
  connection_->check(sqlite3_bind_int64(statement_.get(), index, value));
}

void Statement::bind(int index, std::string_view value) {
  connection_->check(sqlite3_bind_text(statement_.get(), index, value.empty() ? "" : value.data(),
                                       static_cast<int>(value.size()),
                                       SQLITE_TRANSIENT));  // NOLINT(performance-no-int-to-ptr)
}

void Connection::Close::operator()(sqlite3* handle) const { sqlite3_close_v2(handle); }

Connection::Connection(std::string path, bool may_create) : path_(std::move(path)) {
  // The path is made absolute so that SQLite cannot take it for ":memory:" or a URI. Links are
  // resolved, since the journal lies beside a link's target.
  const std::string file =
      path_.empty() ? ""
                    : std::filesystem::weakly_canonical(std::filesystem::absolute(path_)).string();
  sqlite3* handle = nullptr;
  const int code =
      !may_create && is_frozen(file)
          ? sqlite3_open_v2(frozen_uri(file).c_str(), &handle,
                            SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, nullptr)
          : sqlite3_open_v2(file.c_str(), &handle,
                            SQLITE_OPEN_READWRITE | (may_create ? SQLITE_OPEN_CREATE : 0),
                            file.empty() ? nullptr : atomic_vfs());
  handle_.reset(handle);
  check(code);
  sqlite3_busy_timeout(handle, kLockMilliseconds);
}

void Connection::execute(const std::string& sql) const {
  check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void Connection::execute_when_free(const std::string& sql) const {
  int code = SQLITE_BUSY;
  for (int waited = 0; code == SQLITE_BUSY && waited < kLockMilliseconds;) {
    code = sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr);
    if (code == SQLITE_BUSY) waited += sqlite3_sleep(10);
  }
  check(code);
}

std::int64_t Connection::integer(std::string_view sql) const {
  Statement statement = prepare(sql);
  statement.step();
  return statement.integer(0);
}

void Connection::roll_back() const {
  sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

void Connection::check(int code) const {
  if (code == SQLITE_OK) return;
  const int system_error = code == SQLITE_IOERR ? sqlite3_system_errno(handle_.get()) : 0;
  throw Error(fmt::format("{}: {}{}", path_.empty() ? "the temporary database" : path_,
                          sqlite3_errmsg(handle_.get()),
                          advice_for(code, system_error, path_.empty())));
}

}  // namespace opsweep::sqlite
