#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <rondo/core/owned_state.hpp>
#include <rondo/core/task.hpp>
#include <rondo/fs/file_job.hpp>
#include <rondo/fs/path.hpp>
#include <rondo/fs/status.hpp>
#include <rondo/sync/mutex.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo {
namespace fs {

struct directory_entry {
  /// The folder's path as it was given, then the entry's name.
  fs::path path;
  /// Of the entry itself: links are not followed.
  file_type type = file_type::none;
};

}  // namespace fs

namespace detail {

/// A folder that is read in batches. Whoever holds `turn_` may have a worker fill `batch_`.
class directory_state final : public ref_counted, public loop_bound {
 public:
  explicit directory_state(fs::path name) : name_(std::move(name)) {}

  void close() noexcept {
    closed_ = true;
    if (!reading_) folder_.reset();
  }

  static task<std::optional<fs::directory_entry>> next(ref_ptr<directory_state> self) {
    const permit held = co_await self->turn_.lock();
    if (self->batch_.empty() && !self->ended_ && !self->closed_) {
      const reading_scope reading(*self);
      co_await self->read_batch().with_ref(self->keeps_alive);
    }
    if (self->closed_) throw error(errc::closed, self->describe());
    std::optional<fs::directory_entry> entry;
    if (self->batch_.empty()) co_return entry;
    entry = std::move(self->batch_.front());
    self->batch_.pop_front();
    co_return entry;
  }

  bool keeps_alive = true;

 private:
  struct reading_scope {
    explicit reading_scope(directory_state& read) noexcept : state(read) { state.reading_ = true; }
    reading_scope(reading_scope&&) = delete;
    ~reading_scope() {
      state.reading_ = false;
      if (state.closed_ || state.ended_) state.folder_.reset();
    }

    directory_state& state;
  };

  struct closer {
    void operator()(DIR* folder) const noexcept { ::closedir(folder); }
  };

  [[nodiscard]] std::string describe() const { return "read the folder " + name_.native(); }

  file_job<> read_batch() {
    return {describe(), [this](const job_step& step) {
              constexpr std::size_t batch_size = 256;
              if (!folder_) folder_.reset(::opendir(system_path(name_.native()).c_str()));
              if (!folder_) step.fail(errno);
              while (!ended_ && batch_.size() < batch_size) read_entry(step);
              if (thread_simulator != nullptr) read_rest_in_order(step);
            }};
  }

  // A real folder's order differs from one machine to the next.
  void read_rest_in_order(const job_step& step) {
    while (!ended_) read_entry(step);
    std::ranges::sort(batch_, {}, &fs::directory_entry::path);
  }

  void read_entry(const job_step& step) {
    errno = 0;
    const dirent* const entry = ::readdir(folder_.get());
    if (entry == nullptr && errno != 0) step.fail(errno);
    ended_ = entry == nullptr;
    if (ended_) return;
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") return;
    struct stat status{};
    status.st_mode = DTTOIF(mode_t{entry->d_type});
    // Some file systems keep no types in their folders.
    if (entry->d_type == DT_UNKNOWN)
      ::fstatat(::dirfd(folder_.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW);
    batch_.push_back({name_ / name, to_file_type(status.st_mode)});
  }

  fs::path name_;
  rondo::mutex turn_;
  std::unique_ptr<DIR, closer> folder_;
  std::deque<fs::directory_entry> batch_;
  bool ended_ = false;
  bool reading_ = false;
  bool closed_ = false;
};

}  // namespace detail

namespace fs {

/// The entries of a folder, without `.` and `..`, in the file system's order and in constant
/// memory. The first `next` opens it.
class directory : public detail::ref_control<directory> {
 public:
  explicit directory(path name)
      : state_(detail::make_owned<detail::directory_state>(std::move(name))) {}

  /// Gives the next entry, or nothing at the end. Cancelling loses none.
  task<std::optional<directory_entry>> next() {
    return detail::directory_state::next(detail::ref_ptr(&*state_));
  }

  /// Like destroying it, this ends its waiters with `errc::closed`.
  void close() { state_->close(); }

  /// Whether waiting on it keeps the loop alive.
  [[nodiscard]] bool has_ref() const { return state_.unclaimed().keeps_alive; }

 private:
  friend ref_control;

  void set_ref(bool ref) { state_->keeps_alive = ref; }

  detail::owned_state<detail::directory_state> state_;
};

}  // namespace fs
}  // namespace rondo
