// Calls that the kernel can answer from its caches are made on the loop's thread.

#include <fcntl.h>

#include <fstream>
#include <rondo/fs.hpp>

#include "support/data.hpp"
#include "support/test.hpp"

namespace fs = rondo::fs;

namespace {

bool is_on_local_disk(const fs::path& name) {
  struct statx status{};
  if (rondo::detail::cached_lookup{name.c_str()}.stat(status)) return true;
  WARN("skipped: the temporary folder is not on a local disk");
  return false;
}

/// Whether `awaited` is over after one turn of the loop, in its poll phase.
template <rondo::awaitable T>
task<bool> takes_one_turn(T awaited) {
  bool is_over = false;
  const auto run = [&]() -> task<> {
    static_cast<void>(co_await awaited);
    CHECK(rondo::current_phase() == phase::poll);
    is_over = true;
  };
  co_await rondo::immediate();
  auto running = rondo::spawn(std::ref(run));
  CHECK(!is_over);
  co_await rondo::immediate();
  const bool was_quick = is_over;
  co_await running;
  co_return was_quick;
}

}  // namespace

LOOP_TEST("a cached stat, open and read take one turn each, and resume in the poll phase") {
  const test::scratch_folder folder;
  std::ofstream(folder / "data") << "hello";
  if (!is_on_local_disk(folder / "data")) co_return;
  fs::file opened = co_await fs::open(folder / "data");
  std::string bytes(16, '?');
  int quick = 0;
  for (int round = 0; round < 50; ++round) {
    const bool stats = co_await takes_one_turn(fs::stat(folder / "data"));
    const bool opens = co_await takes_one_turn(fs::open(folder / "data"));
    const bool reads = co_await takes_one_turn(opened.read_at(bytes, 0));
    quick += stats && opens && reads ? 1 : 0;
  }
  // A mount anywhere on the system, at that very moment, sends a lookup to a worker.
  CHECK(quick >= 45);
  CHECK(bytes.starts_with("hello?"));
}

LOOP_TEST("a read that is only partly cached is not short, and moves the position once") {
  const test::scratch_folder folder;
  constexpr std::size_t half = 512 << 10;
  const std::string bytes = test::noise(3 * half);
  co_await fs::replace_file(folder / "data", bytes);
  fs::file opened = co_await fs::open(folder / "data");
  std::string got(2 * half, '?');
  ::posix_fadvise(opened.native_handle(), 0, 0, POSIX_FADV_DONTNEED);
  ::posix_fadvise(opened.native_handle(), 0, 0, POSIX_FADV_RANDOM);
  co_await opened.read_at({got.data(), half}, 0);
  const std::size_t first = co_await opened.read(got);
  const bool starts_right = bytes.starts_with(got);
  got.resize(co_await opened.read(got));
  const bool ends_right = got == bytes.substr(2 * half);
  CHECK(first == 2 * half);
  CHECK((starts_right && ends_right));
}

LOOP_TEST("stat and lstat of a cached link differ as they should") {
  const test::scratch_folder folder;
  std::ofstream(folder / "data") << "hello";
  co_await fs::symlink("data", folder / "link");
  for (int round = 0; round < 2; ++round) {
    const fs::file_status followed = co_await fs::stat(folder / "link");
    const fs::file_status itself = co_await fs::lstat(folder / "link");
    const test::outcome refused =
        co_await test::outcome_of(fs::open(folder / "link", {.flags = O_NOFOLLOW}));
    CHECK((followed.is_regular_file() && followed.size == 5 && itself.is_symlink()));
    CHECK(refused.code == std::errc::too_many_symbolic_link_levels);
  }
}
