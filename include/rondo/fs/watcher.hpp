#pragma once

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <map>
#include <new>
#include <optional>
#include <rondo/core/as_result.hpp>
#include <rondo/core/job.hpp>
#include <rondo/core/task.hpp>
#include <rondo/fs/file_job.hpp>
#include <rondo/fs/path.hpp>
#include <rondo/fs/status.hpp>
#include <rondo/io/io_handle.hpp>
#include <rondo/sync/shield.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rondo {
namespace fs {

enum class change : std::uint8_t {
  created,
  modified,
  /// Its permissions, times, owner or count of links.
  attributes,
  removed,
  moved_from,
  moved_to,
  /// The kernel's queue was full and changes were dropped: look at the files again.
  overflow,
};

struct watch_event {
  change what = change::overflow;
  /// The path that was added, followed by a name if it is an entry that changed. Empty for
  /// `overflow`.
  fs::path path;
  /// The same in the `moved_from` and the `moved_to` of one rename.
  std::uint32_t cookie = 0;
};

}  // namespace fs

namespace detail {

inline task<> close_on_worker(unique_fd descriptor) {
  file_job<> closing("close a watcher", [&descriptor](const job_step&) { descriptor.reset(); });
  static_cast<void>(co_await shield(as_result(std::move(closing))));
}

class watch_state final : public io_state {
 public:
  watch_state()
      : io_state(own_new_fd(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                            "make a watcher, within fs.inotify.max_user_instances"),
                 descriptor_kind::nonblocking) {}

  [[nodiscard]] std::string name() const override {
    return watched_.size() == 1 ? watched_.begin()->second.front().native() : "files";
  }

  // The kernel takes some 10 ms to retire the watches, and `close` waits for that.
  void close() noexcept {
    unique_fd descriptor = release();
    if (!descriptor || owner() == nullptr || owner()->forked()) return;
    try {
      spawn_background(close_on_worker, std::move(descriptor));
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is closed here instead.
    }
  }

  static task<> add(ref_ptr<watch_state> self, fs::path name) {
    constexpr std::uint32_t wanted = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE |
                                     IN_DELETE_SELF | IN_MOVE_SELF | IN_EXCL_UNLINK;
    const std::string what = "watch " + name.native();
    // The watch is added on this thread, so that no event can come before its path is known.
    // Looking the path up first means that this does not wait for the disk.
    const result<fs::file_status> found = co_await as_result(fs::stat(name));
    if (!found) throw error(found.error(), what);
    if (!self->is_open()) throw error(errc::closed, what);
    const int id = ::inotify_add_watch(self->fd.get(), name.c_str(), wanted);
    if (id < 0 && errno == ENOSPC) throw_errno(ENOSPC, what + ", past fs.inotify.max_user_watches");
    const auto [watch, is_new] = self->watched_.try_emplace(check(id, what), std::vector{name});
    if (!is_new && std::ranges::count(watch->second, name) == 0) watch->second.push_back(name);
  }

  bool remove(const fs::path& name) {
    std::erase_if(ready_, [&name](const auto& each) { return each.first == name; });
    std::size_t removed = 0;
    for (auto watch = watched_.begin(); watch != watched_.end();) {
      removed += std::erase(watch->second, name);
      if (watch->second.empty()) ::inotify_rm_watch(fd.get(), watch->first);
      watch = watch->second.empty() ? watched_.erase(watch) : std::next(watch);
    }
    return removed > 0;
  }

  /// Gives 0, or a negated `errno`.
  int take(fs::watch_event& event) {
    while (ready_.empty()) {
      if (unread_.empty()) {
        const int count = result_of(::read(fd.get(), bytes_.data(), bytes_.size()));
        if (count < 0) return count;
        unread_ = {bytes_.data(), static_cast<std::size_t>(count)};
      }
      inotify_event raw{};
      std::memcpy(&raw, unread_.data(), sizeof raw);
      ready_ = translate(raw, raw.len > 0 ? &unread_[sizeof raw] : nullptr);
      unread_.remove_prefix(sizeof raw + raw.len);
    }
    event = std::move(ready_.front().second);
    ready_.erase(ready_.begin());
    return 0;
  }

 private:
  static fs::change to_change(std::uint32_t mask) noexcept {
    if ((mask & IN_CREATE) != 0) return fs::change::created;
    if ((mask & IN_MODIFY) != 0) return fs::change::modified;
    if ((mask & IN_ATTRIB) != 0) return fs::change::attributes;
    if ((mask & IN_MOVED_TO) != 0) return fs::change::moved_to;
    if ((mask & (IN_MOVED_FROM | IN_MOVE_SELF)) != 0) return fs::change::moved_from;
    return fs::change::removed;
  }

  /// Events, each after the path that was added.
  using event_list = std::vector<std::pair<fs::path, fs::watch_event>>;

  event_list translate(const inotify_event& raw, const char* entry) {
    if ((raw.mask & IN_Q_OVERFLOW) != 0) return event_list(1);
    if ((raw.mask & IN_IGNORED) != 0) watched_.erase(raw.wd);
    event_list events;
    if (const auto watch = watched_.find(raw.wd); watch != watched_.end())
      for (const fs::path& name : watch->second)
        events.emplace_back(
            name, fs::watch_event{to_change(raw.mask), entry != nullptr ? name / entry : name,
                                  raw.cookie});
    return events;
  }

  /// The kernel has one watch for a file, however many names lead to it.
  std::map<int, std::vector<fs::path>> watched_;
  event_list ready_;
  std::array<char, 4096> bytes_{};
  std::string_view unread_;
};

class [[nodiscard]] watch_wait final : public io_operation {
 public:
  explicit watch_wait(watch_state& watches) noexcept
      : io_operation(watches, direction::in, opcode::attempt) {}

  fs::watch_event value() noexcept { return std::move(event_); }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "watch"; }

  int attempt() noexcept override {
    try {
      return static_cast<watch_state&>(handle()).take(event_);
    } catch (const std::bad_alloc&) {
      return -ENOMEM;
    }
  }

  fs::watch_event event_;
};

}  // namespace detail

namespace fs {

/// Reports changes to files, and to folders and their entries, through one inotify instance.
/// Changes are kept between awaits.
class watcher : public detail::io_handle<watcher, detail::watch_state> {
 public:
  watcher() : io_handle(detail::make_ref<detail::watch_state>()) {
    detail::require_real("a file watcher");
  }

  /// Watches what `name` leads to now, until that is removed. Folders within are not entered.
  task<> add(path name) {
    return detail::watch_state::add(detail::ref_ptr(&state()), std::move(name));
  }

  /// Stops watching a path as it was added, and drops its unread changes. False if there is none.
  bool remove(const path& name) { return state().remove(name); }

  /// Gives the next `watch_event`. Cancelling loses none.
  detail::watch_wait next() { return detail::watch_wait(state()); }
};

}  // namespace fs
}  // namespace rondo
