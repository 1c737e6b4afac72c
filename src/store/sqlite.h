#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

/// RAII wrappers for SQLite's handles. Every failure throws an Error that names the file.
namespace opsweep::sqlite {

class Connection;

class Statement {
 public:
  Statement(const Connection& connection, std::string_view sql);

  /// Starts the statement afresh, with these values for its parameters.
  template <class... Values>
  Statement& with(const Values&... values) {
    reset();
    [[maybe_unused]] int index = 0;
    (bind(++index, values), ...);
    return *this;
  }

  /// Moves to the next row, and returns whether there is one.
  bool step();
  /// Discards the remaining rows, and releases their read lock.
  void reset();

  [[nodiscard]] std::int64_t integer(int column) const;
  /// Empty for NULL.
  [[nodiscard]] std::string text(int column) const;

 private:
  struct Finalize {
    void operator()(sqlite3_stmt* statement) const;
  };

  void bind(int index, std::int64_t value);
  void bind(int index, std::string_view value);

  const Connection* connection_;
  std::unique_ptr<sqlite3_stmt, Finalize> statement_;
};

class Connection {
 public:
  /// An empty path gives a temporary database.
  Connection(std::string path, bool may_create);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] Statement prepare(std::string_view sql) const { return {*this, sql}; }
  void execute(const std::string& sql) const;
  /// The first column of the first row.
  [[nodiscard]] std::int64_t integer(std::string_view sql) const;
  /// Like `execute`, but retries. For statements that fail at once, ignoring the busy timeout,
  /// while another process holds a lock.
  void execute_when_free(const std::string& sql) const;
  /// Abandons the open transaction, unless an error has done so already.
  void roll_back() const;

 private:
  friend class Statement;
  struct Close {
    void operator()(sqlite3* handle) const;
  };

  void check(int code) const;

  std::string path_;
  std::unique_ptr<sqlite3, Close> handle_;
};

}  // namespace opsweep::sqlite
