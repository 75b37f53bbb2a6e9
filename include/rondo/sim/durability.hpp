#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <rondo/base/clock.hpp>
#include <rondo/sim/random.hpp>
#include <string>
#include <utility>
#include <vector>

// What a disk promises to keep through a crash, and what it may do with the rest. There is no I/O
// here.

namespace rondo::detail {

/// A file's bytes: those that were synced, and the changes since.
class durable_bytes {
 public:
  void write(std::uint64_t offset, std::string_view bytes) {
    add({offset, std::string(bytes), false});
  }
  void resize(std::uint64_t size) { add({size, {}, true}); }

  void sync() {
    unsynced_size_ = 0;
    for (const change& each : std::exchange(unsynced_, {})) apply(each);
  }

  /// Keeps none of the changes, all, or some. Of those a write may be torn, with or without the
  /// file's new size.
  void crash(sim::random_source& luck) {
    if (unsynced_.empty()) return;
    const std::uint64_t fate = luck.below(4);
    if (fate == 0) unsynced_.clear();
    if (fate <= 1) return sync();
    unsynced_size_ = 0;
    for (change& each : std::exchange(unsynced_, {})) {
      const std::size_t size = each.bytes.size();
      if (luck.chance(0.25)) continue;
      if (size > 0 && luck.chance(0.5)) {
        if (luck.chance(0.5)) grow_to(each.offset + size);
        each.bytes.resize(luck.below(size));
      }
      apply(each);
    }
  }

  [[nodiscard]] const std::string& synced() const noexcept { return synced_; }

 private:
  struct change {
    std::uint64_t offset;
    std::string bytes;
    /// The file ends at `offset`.
    bool is_resize;
  };

  // A kernel too writes changes back once there are many.
  void add(change made) {
    constexpr std::size_t most_unsynced = std::size_t{8} << 20;
    if (unsynced_size_ > most_unsynced) sync();
    unsynced_size_ += sizeof made + made.bytes.size();
    unsynced_.push_back(std::move(made));
  }

  void grow_to(std::uint64_t size) {
    synced_.resize(std::max<std::uint64_t>(synced_.size(), size));
  }

  void apply(const change& made) {
    if (made.is_resize) return synced_.resize(made.offset);
    grow_to(made.offset + made.bytes.size());
    made.bytes.copy(synced_.data() + made.offset, made.bytes.size());
  }

  std::string synced_;
  std::vector<change> unsynced_;
  std::size_t unsynced_size_ = 0;
};

/// A file, a folder or a symbolic link.
struct inode {
  using pointer = std::shared_ptr<inode>;

  /// The number that programs see, and that of the real file which holds it now.
  std::uint64_t number = 0;
  ino_t real_number = 0;
  mode_t mode = 0;
  std::uint64_t size = 0;
  unsigned links = 0;
  duration modified{};
  durable_bytes content;
  /// Of a symbolic link.
  std::string target;
  /// Of a folder: as they are now, and as they are once the journal's oldest changes are left out.
  std::map<std::string, pointer> entries;
  std::map<std::string, pointer> durable_entries;
  /// Its changes before this one in the journal have been synced.
  std::uint64_t synced_up_to = 0;
};

/// The changes to folders that a crash could still undo. Each call's changes stand or fall
/// together, as the two names of a rename do.
class name_journal {
 public:
  struct entry {
    inode::pointer folder;
    std::string name;
    /// Null if the name was removed.
    inode::pointer file;
  };

  void add(std::vector<entry> changes) {
    calls_.push_back({next_++, std::move(changes)});
    write_back();
  }

  void sync(inode& folder) {
    folder.synced_up_to = next_;
    write_back();
  }

  /// Keeps the calls that were synced, and the others up to some point in their order.
  void crash(sim::random_source& luck) {
    std::uint64_t end = next_ - luck.below(calls_.size() + 1);
    // A folder's move needs the calls before it, or the folder could end up in two places.
    for (const call& each : calls_)
      if (is_synced(each) && moves_folder(each)) end = std::max(end, each.number);
    for (const call& each : std::exchange(calls_, {}))
      if (each.number < end || is_synced(each)) apply(each);
  }

 private:
  struct call {
    std::uint64_t number;
    std::vector<entry> changes;
  };

  static bool is_synced(const call& made) noexcept {
    return std::ranges::any_of(made.changes, [&made](const entry& each) {
      return made.number < each.folder->synced_up_to;
    });
  }

  static bool moves_folder(const call& made) noexcept {
    const auto names_folder = [](const entry& each) {
      return each.file && S_ISDIR(each.file->mode);
    };
    const auto removes = [](const entry& each) { return !each.file; };
    return std::ranges::any_of(made.changes, names_folder) &&
           std::ranges::any_of(made.changes, removes);
  }

  void write_back() {
    constexpr std::size_t most_calls = 256;
    for (; calls_.size() > most_calls || (!calls_.empty() && is_synced(calls_.front()));
         calls_.pop_front())
      apply(calls_.front());
  }

  static void apply(const call& made) {
    for (const entry& each : made.changes) {
      if (each.file)
        each.folder->durable_entries[each.name] = each.file;
      else
        each.folder->durable_entries.erase(each.name);
    }
  }

  std::deque<call> calls_;
  std::uint64_t next_ = 0;
};

}  // namespace rondo::detail
