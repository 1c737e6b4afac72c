#include "store/atomic_vfs.h"

#include <sqlite3.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "support/hash.h"

namespace opsweep::sqlite {
namespace {

using Offset = sqlite3_int64;
using Pages = std::map<Offset, std::string>;

// A redo record is each page followed by its offset, and then this.
struct RedoFooter {
  Offset page_bytes = 0;
  Offset pages = 0;
  Offset database_bytes = 0;
  std::uint64_t checksum = 0;
};
// Every page size is a multiple of this. A redo record's size is odd, so the file's size shows
// whether it ends in one.
constexpr Offset kSmallestPage = 512;
constexpr Offset kFooterBytes = sizeof(RedoFooter) + 1;
// The default VFS takes less than 128 KiB in one write.
constexpr Offset kLargestWrite = 65536;

template <class Value>
std::string bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Carries an SQLite result code up to the VFS method that returns it.
struct IoFailure {
  int code;
};

void require_ok(int code) {
  if (code != SQLITE_OK) throw IoFailure{code};
}

// SQLite allocates room for this, followed by the default VFS's own file.
class AtomicFile : public sqlite3_file {
 public:
  sqlite3_file* inner() { return reinterpret_cast<sqlite3_file*>(this + 1); }
  const sqlite3_io_methods& io() { return *inner()->pMethods; }

  int read(void* data, int bytes, Offset at) {
    const auto next = pages_.upper_bound(at);
    if (next != pages_.begin()) {
      const auto& [start, page] = *std::prev(next);
      if (at + bytes <= start + std::ssize(page)) {
        std::memcpy(data, page.data() + (at - start), bytes);
        return SQLITE_OK;
      }
    }
    return io().xRead(inner(), data, bytes, at);
  }

  void write(std::string_view page, Offset at) {
    if (has_log) return write_through(page, at);
    start_changes();
    // A page past the old end of the file can be written at once, since nothing refers to it until
    // the old pages change.
    if (at < old_size_) {
      pages_[at] = page;
    } else {
      write_through(page, at);
    }
    size_ = std::max(size(), at + std::ssize(page));
  }

  void truncate(Offset bytes) {
    if (has_log) return require_ok(io().xTruncate(inner(), bytes));
    start_changes();
    size_ = bytes;
  }

  Offset size() { return size_ ? *size_ : stored_size(); }

  void commit() {
    if (!size_) return;
    // Unchanged pages are dropped, so a rollback after a full disk needs no room for a record.
    std::erase_if(pages_, [&](const auto& page) { return is_stored(page.first, page.second); });
    if (!pages_.empty()) append_record();
    put_in_place();
  }

  // Drops the cached state, which is valid only while the connection holds a lock.
  void forget() {
    pages_.clear();
    size_.reset();
    is_from_record_ = false;
  }

  void load_record() {
    const Offset end = stored_size() - kFooterBytes;
    if (end < kSmallestPage || (end + kFooterBytes) % kSmallestPage == 0) return;
    RedoFooter footer;
    require_ok(io().xRead(inner(), &footer, sizeof footer, end));
    if (footer.page_bytes < kSmallestPage || footer.page_bytes > kLargestWrite) return;
    const Offset stride = footer.page_bytes + Offset{sizeof(Offset)};
    if (footer.pages <= 0 || footer.pages > end / stride) return;
    Pages pages;
    for (Offset start = end - footer.pages * stride; start < end; start += stride) {
      Offset at = 0;
      require_ok(io().xRead(inner(), &at, sizeof at, start + footer.page_bytes));
      pages[at] = stored(start, footer.page_bytes);
    }
    // The first page holds SQLite's commit counter. If the record's copy differs from the file's,
    // either no page was written in place or another program has written since, so the record is
    // ignored.
    const auto& [at, first] = *pages.begin();
    if (checksum(pages, footer.database_bytes) != footer.checksum || !is_stored(at, first)) return;
    pages_ = std::move(pages);
    size_ = footer.database_bytes;
    is_from_record_ = true;
  }

  /// Whether the file has a write-ahead log, whose checkpoints need no redo record.
  bool has_log = false;

 private:
  static std::uint64_t checksum(const Pages& pages, Offset database_bytes) {
    auto sum = static_cast<std::uint64_t>(database_bytes);
    for (const auto& [at, page] : pages) sum = hash_text(page, sum + at);
    return sum;
  }

  Offset stored_size() {
    Offset bytes = 0;
    require_ok(io().xFileSize(inner(), &bytes));
    return bytes;
  }

  std::string stored(Offset at, Offset bytes) {
    std::string page(bytes, '\0');
    const int code = io().xRead(inner(), page.data(), static_cast<int>(bytes), at);
    if (code != SQLITE_IOERR_SHORT_READ) require_ok(code);
    return page;
  }

  bool is_stored(Offset at, const std::string& page) {
    return stored(at, std::ssize(page)) == page;
  }

  void write_through(std::string_view data, Offset at) {
    for (Offset done = 0; done < std::ssize(data); done += kLargestWrite) {
      const std::string_view piece = data.substr(done, kLargestWrite);
      require_ok(io().xWrite(inner(), piece.data(), static_cast<int>(piece.size()), at + done));
    }
  }

  void start_changes() {
    if (is_from_record_) put_in_place();
    // Rounding down truncates the footer of any unused redo record, which might otherwise look
    // valid after a later commit.
    if (!size_) size_ = old_size_ = stored_size() / kSmallestPage * kSmallestPage;
  }

  void append_record() {
    std::string record;
    for (const auto& [at, page] : pages_) record += page + bytes_of(at);
    record += bytes_of(RedoFooter{std::ssize(pages_.begin()->second), std::ssize(pages_), size(),
                                  checksum(pages_, size())});
    record += '\n';
    const Offset start = (stored_size() + kSmallestPage - 1) / kSmallestPage * kSmallestPage;
    write_through(record, start);
  }

  void put_in_place() {
    for (const auto& [at, page] : pages_) write_through(page, at);
    require_ok(io().xTruncate(inner(), size()));
    forget();
  }

  // The pages not yet written in place, and the size that the file will have once they are.
  Pages pages_;
  std::optional<Offset> size_;
  Offset old_size_ = 0;
  bool is_from_record_ = false;
};

AtomicFile& atomic(sqlite3_file* file) { return *static_cast<AtomicFile*>(file); }

template <class Action>
int result_of(const Action& action) {
  try {
    action();
    return SQLITE_OK;
  } catch (const IoFailure& failure) {
    return failure.code;
  } catch (const std::bad_alloc&) {
    return SQLITE_IOERR_NOMEM;
  }
}

// Hands a call to the default VFS's file.
template <auto kMethod, class... Arguments>
auto pass_on(sqlite3_file* file, Arguments... arguments) {
  return (atomic(file).io().*kMethod)(atomic(file).inner(), arguments...);
}

using Io = sqlite3_io_methods;
constexpr Io kAtomicMethods{
    .iVersion = 2,
    .xClose =
        [](sqlite3_file* file) {
          const int code = pass_on<&Io::xClose>(file);
          atomic(file).~AtomicFile();
          return code;
        },
    .xRead = [](sqlite3_file* file, void* data, int bytes,
                Offset at) { return atomic(file).read(data, bytes, at); },
    .xWrite =
        [](sqlite3_file* file, const void* data, int bytes, Offset at) {
          const std::string_view page(static_cast<const char*>(data), bytes);
          return result_of([&] { atomic(file).write(page, at); });
        },
    .xTruncate = [](sqlite3_file* file,
                    Offset bytes) { return result_of([&] { atomic(file).truncate(bytes); }); },
    .xSync =
        [](sqlite3_file* file, int flags) {
          const int code = result_of([&] { atomic(file).commit(); });
          return code == SQLITE_OK ? pass_on<&Io::xSync>(file, flags) : code;
        },
    .xFileSize = [](sqlite3_file* file,
                    Offset* bytes) { return result_of([&] { *bytes = atomic(file).size(); }); },
    .xLock =
        [](sqlite3_file* file, int level) {
          const int code = pass_on<&Io::xLock>(file, level);
          if (code != SQLITE_OK || level != SQLITE_LOCK_SHARED) return code;
          return result_of([&] { atomic(file).load_record(); });
        },
    .xUnlock =
        [](sqlite3_file* file, int level) {
          if (level == SQLITE_LOCK_NONE) atomic(file).forget();
          return pass_on<&Io::xUnlock>(file, level);
        },
    .xCheckReservedLock = pass_on<&Io::xCheckReservedLock>,
    .xFileControl = pass_on<&Io::xFileControl>,
    .xSectorSize = pass_on<&Io::xSectorSize>,
    .xDeviceCharacteristics = pass_on<&Io::xDeviceCharacteristics>,
    .xShmMap =
        [](sqlite3_file* file, int region, int bytes, int extends, void volatile** address) {
          atomic(file).has_log = true;
          return pass_on<&Io::xShmMap>(file, region, bytes, extends, address);
        },
    .xShmLock = pass_on<&Io::xShmLock>,
    .xShmBarrier = pass_on<&Io::xShmBarrier>,
    .xShmUnmap =
        [](sqlite3_file* file, int deletes) {
          atomic(file).has_log = false;
          return pass_on<&Io::xShmUnmap>(file, deletes);
        }};

sqlite3_vfs& default_vfs() {
  static sqlite3_vfs& vfs = *sqlite3_vfs_find(nullptr);
  return vfs;
}

int open_atomic(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags, int* got) {
  sqlite3_vfs& base = default_vfs();
  if ((flags & SQLITE_OPEN_MAIN_DB) == 0) return base.xOpen(&base, name, file, flags, got);
  auto* const opened = new (file) AtomicFile();
  const int code = base.xOpen(&base, name, opened->inner(), flags, got);
  if (code == SQLITE_OK) opened->pMethods = &kAtomicMethods;
  return code;
}

}  // namespace

const char* atomic_vfs() {
  static const char* const name = [] {
    static sqlite3_vfs vfs = default_vfs();
    vfs.zName = "opsweep-atomic";
    vfs.szOsFile += sizeof(AtomicFile);
    vfs.xOpen = open_atomic;
    sqlite3_vfs_register(&vfs, 0);
    return vfs.zName;
  }();
  return name;
}

}  // namespace opsweep::sqlite
