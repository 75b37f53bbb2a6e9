#include <fstream>
#include <rondo/fs.hpp>
#include <rondo/fs/read_beneath.hpp>
#include <rondo/sync.hpp>
#include <set>

#include "support/data.hpp"
#include "support/sim.hpp"

namespace fs = rondo::fs;
using test::outcome_of;

namespace {

using outcomes = std::set<std::string>;

task<> sync_folder(fs::path name) {
  fs::file folder = co_await fs::open(name);
  co_await folder.sync();
}

/// Each file in `/data` as `name=bytes;`, with a dot for a zero.
task<std::string> list_data() {
  std::string seen;
  fs::directory entries("/data");
  while (const auto entry = co_await entries.next()) {
    std::string bytes = co_await fs::read_file(entry->path);
    std::ranges::replace(bytes, '\0', '.');
    seen += entry->path.filename().native() + '=' + bytes + ';';
  }
  co_return seen;
}

task<> act_then_look(task<> (*action)(), std::shared_ptr<bool> has_acted, outcomes* seen) {
  if (std::exchange(*has_acted, true)) {
    seen->insert(co_await list_data());
  } else {
    co_await action();
    co_await test::stay_up();
  }
}

/// All that a host may find after a crash, if it had `/data/a` holding `old` and did `action`.
outcomes after_crash(task<> (*action)()) {
  outcomes seen;
  const auto scenario = [&](sim::world& world) -> task<> {
    sim::host& node = world.start("node", act_then_look, action, std::make_shared<bool>(), &seen);
    node.put_file("/data/a", "old");
    co_await rondo::sleep(1s);
    co_await node.crash_and_restart();
    co_await node;
  };
  sim::run_seeds({}, 120, scenario);
  return seen;
}

template <bool Syncs>
task<> append() {
  fs::file file = co_await fs::open("/data/a", {.append = true});
  co_await file.write("XY");
  if (Syncs) co_await file.sync_data();
}

template <bool SyncsFolder>
task<> create() {
  fs::file file = co_await fs::open("/data/b", {.write = true, .create = true});
  co_await file.write("new");
  co_await file.sync();
  if (SyncsFolder) co_await sync_folder("/data");
}

task<> rotate() {
  co_await fs::rename("/data/a", "/data/old");
  co_await fs::write_file("/data/a", "");
}

task<> overwrite() { co_await fs::write_file("/data/a", "N"); }

task<> write_while_unwinding() {
  fs::file file = co_await fs::open("/data/a", {.append = true});
  co_await outcome_of(test::stay_up());
  REQUIRE(::write(file.native_handle(), "raw", 3) == 3);
  co_await rondo::shield(fs::replace_file("/data/a", "late"));
}

task<> replace_for_ever(std::shared_ptr<int> confirmed) {
  const std::string found = co_await fs::read_file("/data/version");
  const int version = std::stoi(found);
  REQUIRE(found == std::to_string(version) + std::string(2000, '.'));
  REQUIRE((version == *confirmed || version == *confirmed + 1));
  for (*confirmed = version; true; ++*confirmed) {
    const std::string next = std::to_string(*confirmed + 1) + std::string(2000, '.');
    co_await fs::replace_file("/data/version", next);
  }
}

}  // namespace

TEST_CASE("a crash keeps what was synced, and may lose or tear the rest") {
  CHECK(after_crash(append<true>) == outcomes{"a=oldXY;"});
  CHECK(after_crash(append<false>) ==
        outcomes{"a=old;", "a=oldX;", "a=oldXY;", "a=old..;", "a=oldX.;"});
  CHECK(after_crash(create<true>) == outcomes{"a=old;b=new;"});
  CHECK(after_crash(create<false>) == outcomes{"a=old;", "a=old;b=new;"});
  CHECK(after_crash(rotate) == outcomes{"a=old;", "old=old;", "a=;old=old;"});
  CHECK(after_crash(overwrite) == outcomes{"a=old;", "a=;", "a=N;", "a=Nld;", "a=.;"});
  CHECK(after_crash(write_while_unwinding) == outcomes{"a=old;"});
}

SIM_TEST("replace_file leaves a whole file, and none older than it confirmed",
         test::seed_count(200)) {
  sim::host& node = world.start("node", replace_for_ever, std::make_shared<int>());
  node.put_file("/data/version", std::string(1, '0').append(2000, '.'));
  for (int crashes = 0; crashes < 3; ++crashes) {
    co_await rondo::sleep(world.random().between(4ms, 8ms));
    co_await node.crash_and_restart();
  }
  co_await rondo::sleep(8ms);
}

SIM_TEST("a disk can be slow or full", 3) {
  world.own_host().set_disk({.latency = 2s, .jitter = 0s, .capacity = 1000});
  fs::file file = co_await fs::open("log", {.write = true, .create = true});
  CHECK(world.elapsed() == 2s);
  const std::string bytes(600, 'x');
  co_await file.write(bytes);
  const test::outcome full = co_await outcome_of(file.write(bytes));
  const test::outcome replacing = co_await outcome_of(fs::replace_file("other", "x"));
  const fs::file_status status = co_await file.stat();
  CHECK((full.code == std::errc::no_space_on_device && replacing.code == full.code));
  CHECK(status.size == 1000);
  co_await file.truncate(100);
  co_await fs::copy_file("log", "copy");
  const fs::space_info space = co_await fs::space("/");
  CHECK((space.capacity == 1000 && space.available == 800));
}

TEST_CASE("no path or link leads out of a host's disk, and the scratch folder goes") {
  const test::scratch_folder outside;
  const test::scratch_folder temporary;
  std::ofstream(outside / "secret") << "real";
  const auto escape = [&](sim::world& /*world*/) -> task<> {
    const fs::path secret = outside / "secret";
    const test::outcome absent = co_await outcome_of(fs::read_file(secret));
    CHECK(absent.code == std::errc::no_such_file_or_directory);
    co_await fs::mkdir(outside.path(), {.parents = true});
    co_await fs::symlink(secret, "/absolute");
    co_await fs::symlink("../../../../../../.." + secret.native(), "/tmp/relative");
    co_await fs::symlink(outside.path(), "/folder");
    const std::vector<fs::path> ways{secret, "/absolute", "/tmp/relative", "/folder/secret",
                                     "../../../../../.." + secret.native()};
    for (const fs::path& way : ways) {
      co_await fs::write_file(way, "a");
      co_await fs::replace_file(way, "bc");
      co_await fs::truncate(way, 1);
      co_await fs::copy_file(way, "/copy");
      co_await fs::copy_file("/copy", way);
      const fs::path real = co_await fs::realpath(way);
      const std::string bytes = co_await fs::read_file(secret);
      CHECK((real == secret && bytes == "b"));
    }
    const fs::temp_file made = co_await fs::make_temp_file();
    const fs::path target = co_await fs::readlink("/absolute");
    CHECK((made.path.parent_path() == "/tmp" && target == secret));
    co_await fs::remove_all("/folder/");
    co_await fs::remove_all("/tmp");
    CHECK(temporary.size() == 1);
  };
  const fs::path usual = std::filesystem::temp_directory_path();
  ::setenv("TMPDIR", temporary.path().c_str(), 1);
  const std::string failure = test::failure_of([&] { sim::run({}, escape); });
  ::setenv("TMPDIR", usual.c_str(), 1);
  CHECK(failure.empty());
  std::string secret;
  std::ifstream(outside / "secret") >> secret;
  CHECK((secret == "real" && outside.size() == 1 && temporary.size() == 0));
}

TEST_CASE("a file's status and a temporary name are the same in every run") {
  const auto describe = [](sim::world& world) -> task<> {
    const fs::path folder = co_await fs::make_temp_directory();
    co_await fs::write_file(folder / "file", "bytes");
    for (const fs::path& name : {folder, folder / "file"}) {
      const fs::file_status status = co_await fs::stat(name);
      for (const fs::file_time time : {status.accessed, status.modified, status.changed})
        world.note(std::to_string(time.time_since_epoch().count()));
      world.note(name.native() + ' ' + std::to_string(status.inode));
      CHECK(std::chrono::floor<std::chrono::seconds>(status.modified).time_since_epoch() ==
            1'893'456'000s);
    }
  };
  sim::check_determinism({}, describe);
}

namespace {

task<> write_for_ever() {
  while (true) co_await fs::write_file("/f", "hello");
}

task<> act_then_check(task<> (*action)(), task<> (*check)(), std::shared_ptr<bool> has_acted) {
  task<> step = std::exchange(*has_acted, true) ? check() : action();
  co_await step;
}

task<> make_changes() {
  for (const char* const name : {"/a", "/b", "/c", "/a/x", "/d"}) co_await fs::mkdir(name);
  co_await fs::replace_file("/d/old", "x");
  co_await fs::remove_all("/d");
  co_await fs::mkdir("/e");
  co_await fs::write_file("/f", "x");
  co_await fs::chmod("/f", 0666);
  co_await fs::utime("/f", fs::file_time(5s), fs::file_time(5s));
  for (const char* const name : {"/f", "/e", "/a", "/"}) co_await sync_folder(name);
  co_await fs::rename("/a/x", "/b/x");
  co_await fs::rename("/b/x", "/c/x");
  co_await sync_folder("/c");
}

task<> check_changes() {
  const auto file = co_await fs::stat("/f");
  REQUIRE(((file.mode & 0777U) == 0666 && file.modified == fs::file_time(5s)));
  const test::outcome moved = co_await outcome_of(fs::stat("/c/x"));
  const test::outcome removed = co_await outcome_of(fs::stat("/e/old"));
  REQUIRE(moved.what.empty());
  REQUIRE_THAT(removed.what, has("No such file"));
}

}  // namespace

SIM_TEST("a host can crash, and the world end, at any step of a write", 40) {
  sim::host& node = world.start("node", write_for_ever);
  co_await rondo::sleep(10ms);
  node.crash();
  REQUIRE(!node.is_running());
  node.restart();
  co_await rondo::sleep(10ms);
}

SIM_TEST("synced moves, removals, modes and times outlast a crash", 30) {
  sim::host& node =
      world.start("node", act_then_check, &make_changes, &check_changes, std::make_shared<bool>());
  co_await node;
  co_await node.crash_and_restart();
  co_await node;
}

SIM_TEST("odd paths end as they do on a real disk", 1) {
  const fs::temp_file bare = co_await fs::make_temp_file("");
  const fs::temp_file hidden = co_await fs::make_temp_file("/tmp/.");
  CHECK(bare.path.parent_path() == "/");
  CHECK(hidden.path.native().starts_with("/tmp/."));
  const test::outcome nameless = co_await outcome_of(fs::replace_file("", "x"));
  const test::outcome through_nothing = co_await outcome_of(fs::stat("/none/../tmp"));
  const test::outcome into_file = co_await outcome_of(fs::stat(bare.path / "."));
  const test::outcome huge = co_await outcome_of(fs::truncate(bare.path, std::uint64_t{1} << 42));
  CHECK_THAT(nameless.what, has("No such file"));
  CHECK_THAT(through_nothing.what, has("No such file"));
  CHECK_THAT(into_file.what, has("Not a directory"));
  CHECK_THAT(huge.what, has("No space"));

  co_await fs::symlink("/dev/null", "/outside");
  const fs::open_options exclusive{.write = true, .flags = O_EXCL};
  const test::outcome outside = co_await outcome_of(fs::open("/outside", exclusive));
  CHECK_THAT(outside.what, has("No such file"));
  co_await fs::symlink(hidden.path, "/tmp/absolute");
  CHECK(rondo::lowlevel::load_beneath("/tmp", "absolute", 100).failure == 0);

  const test::outcome everything = co_await outcome_of(fs::remove_all("/"));
  CHECK(!everything.what.empty());
  co_await fs::write_file("/after", "x");
}
