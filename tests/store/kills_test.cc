// A process dies before each of its writes in turn, and the database file alone must be whole.

#include <gmock/gmock.h>
#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "store/store.h"
#include "testing/built_in.h"
#include "testing/temporary_folder.h"

namespace opsweep {
namespace {

constexpr std::int64_t kBatches = 3;
constexpr std::int64_t kBatchSize = 12;

int writes_left = 0;
int commits_done = 0;

void count_write() {
  if (writes_left-- == 0) _exit(commits_done);
}

// Exits without unwinding, as a killed process does. Returns how many commits it had finished.
std::int64_t commit_until_death(const std::string& path, int writes, std::size_t line_bytes = 700) {
  const pid_t child = fork();
  if (child == 0) {
    writes_left = writes;
    sqlite3_vfs* const vfs = sqlite3_vfs_find(nullptr);
    const auto replace = [&](const char* name, auto* function) {
      vfs->xSetSystemCall(vfs, name, reinterpret_cast<sqlite3_syscall_ptr>(function));
    };
    const auto write = +[](int file, const void* data, std::size_t bytes, off_t at) {
      count_write();
      return pwrite(file, data, bytes, at);
    };
    replace("pwrite", write);
    replace("pwrite64", write);
    replace(
        "ftruncate", +[](int file, off_t bytes) {
          count_write();
          return ftruncate(file, bytes);
        });
    replace(
        "unlink", +[](const char* name) {
          count_write();
          return unlink(name);
        });
    Store store(path, true);
    for (; commits_done < kBatches; ++commits_done) {
      store.write_together([&] {
        // Between earlier results, so that old pages split.
        for (std::int64_t i = 0; i < kBatchSize; ++i) {
          store.add_result(1, i * kBatches + commits_done + 1, {std::string(line_bytes, 'x')});
        }
      });
    }
    _exit(commits_done);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFEXITED(status));
  return WEXITSTATUS(status);
}

class Kills : public testing::Test {
 protected:
  Kills() { Store(blank, true).add_run({}, built_in()); }

  std::string copy_alone(const std::string& from, const char* name) {
    const std::string to = folder.path(name);
    std::filesystem::remove(to + "-journal");
    std::filesystem::copy_file(from, to, std::filesystem::copy_options::overwrite_existing);
    return to;
  }

  static void expect_whole(const std::string& path, std::int64_t commits) {
    EXPECT_THAT(Store(path, false).find_run(1).finished,
                testing::AnyOf(commits * kBatchSize, (commits + 1) * kBatchSize));
    const sqlite::Connection connection(path, false);
    sqlite::Statement check = connection.prepare("PRAGMA integrity_check");
    ASSERT_TRUE(check.step());
    EXPECT_EQ(check.text(0), "ok");
  }

  test::TemporaryFolder folder;
  std::string blank = folder.path("blank.db");
};

TEST_F(Kills, TheFileHoldsEveryCommitWithOrWithoutItsJournal) {
  int writes = 0;
  for (std::int64_t commits = 0; commits < kBatches; ++writes) {
    SCOPED_TRACE(writes);
    const std::string original = copy_alone(blank, "original.db");
    commits = commit_until_death(original, writes);
    const std::string copy = copy_alone(original, "copy.db");
    expect_whole(copy, commits);
    expect_whole(original, commits);
    ASSERT_EQ(commit_until_death(copy, -1), kBatches);
    expect_whole(copy, kBatches);
  }
  EXPECT_GT(writes, 50);
}

TEST_F(Kills, ALaterCommitDoesNotReviveAnUnfinishedOne) {
  for (int writes = 0, commits = 0; commits == 0; ++writes) {
    const std::string original = copy_alone(blank, "original.db");
    commits = static_cast<int>(commit_until_death(original, writes, 1));
    const std::string copy = copy_alone(original, "copy.db");
    const std::int64_t finished = Store(copy, false).find_run(1).finished;
    Store(copy, true).add_run({}, built_in());
    EXPECT_EQ(Store(copy, false).find_run(1).finished, finished) << writes;
  }
}

TEST_F(Kills, TheFileIsWholeIfTheNextProcessDiesWhileItRepairsIt) {
  int torn = 0;
  for (int writes = 0; torn < 3; ++writes) {
    std::string original = copy_alone(blank, "original.db");
    const std::int64_t commits = commit_until_death(original, writes);
    ASSERT_LT(commits, kBatches);
    if (commits == 0 || std::filesystem::file_size(original) % 2 == 0) continue;
    ++torn;
    for (int more = 0; more < 16; ++more) {
      SCOPED_TRACE(testing::Message() << writes << " and " << more);
      original = copy_alone(blank, "original.db");
      commit_until_death(original, writes);
      commit_until_death(original, more);
      expect_whole(copy_alone(original, "copy.db"), commits);
    }
  }
}

}  // namespace
}  // namespace opsweep
