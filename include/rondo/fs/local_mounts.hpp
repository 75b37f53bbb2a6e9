#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>

// Which files are on a local disk. Elsewhere, and under an overlay, any call may ask a server even
// if the name is cached. So may `statfs`, which is why the mount table is read instead.

namespace rondo::detail {

/// Empty if the table cannot be read now.
[[gnu::cold]] inline std::optional<bool> is_on_local_mount(int fd) noexcept {
  constexpr std::array<std::string_view, 7> local{" - ext4 ", " - xfs ",  " - btrfs ", " - f2fs ",
                                                  " - ext3 ", " - ext2 ", " - tmpfs "};
  struct statx status{};
  if (::statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status) < 0) return {};
  std::FILE* const table = std::fopen("/proc/thread-self/mountinfo", "re");
  if (table == nullptr) return {};
  bool is_local = false;
  char* line = nullptr;
  for (std::size_t room = 0; ::getline(&line, &room, table) > 0;) {
    if (std::strtoull(line, nullptr, 10) != status.stx_mnt_id) continue;
    // Spaces in paths are escaped, so the first separator is the one before the type.
    std::string_view rest = line;
    rest.remove_prefix(std::min(rest.find(" - "), rest.size()));
    is_local = std::ranges::any_of(local, [rest](auto type) { return rest.starts_with(type); });
    break;
  }
  std::free(line);
  std::fclose(table);
  return is_local;
}

/// Takes the status that the kernel has cached. False unless that is sure to be current.
inline bool stat_if_local(int fd, unsigned fields, struct statx& into) noexcept {
  // From Linux 6.8 this asks for an id that no later mount reuses. Before, the device tells a disk
  // from a network file system that has taken over its id.
  constexpr unsigned unique_mount_id = 0x4000;
  struct known_mount {
    std::array<std::uint64_t, 3> key;
    bool is_local;
  };
  thread_local std::array<known_mount, 16> known{};
  thread_local std::size_t learned = 0;

  if (::statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, fields | unique_mount_id, &into) < 0)
    return false;
  const std::array<std::uint64_t, 3> key{into.stx_mnt_id, into.stx_dev_major, into.stx_dev_minor};
  const auto* const found = std::ranges::find(known, key, &known_mount::key);
  if (found != known.end()) return found->is_local;
  const std::optional<bool> is_local = is_on_local_mount(fd);
  if (is_local) known[learned++ % known.size()] = {key, *is_local};
  return is_local.value_or(false);
}

}  // namespace rondo::detail
