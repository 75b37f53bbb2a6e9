#include <sys/mman.h>
#include <sys/resource.h>

#include <array>
#include <rondo/fs.hpp>
#include <rondo/sync.hpp>

#include "support/child.hpp"
#include "support/data.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

namespace fs = rondo::fs;
using test::outcome_of;

namespace {

constexpr fs::open_options read_write{.read = true, .write = true, .create = true};

task<> write_record(fs::file* sink, std::string record) { co_await sink->write(record); }

task<> write_records_64_at_a_time(fs::open_options options) {
  const test::scratch_folder folder;
  fs::file log = co_await fs::open(folder / "log", options);
  std::string expected;
  co_await rondo::with_group({.limit = 64}, [&](rondo::group& writers) {
    for (int number = 0; number < 10'000; ++number) {
      const std::string record = std::to_string(number) + '\n';
      expected += record;
      writers.spawn(write_record, &log, record);
    }
  });
  const bool same = co_await fs::read_file(folder / "log") == expected;
  CHECK(same);
}

task<> print_refusals(fs::path secret) {
  const auto reading = co_await outcome_of(fs::read_file(secret));
  const auto replacing = co_await outcome_of(fs::replace_file(secret, "new"));
  std::printf("%s\n%s\n", reading.what.c_str(), replacing.what.c_str());
}

}  // namespace

LOOP_TEST("a file is read and written at its position, or at an offset that leaves it alone") {
  const test::scratch_folder folder;
  fs::file file = co_await fs::open(folder / "data", read_write);
  co_await file.write("hello");
  co_await file.write_at("J", 0);
  co_await file.write(std::string_view("\0\xff\r\n", 4));
  const std::uint64_t position = co_await file.seek(1);
  std::string bytes(16, '?');
  bytes.resize(co_await file.read(bytes));
  CHECK(position == 1);
  CHECK(bytes == std::string_view("ello\0\xff\r\n", 8));
  const std::size_t at_end = co_await file.read(bytes);
  const std::size_t at_start = co_await file.read_at(bytes, 0);
  CHECK(at_end == 0);
  CHECK(bytes.substr(0, at_start).starts_with("Jello"));
  CHECK(rondo::current_phase() == phase::poll);
  CHECK_THROWS_WITH(file.read_at(bytes, ~std::uint64_t{0}), has("at offset"));
}

LOOP_TEST("10,000 records written 64 at a time keep their order, also when appended") {
  co_await write_records_64_at_a_time({.write = true, .create = true});
  co_await write_records_64_at_a_time({.append = true, .create = true});
}

LOOP_TEST("open honours its options") {
  const test::scratch_folder folder;
  const fs::path name = folder / "data";
  fs::file first = co_await fs::open(name, {.write = true, .exclusive = true, .mode = 0600});
  co_await first.write("one");
  fs::file appender = co_await fs::open(name, {.append = true});
  co_await appender.write("two");
  const auto again = co_await outcome_of(fs::open(name, {.write = true, .exclusive = true}));
  const auto emptying = co_await outcome_of(fs::open(name, {.truncate = true}));
  const fs::file_status status = co_await first.stat();
  CHECK(again.code == std::errc::file_exists);
  CHECK(emptying.code == std::errc::invalid_argument);
  CHECK(status.mode == 0600);
  CHECK(status.size == 6);
  CHECK((::fcntl(first.native_handle(), F_GETFD) & FD_CLOEXEC) != 0);
}

LOOP_TEST("files reach past 4 GiB") {
  const test::scratch_folder folder;
  constexpr std::uint64_t far = (std::uint64_t{1} << 32) + 7;
  fs::file file = co_await fs::open(folder / "large", read_write);
  co_await file.write_at("far", far);
  co_await file.truncate(far + 2);
  std::string bytes(8, '?');
  bytes.resize(co_await file.read_at(bytes, far));
  const fs::file_status status = co_await fs::stat(folder / "large");
  const auto whole = co_await outcome_of(fs::read_file(folder / "large"));
  CHECK(bytes == "fa");
  CHECK(status.size == far + 2);
  CHECK(whole.code == errc::limit_exceeded);
}

LOOP_TEST("sync waits for the earlier writes") {
  const test::scratch_folder folder;
  fs::file file = co_await fs::open(folder / "data", read_write);
  for (int count = 0; count < 20; ++count) rondo::spawn(write_record, &file, "12345");
  co_await file.sync();
  CHECK(std::filesystem::file_size(folder / "data") == 100);
  for (int count = 0; count < 20; ++count) rondo::spawn(write_record, &file, "12345");
  co_await file.sync_data();
  CHECK(std::filesystem::file_size(folder / "data") == 200);
}

LOOP_TEST("a full disk, a missing file and a NUL each give a clear error") {
  const auto full = co_await outcome_of(fs::write_file("/dev/full", "x"));
  const auto missing = co_await outcome_of(fs::read_file("/no/such/file"));
  const fs::path with_nul = std::string("/dev/null\0x", 11);
  const auto cut = co_await outcome_of(fs::open(with_nul));
  const auto folder = co_await outcome_of(fs::read_file("/proc"));
  CHECK(full.what == "write /dev/full: No space left on device");
  CHECK(missing.what == "open /no/such/file: No such file or directory");
  CHECK_THAT(cut.what, has("NUL"));
  CHECK(folder.what == "read /proc: Is a directory");
}

TEST_CASE("a refused permission gives a clear error") {
  const test::scratch_folder folder;
  const std::string secret = folder / "secret";
  rondo::run(fs::write_file, secret, "old");
  REQUIRE(::chmod(secret.c_str(), 0) == 0);
  REQUIRE(::chmod(folder.path().c_str(), 0777) == 0);
  const auto ended = test::in_child([&] {
    test::become_ordinary_user();
    rondo::run(print_refusals, secret);
  });
  CHECK(ended.output ==
        "open " + secret + ": Permission denied\nreplace " + secret + ": Permission denied\n");
}

LOOP_TEST("read_file reads what has no size, up to its limit") {
  const std::string status = co_await fs::read_file("/proc/self/status");
  const auto endless = co_await outcome_of(fs::read_file("/dev/zero", 100'000));
  CHECK_THAT(status, has("Threads:"));
  CHECK(endless.what == "read /dev/zero, which has over 100000 bytes: Limit exceeded");
}

LOOP_TEST("read_file waits for a FIFO's writer, and can be cancelled meanwhile") {
  const test::scratch_folder folder;
  const fs::path fifo = folder / "fifo";
  REQUIRE(::mkfifo(fifo.c_str(), 0600) == 0);
  const auto lonely = co_await outcome_of(rondo::with_timeout(20ms, fs::read_file(fifo)));
  CHECK(lonely.code == errc::timed_out);
  auto reading = rondo::spawn([&] { return fs::read_file(fifo); });
  const std::string sent = test::noise(1 << 20);
  for (bool written = false; !written;) {
    const auto attempt = co_await rondo::as_result(fs::write_file(fifo, sent));
    written = attempt.has_value();
    REQUIRE((written || attempt.error() == std::errc::no_such_device_or_address));
  }
  const bool same = co_await reading == sent;
  CHECK(same);
}

LOOP_TEST("opens and reads that race a cancellation leak nothing and lose nothing") {
  const test::scratch_folder folder;
  const std::string sent = test::noise(200'000);
  co_await fs::write_file(folder / "data", sent);
  for (int round = 0; round < 500; ++round)
    co_await rondo::when_any(fs::open(folder / "data"), rondo::next_tick());
  fs::file file = co_await fs::open(folder / "data");
  std::string received;
  std::array<char, 500> piece{};
  while (received.size() < sent.size()) {
    const auto raced = co_await rondo::when_any(file.read(piece), rondo::next_tick());
    received.append(piece.data(), std::get<0>(raced).value_or(0));
    const std::size_t count = co_await file.read(piece);
    received.append(piece.data(), count);
  }
  CHECK((received == sent));
}

LOOP_TEST("closing a file lets running operations finish and fails those that wait their turn") {
  const test::scratch_folder folder;
  fs::file file = co_await fs::open(folder / "data", read_write);
  auto running = rondo::spawn([&] { return outcome_of(file.write("first")); });
  auto queued = rondo::spawn([&] { return outcome_of(file.write("second")); });
  auto on_worker = rondo::spawn([&] { return outcome_of(file.chmod(0640)); });
  co_await file.close();
  CHECK(rondo::current_phase() == phase::close);
  const auto ended =
      co_await rondo::when_all(running, queued, on_worker, outcome_of(file.unlock()));
  CHECK(std::get<0>(ended).what.empty());
  CHECK(std::get<1>(ended).code == errc::closed);
  CHECK(std::get<2>(ended).what.empty());
  CHECK(std::get<3>(ended).code == errc::closed);
  const fs::file_status status = co_await fs::stat(folder / "data");
  CHECK(status.size == 5);
  CHECK(status.mode == 0640);
}

VIRTUAL_TEST("a lock keeps others out, and a wait for it can be cancelled or closed") {
  const test::scratch_folder folder;
  fs::file first = co_await fs::open(folder / "lock", read_write);
  fs::file second = co_await fs::open(folder / "lock");
  fs::file third = co_await fs::open(folder / "lock");
  co_await first.lock(fs::lock_mode::shared);
  const bool shared = co_await second.try_lock(fs::lock_mode::shared);
  co_await second.unlock();
  const bool exclusive = co_await second.try_lock();
  CHECK((shared && !exclusive));
  const auto late = co_await outcome_of(rondo::with_timeout(1s, second.lock()));
  CHECK(late.what == "lock " + (folder / "lock").native() + ": Timed out");
  auto waiting = rondo::spawn([&] { return second.lock(); });
  auto doomed = rondo::spawn([&] { return outcome_of(third.lock()); });
  third = {};
  const auto closed = co_await doomed;
  CHECK(closed.code == errc::closed);
  CHECK(!waiting.done());
  first.close();
  co_await waiting;
}

LOOP_TEST("a file can be released and adopted") {
  const test::scratch_folder folder;
  fs::file file = co_await fs::open(folder / "data", read_write);
  co_await file.write("a");
  fs::file heir = fs::file::adopt(file.release(), "heir");
  co_await heir.write("b");
  const std::string bytes = co_await fs::read_file(folder / "data");
  CHECK(!file.is_open());
  CHECK(bytes == "ab");
  CHECK_THROWS_WITH(fs::file::adopt({}, "nothing"), "open nothing: Bad file descriptor");
}

LOOP_TEST("replace_file keeps the mode, follows links and leaves nothing behind") {
  const test::scratch_folder folder;
  co_await fs::symlink("real", folder / "link");
  co_await fs::replace_file(folder / "link", "old");
  co_await fs::chmod(folder / "real", 0640);
  fs::file reader = co_await fs::open(folder / "real");
  co_await fs::replace_file(folder / "link", "newer");
  const std::string seen_by_reader = co_await test::read_to_end(reader);
  const std::string seen_now = co_await fs::read_file(folder / "real");
  const fs::file_status status = co_await fs::stat(folder / "real");
  CHECK(seen_by_reader == "old");
  CHECK(seen_now == "newer");
  CHECK(status.mode == 0640);
  CHECK(std::filesystem::is_symlink(folder / "link"));
  CHECK(folder.size() == 2);
  REQUIRE(::mkfifo((folder / "fifo").c_str(), 0600) == 0);
  const auto special = co_await outcome_of(fs::replace_file(folder / "fifo", "x"));
  CHECK_THAT(special.what, has("not a regular file"));
}

TEST_CASE("a replace or a copy that fails part-way leaves the old file whole") {
  const test::scratch_folder folder;
  const std::string name = folder / "data";
  const std::string large = test::noise(1 << 20);
  rondo::run(fs::write_file, name, "old");
  rondo::run(fs::write_file, folder / "large", large);
  const auto failure_of = [](auto body) {
    return test::in_child([&] {
             std::signal(SIGXFSZ, SIG_IGN);
             const rlimit limit{65536, 65536};
             ::setrlimit(RLIMIT_FSIZE, &limit);
             rondo::run(body);
           })
        .output;
  };
  CHECK(failure_of([&] { return fs::replace_file(name, large); }) ==
        "replace " + name + ": File too large\n");
  CHECK_THAT(failure_of([&] { return fs::copy_file(folder / "large", name); }),
             has(" to " + name + ": File too large"));
  CHECK(rondo::run([&] { return fs::read_file(name); }) == "old");
  CHECK(folder.size() == 2);
}

LOOP_TEST("a replace that races a cancellation happens exactly when it says so") {
  const test::scratch_folder folder;
  std::string current = "old";
  co_await fs::write_file(folder / "data", current);
  for (std::size_t round = 0; round < 20; ++round) {
    const std::string next = test::noise(round * 20'000, round);
    const auto ended = co_await outcome_of(rondo::with_deadline(
        rondo::now() + round * 200us, fs::replace_file(folder / "data", next)));
    if (ended.code != errc::timed_out) current = next;
    const bool same = co_await fs::read_file(folder / "data") == current;
    REQUIRE(same);
    REQUIRE(folder.size() == 1);
  }
}

LOOP_TEST("copy_file keeps bytes, holes and the mode") {
  const test::scratch_folder folder;
  const std::string piece = test::noise(100'000);
  fs::file source =
      co_await fs::open(folder / "from", {.write = true, .create = true, .mode = 0700});
  co_await source.write_at(piece, 1 << 20);
  co_await source.write_at(piece, 9 << 20);
  co_await source.truncate(16 << 20);
  co_await fs::copy_file(folder / "from", folder / "to");
  const std::string original = co_await fs::read_file(folder / "from");
  const std::string copy = co_await fs::read_file(folder / "to");
  const fs::file_status status = co_await fs::stat(folder / "to");
  CHECK((copy == original));
  CHECK(status.mode == 0700);
  CHECK(status.allocated < 8 << 20);
}

LOOP_TEST("copy_file takes files without a size and devices, and refuses what would lose data") {
  const test::scratch_folder folder;
  const fs::path copy = folder / "copy";
  const std::string version = co_await fs::read_file("/proc/version");
  co_await fs::copy_file("/proc/version", copy);
  co_await fs::link(copy, folder / "twin");
  const auto same = co_await outcome_of(fs::copy_file(copy, folder / "twin"));
  const auto taken = co_await outcome_of(fs::copy_file("/dev/null", copy, {.exclusive = true}));
  const auto whole_folder = co_await outcome_of(fs::copy_file(folder.path(), copy));
  const auto full = co_await outcome_of(fs::copy_file(copy, "/dev/full"));
  const std::string copied = co_await fs::read_file(copy);
  CHECK_THAT(same.what, has("the same file"));
  CHECK(taken.code == std::errc::file_exists);
  CHECK(whole_folder.code == std::errc::is_a_directory);
  CHECK(full.what == "write /dev/full: No space left on device");
  CHECK(copied == version);
}

TEST_CASE("a write that the kernel cuts short goes on, and fails with the cause") {
  const test::scratch_folder folder;
  const std::string bytes = test::noise(8000);
  const auto ran = test::in_child([&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit most{.rlim_cur = 5000, .rlim_max = 5000};
    ::setrlimit(RLIMIT_FSIZE, &most);
    rondo::run([&] { return fs::write_file(folder / "limited", bytes); });
  });
  CHECK_THAT(ran.output, has("limited: File too large"));
  const std::string kept = rondo::run([&] { return fs::read_file(folder / "limited"); });
  CHECK((kept == bytes.substr(0, 5000)));
}

LOOP_TEST("a read that gets part-way and then fails still moves the position") {
  const test::scratch_folder folder;
  const auto page = static_cast<std::size_t>(::getpagesize());
  const std::string bytes = test::noise(3 * page);
  co_await fs::write_file(folder / "data", bytes);
  fs::file source = co_await fs::open(folder / "data");
  // A second page that cannot be written stands in for a bad sector.
  auto* const room = static_cast<char*>(
      ::mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ::mprotect(room + page, page, PROT_READ);
  const std::size_t count = co_await source.read({room, 2 * page});
  ::munmap(room, 2 * page);
  const std::uint64_t position = co_await source.seek(0, SEEK_CUR);
  CHECK((count == page && position == page));
}

LOOP_TEST("a file takes several pieces in one write") {
  const test::scratch_folder folder;
  const std::string large = test::noise(300'000);
  const std::filesystem::path name = folder / "pieces";
  auto file = co_await rondo::fs::open(name, read_write);
  co_await file.write("head", "", large);
  co_await file.write("tail");
  const std::string stored = co_await rondo::fs::read_file(name);
  CHECK((stored == "head" + large + "tail"));
}
