#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <rondo/backend/driver.hpp>
#include <rondo/base/stderr_log.hpp>
#include <rondo/base/unique_fd.hpp>
#include <rondo/sim/durability.hpp>
#include <rondo/sim/host_path.hpp>
#include <rondo/sim/scratch_folder.hpp>
#include <rondo/sim/socket_model.hpp>
#include <rondo/sim/timeline.hpp>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace rondo::detail {

/// A host's files between two crashes. They are real files in a folder of their own, so the kernel
/// answers every call; this follows along in `inode`s, to know what a crash would leave. After a
/// crash that is written to a new folder, and whatever the old process still does lands in the old.
class disk {
 public:
  disk(timeline& time, scratch_folder& scratch, std::string host, const sim::disk_options& given)
      : time_(time), scratch_(scratch), host_(std::move(host)), options_(given) {}
  disk(disk&&) = delete;
  ~disk() { scratch_folder::remove(folder_); }

  [[nodiscard]] const sim::disk_options& options() const noexcept { return options_; }
  [[nodiscard]] std::uint64_t free_space() const noexcept {
    return options_.capacity - std::min(used_, options_.capacity);
  }

  // Names. A call asks for real paths, makes its system calls, and then `end_call` looks at what
  // became of those paths.

  [[nodiscard]] std::string real_path(const std::string& name, last_link links) {
    if (name.empty()) throw_errno(ENOENT, "find an empty path");
    if (folder_.empty()) mount();
    const std::string resolved = touched_.emplace_back(resolve_in(*root_, name, links));
    if (resolved != "/" || links == last_link::follow) return folder_ + resolved;
    // The root can be emptied, but under this name it cannot be removed.
    for (const auto& [inner, file] : root_->entries) touched_.push_back('/' + inner);
    return folder_ + "/.";
  }
  [[nodiscard]] std::string host_path(const std::string& real) const {
    return real == folder_ ? "/" : real.substr(folder_.size());
  }
  void on_create(const std::string& real) { touched_.push_back(host_path(real)); }

  void end_call() {
    notice_changes();
    touched_.clear();
  }

  // Contents. These give what the system calls would.

  ssize_t pwrite(int fd, std::string_view bytes, std::uint64_t offset) {
    inode* const file = find(fd);
    if (file == nullptr)
      return ::pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if ((::fcntl(fd, F_GETFL) & O_APPEND) != 0) offset = file->size;
    const std::uint64_t end_of_room = file->size + free_space();
    if (offset >= end_of_room && !bytes.empty()) return refuse_with(ENOSPC);
    bytes = bytes.substr(0, end_of_room - std::min(offset, end_of_room));
    const ssize_t count = ::pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count <= 0) return count;
    bytes = bytes.substr(0, static_cast<std::size_t>(count));
    time_.note(host_, "writes ", payload{bytes}, " at ", offset, " of file ", file->number);
    file->content.write(offset, bytes);
    set_size(*file, std::max(file->size, offset + bytes.size()));
    ::futimens(fd, times_of(*file).data());
    spend_step();
    return count;
  }

  int ftruncate(int fd, off_t size) {
    inode* const file = find(fd);
    const auto wanted = static_cast<std::uint64_t>(size);
    if (file != nullptr && size > 0 && wanted > file->size + free_space())
      return refuse_with(ENOSPC);
    if (::ftruncate(fd, size) < 0) return -1;
    if (file == nullptr) return 0;
    resize(*file, wanted);
    ::futimens(fd, times_of(*file).data());
    return 0;
  }

  int fsync(int fd) {
    inode* const file = find(fd);
    if (file == nullptr) return 0;
    time_.note(host_, S_ISDIR(file->mode) ? "syncs folder " : "syncs file ", file->number);
    S_ISDIR(file->mode) ? journal_.sync(*file) : file->content.sync();
    spend_step();
    return 0;
  }

  /// For after the kernel has given a file the real time.
  void touch(int fd) {
    inode* const file = find(fd);
    if (file == nullptr) return;
    file->modified = time_.wall_time();
    ::futimens(fd, times_of(*file).data());
  }

  /// Whether the descriptor is of one of these files, and not such as stdout.
  [[nodiscard]] bool holds(int fd) { return find(fd) != nullptr; }

  void disguise(struct statx& status) const noexcept {
    const auto found = by_real_number_.find(status.stx_ino);
    const bool is_known = found != by_real_number_.end();
    status.stx_ino = is_known ? found->second->number : 0;
    if (!S_ISREG(status.stx_mode) || !is_known) {
      const __kernel_timespec time =
          to_timespec(is_known ? found->second->modified : time_.wall_time());
      status.stx_mtime = {time.tv_sec, static_cast<unsigned>(time.tv_nsec), 0};
    }
    if (!S_ISREG(status.stx_mode)) {
      status.stx_size = is_known ? found->second->target.size() : 0;
      status.stx_nlink = 1;
    }
    status.stx_atime = status.stx_ctime = status.stx_mtime;
    status.stx_mask &= ~unsigned{STATX_BTIME};
    status.stx_blocks = (status.stx_size + 511) / 512;
    status.stx_dev_major = status.stx_dev_minor = 1;
  }

  /// For setting a host up: writes a file that is durable, and makes the folders above it.
  void put(const std::string& name, std::string_view bytes) {
    const std::filesystem::path real = real_path(name, last_link::follow);
    std::filesystem::create_directories(real.parent_path());
    const unique_fd file = create(real, DEFFILEMODE);
    if (std::cmp_not_equal(pwrite(file.get(), bytes, 0), bytes.size()))
      throw_errno(ENOSPC, "put " + name);
    fsync(file.get());
    for (auto above = real.parent_path(); above.native().size() >= folder_.size();
         above = above.parent_path())
      fsync(unique_fd(::open(above.c_str(), O_RDONLY | O_CLOEXEC)).get());
    end_call();
  }

  // Crashing.

  /// Has the power fail after that many more writes and syncs, in the middle of a call.
  void lose_power_after(unsigned steps) noexcept { steps_left_ = steps; }

  /// Gives the disk that the host finds when it comes back.
  [[nodiscard]] std::shared_ptr<disk> crash() {
    lose_power();
    auto next = std::make_shared<disk>(time_, scratch_, host_, options_);
    next->root_ = std::make_shared<inode>(std::move(survivor_));
    next->numbers_ = numbers_;
    return next;
  }

 private:
  using real_paths = std::map<const inode*, std::string>;

  static std::array<timespec, 2> times_of(const inode& file) noexcept {
    const __kernel_timespec time = to_timespec(file.modified);
    return {{{time.tv_sec, time.tv_nsec}, {time.tv_sec, time.tv_nsec}}};
  }

  static unique_fd create(const std::string& real, mode_t mode) {
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
    return own_new_fd(::open(real.c_str(), flags, mode), "create " + real);
  }

  // Null after a crash, since the inodes then belong to the next disk.
  inode* find(int fd) {
    notice_changes();
    struct stat status{};
    if (!has_power_ || ::fstat(fd, &status) < 0 || status.st_dev != device_) return nullptr;
    const auto found = by_real_number_.find(status.st_ino);
    if (found == by_real_number_.end()) return nullptr;
    copy_status(status, *found->second);
    return found->second.get();
  }

  // What `chmod` and `utime` may have changed.
  static void copy_status(const struct stat& status, inode& file) noexcept {
    file.mode = status.st_mode;
    if (!S_ISREG(status.st_mode)) return;
    file.modified = std::chrono::seconds(status.st_mtim.tv_sec) + duration(status.st_mtim.tv_nsec);
  }

  void set_size(inode& file, std::uint64_t size) noexcept {
    used_ += size - std::exchange(file.size, size);
    file.modified = time_.wall_time();
  }

  void resize(inode& file, std::uint64_t size) {
    time_.note(host_, "resizes file ", file.number, " to ", size);
    file.content.resize(size);
    set_size(file, size);
  }

  void notice_changes() {
    if (!has_power_) return;
    std::vector<name_journal::entry> changes;
    std::vector<inode::pointer> unlinked;
    for (const std::string& path : touched_) notice(path, changes, unlinked);
    // Only now, so that a file which was renamed is not forgotten in between.
    for (const inode::pointer& each : unlinked) drop_link(*each);
    if (changes.empty()) return;
    journal_.add(std::move(changes));
    spend_step();
  }

  void notice(std::string_view path, std::vector<name_journal::entry>& changes,
              std::vector<inode::pointer>& unlinked) {
    std::string real = folder_;
    for (inode::pointer folder = root_; folder && S_ISDIR(folder->mode);) {
      const std::string name(take_name(path));
      if (name.empty()) return;
      if (name == ".") continue;
      struct stat status{};
      const bool exists = ::lstat(real.append("/").append(name).c_str(), &status) == 0;
      // A folder that may not be searched has not changed either.
      if (!exists && errno == EACCES) return;
      const inode::pointer found = exists ? inode_at(real, status) : nullptr;
      const auto known = folder->entries.find(name);
      const inode::pointer before = known != folder->entries.end() ? known->second : nullptr;
      if (found != before) {
        if (before) unlinked.push_back(folder->entries.extract(known).mapped());
        if (found) ++(folder->entries[name] = found)->links;
        found ? time_.note(host_, "names file ", found->number, " ", host_path(real))
              : time_.note(host_, "removes the name ", host_path(real));
        folder->modified = time_.wall_time();
        changes.push_back({folder, name, found});
      }
      folder = found;
    }
  }

  inode::pointer inode_at(const std::string& real, const struct stat& status) {
    inode::pointer& file = by_real_number_[status.st_ino];
    const bool is_new = !file;
    if (is_new) file = std::make_shared<inode>();
    copy_status(status, *file);
    if (is_new) {
      file->number = ++numbers_;
      file->real_number = status.st_ino;
      file->modified = time_.wall_time();
      if (S_ISLNK(status.st_mode)) file->target = std::filesystem::read_symlink(real);
    }
    const bool is_resized =
        S_ISREG(status.st_mode) && std::cmp_not_equal(status.st_size, file->size);
    if (is_resized) resize(*file, static_cast<std::uint64_t>(status.st_size));
    if (is_new || is_resized)
      ::utimensat(AT_FDCWD, real.c_str(), times_of(*file).data(), AT_SYMLINK_NOFOLLOW);
    return file;
  }

  void drop_link(inode& file) {
    if (--file.links > 0) return;
    used_ -= file.size;
    for (const auto& [name, inner] : std::exchange(file.entries, {})) drop_link(*inner);
    by_real_number_.erase(file.real_number);
  }

  void spend_step() {
    if (steps_left_ && (*steps_left_)-- == 0) lose_power();
  }

  void lose_power() {
    if (!std::exchange(has_power_, false)) return;
    journal_.crash(time_.luck);
    std::map<const inode*, inode::pointer> copies;
    survivor_ = std::move(*survive(root_, copies));
  }

  // A copy of what is durable.
  inode::pointer survive(const inode::pointer& file,
                         std::map<const inode*, inode::pointer>& copies) {
    inode::pointer& copy = copies[file.get()];
    if (copy) return S_ISDIR(file->mode) ? nullptr : copy;
    copy = std::make_shared<inode>();
    copy->number = file->number;
    copy->mode = file->mode;
    copy->modified = file->modified;
    copy->target = file->target;
    copy->content = std::move(file->content);
    copy->content.crash(time_.luck);
    copy->size = copy->content.synced().size();
    for (const auto& [name, inner] : file->durable_entries)
      if (inode::pointer kept = survive(inner, copies)) copy->entries[name] = std::move(kept);
    copy->durable_entries = copy->entries;
    return copy;
  }

  void mount() {
    folder_ = scratch_.make_subfolder();
    real_paths made;
    if (root_->number == 0) format();
    write_out(root_, folder_, made);
  }

  void format() {
    auto temporary = std::make_shared<inode>();
    root_->number = ++numbers_;
    temporary->number = ++numbers_;
    root_->mode = temporary->mode = S_IFDIR | S_IRWXU;
    root_->entries["tmp"] = root_->durable_entries["tmp"] = temporary;
  }

  void write_out(const inode::pointer& file, const std::string& real, real_paths& made) {
    ++file->links;
    if (const auto [first, is_new] = made.try_emplace(file.get(), real); !is_new)
      return std::filesystem::create_hard_link(first->second, real);
    if (S_ISLNK(file->mode)) {
      std::filesystem::create_symlink(file->target, real);
    } else if (S_ISDIR(file->mode)) {
      ::mkdir(real.c_str(), S_IRWXU);
      for (const auto& [name, inner] : file->entries) write_out(inner, real + '/' + name, made);
    } else {
      const unique_fd written = create(real, S_IRUSR | S_IWUSR);
      write_all_blocking(written.get(), file->content.synced());
      ::futimens(written.get(), times_of(*file).data());
      used_ += file->size;
    }
    if (!S_ISLNK(file->mode)) ::chmod(real.c_str(), file->mode & ALLPERMS);
    struct stat status{};
    check(::lstat(real.c_str(), &status), "restore " + real);
    device_ = status.st_dev;
    by_real_number_[file->real_number = status.st_ino] = file;
  }

  timeline& time_;
  scratch_folder& scratch_;
  std::string host_;
  const sim::disk_options& options_;
  /// Empty until the disk is first used.
  std::string folder_;
  dev_t device_ = 0;
  inode::pointer root_ = std::make_shared<inode>();
  std::unordered_map<ino_t, inode::pointer> by_real_number_;
  name_journal journal_;
  /// The paths of the call under way.
  std::vector<std::string> touched_;
  std::uint64_t numbers_ = 0;
  std::uint64_t used_ = 0;
  bool has_power_ = true;
  std::optional<unsigned> steps_left_;
  /// The root of what is left, once the power has gone.
  inode survivor_;
};

}  // namespace rondo::detail
