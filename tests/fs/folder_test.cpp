#include <fstream>
#include <rondo/diagnostics/task_dump.hpp>
#include <rondo/fs.hpp>
#include <rondo/sync.hpp>
#include <set>

#include "support/data.hpp"
#include "support/test.hpp"

namespace fs = rondo::fs;
using test::outcome_of;

namespace {

void touch(const fs::path& name) { const std::ofstream made(name); }

task<fs::watch_event> expect(fs::watcher& watcher, fs::change what, fs::path name) {
  fs::watch_event event = co_await watcher.next();
  CHECK(event.what == what);
  CHECK(event.path == name);
  co_return event;
}

}  // namespace

LOOP_TEST("stat, lstat and the calls on links tell a link from its target") {
  const test::scratch_folder folder;
  co_await fs::write_file(folder / "file", "12345");
  co_await fs::symlink("file", folder / "soft");
  co_await fs::link(folder / "file", folder / "hard");
  const fs::file_status target = co_await fs::stat(folder / "soft");
  const fs::file_status link = co_await fs::lstat(folder / "soft");
  const fs::file_status twin = co_await fs::stat(folder / "hard");
  const fs::path text = co_await fs::readlink(folder / "soft");
  const fs::path real = co_await fs::realpath(folder / "./soft");
  CHECK(rondo::current_phase() == phase::poll);
  CHECK((target.is_regular_file() && target.size == 5 && target.links == 2));
  CHECK(target.user == ::geteuid());
  CHECK((link.is_symlink() && !link.is_same_file(target) && twin.is_same_file(target)));
  CHECK(text == "file");
  CHECK(real == std::filesystem::canonical(folder / "file"));
}

LOOP_TEST("modes, times, owners and sizes can be set, by path or by file") {
  const test::scratch_folder folder;
  const fs::path name = folder / "file";
  const fs::file_time before_1970(-1'500'000'001ns);
  const fs::file_time after_2038(2'200'000'000s + 123ns);
  touch(name);
  co_await fs::truncate(name, 9);
  co_await fs::chown(name, ::geteuid(), ::getegid());
  co_await fs::chmod(name, 0604);
  co_await fs::utime(name, before_1970, after_2038);
  fs::file_status status = co_await fs::stat(name);
  CHECK((status.size == 9 && status.mode == 0604 && status.group == ::getegid()));
  CHECK((status.accessed == before_1970 && status.modified == after_2038));
  fs::file file = co_await fs::open(name);
  co_await file.chown(::geteuid(), ::getegid());
  co_await file.utime(after_2038, before_1970);
  status = co_await file.stat();
  CHECK((status.accessed == after_2038 && status.modified == before_1970));
  co_await fs::access(name, R_OK | W_OK);
  const auto runnable = co_await outcome_of(fs::access(name, X_OK));
  const fs::space_info space = co_await fs::space(name);
  CHECK(runnable.code == std::errc::permission_denied);
  CHECK(space.capacity == std::filesystem::space(name).capacity);
}

LOOP_TEST("folders are made, renamed and removed") {
  const test::scratch_folder folder;
  const auto orphan = co_await outcome_of(fs::mkdir(folder / "a/b"));
  CHECK(orphan.code == std::errc::no_such_file_or_directory);
  for (int twice = 0; twice < 2; ++twice)
    co_await fs::mkdir(folder / "a/b/c/", {.parents = true, .mode = 0700});
  co_await fs::mkdir(folder / "empty");
  touch(folder / "a/file");
  const auto in_the_way = co_await outcome_of(fs::mkdir(folder / "a/file", {.parents = true}));
  CHECK(in_the_way.code == std::errc::file_exists);
  co_await fs::rename(folder / "a", folder / "z");
  const fs::file_status deepest = co_await fs::stat(folder / "z/b/c");
  CHECK((deepest.is_directory() && deepest.mode == 0700));
  const auto not_empty = co_await outcome_of(fs::remove(folder / "z"));
  CHECK(not_empty.code == std::errc::directory_not_empty);
  co_await fs::remove(folder / "z/file");
  co_await fs::symlink(folder / "empty", folder / "z/way_out");
  const std::uintmax_t removed = co_await fs::remove_all(folder / "z");
  const bool gone = !co_await fs::exists(folder / "z");
  const bool spared = co_await fs::exists(folder / "empty");
  CHECK((removed == 4 && gone && spared));
  co_await fs::remove(folder / "empty");
  CHECK(folder.size() == 0);
}

LOOP_TEST("errors name the operation and the path") {
  const auto check = [](const test::outcome& ended, const std::string& what) {
    CHECK(ended.what == what + ": No such file or directory");
  };
  fs::directory listing("/no/a");
  check(co_await outcome_of(listing.next()), "read the folder /no/a");
  fs::watcher watcher;
  check(co_await outcome_of(watcher.add("/no/a")), "watch /no/a");
  check(co_await outcome_of(fs::stat("/no/a")), "stat /no/a");
  check(co_await outcome_of(fs::remove("/no/a")), "remove /no/a");
  check(co_await outcome_of(fs::rename("/no/a", "/no/b")), "rename /no/a to /no/b");
  check(co_await outcome_of(fs::realpath("/no/a")), "realpath /no/a");
  check(co_await outcome_of(fs::chmod("/no/a", 0)), "chmod /no/a");
  check(co_await outcome_of(fs::replace_file("/no/a", "")), "replace /no/a");
  check(co_await outcome_of(fs::make_temp_file("/no/a")), "make a temporary file /no/a");
}

LOOP_TEST("temporary files and folders are new and private") {
  const test::scratch_folder folder;
  const fs::path inner = co_await fs::make_temp_directory(folder / "work-");
  fs::temp_file first = co_await fs::make_temp_file(inner / "");
  const fs::temp_file second = co_await fs::make_temp_file(inner / "");
  co_await first.file.write("abc");
  const fs::file_status file = co_await fs::stat(first.path);
  const fs::file_status parent = co_await fs::stat(inner);
  CHECK(inner.filename().native().starts_with("work-"));
  CHECK((first.path != second.path && first.path.parent_path() == inner));
  CHECK((file.size == 3 && file.mode == 0600 && parent.mode == 0700));
}

LOOP_TEST("a directory gives each entry once, though steps are cancelled and overlap") {
  const test::scratch_folder folder;
  std::multiset<fs::path> expected{folder / "inner", folder / "link"};
  co_await fs::mkdir(folder / "inner");
  co_await fs::symlink("inner", folder / "link");
  for (int number = 0; number < 1500; ++number)
    touch(*expected.insert(folder / (".\xff\n" + std::to_string(number))));
  fs::directory listing(folder.path());
  std::multiset<fs::path> seen;
  bool ended = false;
  const auto note = [&](const std::optional<fs::directory_entry>& entry) {
    ended = ended || !entry;
    if (!entry) return;
    seen.insert(entry->path);
    if (entry->type != std::filesystem::symlink_status(entry->path).type()) FAIL(entry->path);
  };
  while (!ended) {
    const auto raced = co_await rondo::when_any(listing.next(), rondo::next_tick());
    if (std::get<0>(raced)) note(*std::get<0>(raced));
    const auto both = co_await rondo::when_all(listing.next(), listing.next());
    note(std::get<0>(both));
    note(std::get<1>(both));
  }
  CHECK((seen == expected));
}

LOOP_TEST("destroying a directory ends the step that is under way") {
  std::optional<fs::directory> listing(std::in_place, "/");
  auto step = rondo::spawn([&] { return outcome_of(listing->next()); });
  listing.reset();
  const auto ended = co_await step;
  CHECK(ended.code == errc::closed);
}

LOOP_TEST("reading a directory keeps the loop alive unless it is unref'd") {
  for (const bool ref : {true, false}) {
    fs::directory listing = fs::directory("/").unref();
    if (ref) listing.ref();
    CHECK(listing.has_ref() == ref);
    auto step = rondo::spawn([&] { return listing.next(); });
    CHECK((rondo::dump_tasks().find("read the folder / [keeps") != std::string::npos) == ref);
    const auto first = co_await rondo::with_timeout(1h, step);
    CHECK(first.has_value());
  }
}

LOOP_TEST("a watcher reports a folder's changes in order, and keeps them between awaits") {
  const test::scratch_folder folder;
  fs::watcher watcher;
  co_await watcher.add(folder.path());
  auto first = rondo::spawn(expect, std::ref(watcher), fs::change::created, folder / "a");
  std::ofstream(folder / "a") << "text";
  co_await fs::chmod(folder / "a", 0600);
  co_await fs::rename(folder / "a", folder / "b");
  co_await fs::remove(folder / "b");
  co_await fs::remove(folder.path());
  co_await first;
  co_await expect(watcher, fs::change::modified, folder / "a");
  co_await expect(watcher, fs::change::attributes, folder / "a");
  const auto from = co_await expect(watcher, fs::change::moved_from, folder / "a");
  const auto to = co_await expect(watcher, fs::change::moved_to, folder / "b");
  CHECK((from.cookie == to.cookie && to.cookie != 0));
  co_await expect(watcher, fs::change::removed, folder / "b");
  co_await expect(watcher, fs::change::removed, folder.path());
}

LOOP_TEST("a watch can be removed, and a wait cancelled or closed") {
  const test::scratch_folder folder;
  fs::watcher watcher;
  for (const char* name : {"a", "b"}) {
    touch(folder / name);
    co_await watcher.add(folder / name);
  }
  const auto quiet = co_await outcome_of(rondo::with_timeout(1ms, watcher.next()));
  CHECK(quiet.code == errc::timed_out);
  auto raced = rondo::spawn([&] { return watcher.next(); });
  CHECK(watcher.remove(folder / "a"));
  CHECK(!watcher.remove(folder / "a"));
  for (const char* name : {"a", "b"}) std::ofstream(folder / name, std::ios::app) << "text";
  raced.cancel();
  auto won = co_await rondo::as_result(raced);
  if (!won) won = co_await watcher.next();
  CHECK(won->path == folder / "b");
  auto waiting = rondo::spawn([&] { return outcome_of(watcher.next()); });
  watcher.close();
  const auto ended = co_await waiting;
  CHECK(ended.code == errc::closed);
}

LOOP_TEST("a watcher reports that its queue overflowed, and goes on") {
  const test::scratch_folder folder;
  const std::size_t room =
      std::stoul(co_await fs::read_file("/proc/sys/fs/inotify/max_queued_events"));
  // The kernel merges a change with the one before it, so two files take turns.
  const std::array names{folder / "a", folder / "b"};
  for (const fs::path& name : names) touch(name);
  fs::watcher watcher;
  co_await watcher.add(folder.path());
  for (std::size_t count = 0; count < room + 10; ++count) ::chmod(names[count % 2].c_str(), 0600);
  std::size_t before_overflow = 0;
  for (;; ++before_overflow) {
    const fs::watch_event event = co_await watcher.next();
    if (event.what == fs::change::overflow) break;
  }
  CHECK(before_overflow == room);
  touch(folder / "c");
  co_await expect(watcher, fs::change::created, folder / "c");
}

LOOP_TEST("a ring of links is not replaced, and a closed folder is not read") {
  const test::scratch_folder folder;
  co_await fs::symlink("ring", folder / "ring");
  test::outcome ended = co_await test::outcome_of(fs::replace_file(folder / "ring", "x"));
  CHECK(ended.code == std::errc::too_many_symbolic_link_levels);
  fs::directory entries(folder.path());
  entries.close();
  ended = co_await test::outcome_of(entries.next());
  CHECK(ended.code == errc::closed);
}

LOOP_TEST("two names of one folder are watched each on its own") {
  const test::scratch_folder folder;
  co_await fs::mkdir(folder / "v7");
  co_await fs::symlink("v7", folder / "current");
  fs::watcher changes;
  co_await changes.add(folder / "v7");
  co_await changes.add(folder / "current");
  co_await fs::mkdir(folder / "v7/a");
  const fs::watch_event first = co_await changes.next();
  const fs::watch_event second = co_await changes.next();
  CHECK((first.path == folder / "v7/a" && second.path == folder / "current/a"));

  CHECK(changes.remove(folder / "current"));
  co_await fs::mkdir(folder / "v7/b");
  co_await fs::mkdir(folder / "v7/c");
  const fs::watch_event third = co_await changes.next();
  const fs::watch_event fourth = co_await changes.next();
  CHECK((third.path == folder / "v7/b" && fourth.path == folder / "v7/c"));
}
