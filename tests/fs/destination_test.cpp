// Files that are full, leased, mounted, or stand for a descriptor.

#include <sys/resource.h>

#include <fstream>
#include <rondo/fs.hpp>
#include <rondo/io.hpp>
#include <rondo/sync.hpp>

#include "support/child.hpp"
#include "support/data.hpp"
#include "support/mounts.hpp"
#include "support/test.hpp"

namespace fs = rondo::fs;

namespace {

/// For a forked child. Writes stop at that size, as they would on a full disk.
void limit_file_size(rlim_t size) {
  std::signal(SIGXFSZ, SIG_IGN);
  const rlimit limit{.rlim_cur = size, .rlim_max = RLIM_INFINITY};
  ::setrlimit(RLIMIT_FSIZE, &limit);
}

std::string contents(const fs::path& name) {
  return rondo::run([&] { return fs::read_file(name); });
}

}  // namespace

TEST_CASE("a flush that fails part-way goes on later from where it stopped") {
  const test::scratch_folder folder;
  const std::string bytes = test::noise(12'000);
  const auto ran = test::in_child([&] {
    rondo::run([&]() -> task<> {
      fs::file log = co_await fs::open(folder / "log", {.append = true, .create = true});
      rondo::writer output(log);
      co_await output.write(bytes);
      limit_file_size(5000);
      const auto failed = co_await rondo::as_result(output.flush());
      limit_file_size(RLIM_INFINITY);
      co_await output.flush();
      std::printf("%s", failed.error().message().c_str());
    });
  });
  CHECK(ran.output == "File too large");
  CHECK((contents(folder / "log") == bytes));
}

TEST_CASE("no record follows a torn one until the file has been truncated") {
  const test::scratch_folder folder;
  const auto ran = test::in_child([&] {
    rondo::run([&]() -> task<> {
      fs::file log = co_await fs::open(folder / "log", {.append = true, .create = true});
      const std::string record(8000, 'x');
      limit_file_size(5000);
      const auto both = co_await rondo::when_all(rondo::as_result(log.write(record)),
                                                 rondo::as_result(log.write("queued")));
      limit_file_size(RLIM_INFINITY);
      const auto later = co_await rondo::as_result(log.write("later"));
      std::printf("%d", std::get<0>(both).error() == std::errc::file_too_large &&
                            std::get<1>(both).error() == errc::torn_write &&
                            later.error() == errc::torn_write);
      co_await log.truncate(0);
      co_await log.write("mended");
    });
  });
  CHECK(ran.output == "1");
  CHECK(contents(folder / "log") == "mended");
}

TEST_CASE("a path that stands for stdout adds to it") {
  const test::scratch_folder folder;
  std::ofstream(folder / "source") << "copied ";
  std::filesystem::create_symlink("/dev/stdout", folder / "link");
  for (const int flags : {O_APPEND, 0}) {
    std::filesystem::remove(folder / "job.log");
    const auto ran = test::in_child([&] {
      ::dup2(::open((folder / "job.log").c_str(), O_WRONLY | O_CREAT | flags, 0600), STDOUT_FILENO);
      ::dprintf(STDOUT_FILENO, "before ");
      rondo::run([&]() -> task<> {
        co_await fs::copy_file(folder / "source", "/dev/stdout");
        co_await fs::write_file(folder / "link", "written ");
        const auto replaced = co_await test::outcome_of(fs::replace_file("/dev/fd/1", "lost"));
        std::fputs(replaced.what.c_str(), stderr);
      });
      ::dprintf(STDOUT_FILENO, "after");
    });
    CHECK(ran.output == "replace /dev/fd/1, which stands for an open descriptor: Invalid argument");
    CHECK(contents(folder / "job.log") == "before copied written after");
  }
}

LOOP_TEST("a path that stands for another descriptor reaches that very file") {
  const test::scratch_folder folder;
  co_await fs::write_file(folder / "source", "new");
  for (const bool appends : {false, true}) {
    co_await fs::write_file(folder / "target", "old text ");
    fs::file target =
        co_await fs::open(folder / "target", {.read = true, .write = true, .append = appends});
    co_await fs::copy_file(folder / "source",
                           "/proc/self/fd/" + std::to_string(target.native_handle()));
    std::string seen(20, '\0');
    seen.resize(co_await target.read_at(seen, 0));
    CHECK(seen == (appends ? "old text new" : "new"));
  }
}

TEST_CASE("a copy goes into a file that is mounted, or whose folder is not writable") {
  const test::scratch_folder folder;
  std::ofstream(folder / "source") << "new";
  for (const char* name : {"outside", "inside", "shared"})
    std::ofstream(folder / name) << "old text";
  const auto mounted = test::in_child([&] {
    if (!test::enter_own_mount_namespace()) throw std::runtime_error("no mounts");
    ::mount((folder / "outside").c_str(), (folder / "inside").c_str(), nullptr, MS_BIND, nullptr);
    rondo::run([&] { return fs::copy_file(folder / "source", folder / "inside"); });
    rondo::run([&] { return fs::replace_file(folder / "inside", "never"); });
  });
  if (mounted.output == "no mounts\n") {
    WARN("mounting is not allowed here");
  } else {
    CHECK_THAT(mounted.output, has("replace ") && has("inside, which is a mount point"));
    CHECK((contents(folder / "outside") == "new" && folder.size() == 4));
  }

  ::chmod((folder / "shared").c_str(), 0666);
  ::chmod(folder.path().c_str(), 0555);
  const auto locked = test::in_child([&] {
    test::become_ordinary_user();
    rondo::run([&] { return fs::copy_file(folder / "source", folder / "shared"); });
  });
  ::chmod(folder.path().c_str(), 0700);
  CHECK(locked.output.empty());
  CHECK(contents(folder / "shared") == "new");
}

TEST_CASE("opening a file under a lease waits for its holder, and can be cancelled") {
  const test::scratch_folder folder;
  std::ofstream(folder / "leased") << "text";
  const auto ran = test::in_child([&] {
    std::signal(SIGIO, SIG_IGN);
    rondo::unique_fd holder(::open((folder / "leased").c_str(), O_RDWR));
    rondo::detail::check(::fcntl(holder.get(), F_SETLEASE, F_WRLCK), "take a lease");
    rondo::run([&]() -> task<> {
      auto patient = rondo::spawn([&] { return fs::read_file(folder / "leased"); });
      const auto hasty =
          co_await rondo::as_result(rondo::with_timeout(30ms, fs::read_file(folder / "leased")));
      ::fcntl(holder.get(), F_SETLEASE, F_UNLCK);
      const std::string text = co_await patient;
      std::printf("%s, %s", hasty.error().message().c_str(), text.c_str());
    });
  });
  CHECK(ran.output == "Timed out, text");
}
