#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <rondo/base/bytes.hpp>
#include <rondo/base/unique_fd.hpp>
#include <rondo/fs/links.hpp>
#include <rondo/fs/operations.hpp>
#include <rondo/fs/temporary.hpp>
#include <string>
#include <tuple>

namespace rondo {
namespace detail {

/// A file that is written beside its target, and then takes its place or vanishes. It blocks.
class staged_file {
 public:
  /// `mode`, less the umask, is for a target that is new. An old one passes on its own, and its
  /// owner where that is allowed.
  staged_file(const job_step& step, const fs::path& target, unsigned mode)
      : step_(step), target_(follow_links(step, target)) {
    replaces_ = ::stat(target_.c_str(), &old_) == 0;
    if (replaces_ && S_ISDIR(old_.st_mode)) step.fail(EISDIR);
    if (replaces_ && !S_ISREG(old_.st_mode))
      throw_errno(EINVAL, step.what + ", which is not a regular file");
    if (is_descriptor_link(target_))
      throw_errno(EINVAL, step.what + ", which stands for an open descriptor");
    // Renaming needs no right to the file, but a write-protected one should stay as it is.
    if (replaces_) step.check(::faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS));
    std::tie(file_, name_) =
        create_unique_file(step, folder() / ".rondo-", replaces_ ? S_IRUSR | S_IWUSR : mode);
  }
  staged_file(staged_file&&) = delete;
  ~staged_file() {
    if (!name_.empty()) ::unlink(name_.c_str());
  }

  [[nodiscard]] int fd() const noexcept { return file_.get(); }
  [[nodiscard]] fs::path folder() const { return target_.parent_path() / "."; }

  void write_at(const_bytes bytes, off_t offset) const {
    constexpr std::size_t most = std::size_t{8} << 20;
    while (!bytes.empty()) {
      step_.stop_if_cancelled();
      const ssize_t count =
          step_.check(sys::pwrite(fd(), bytes.data(), std::min(bytes.size(), most), offset));
      bytes.remove_prefix(static_cast<std::size_t>(count));
      offset += count;
    }
  }

  void inherit_permissions() const {
    if (!replaces_) return;
    const bool same_owner = ::fchown(fd(), old_.st_uid, old_.st_gid) == 0;
    if (!same_owner) std::ignore = ::fchown(fd(), static_cast<uid_t>(-1), old_.st_gid);
    step_.check(::fchmod(fd(), old_.st_mode & (same_owner ? ALLPERMS : ACCESSPERMS)));
  }

  /// `flags` are those of `renameat2`.
  void commit(unsigned flags = 0) {
    step_.check(::close(file_.release()));
    step_.stop_if_cancelled();
    const int result = ::renameat2(AT_FDCWD, name_.c_str(), AT_FDCWD, target_.c_str(), flags);
    if (result < 0 && errno == EINVAL && flags == RENAME_NOREPLACE) {
      // Some file systems, such as NFS, lack the flag. A link replaces nothing either.
      step_.check(::link(name_.c_str(), target_.c_str()));
      return;
    }
    if (result < 0 && errno == EBUSY) throw_errno(EBUSY, step_.what + ", which is a mount point");
    step_.check(result);
    name_.clear();
  }

 private:
  const job_step& step_;
  fs::path target_;
  struct stat old_{};
  bool replaces_ = false;
  unique_fd file_;
  std::string name_;
};

}  // namespace detail

namespace fs {

/// Gives a file new contents in one step, and returns once they are on the disk. A reader, a
/// failure, a cancellation or a crash finds the whole old file or the whole new one. Links are
/// followed and permissions kept. `bytes` must outlive the await.
inline detail::file_job<> replace_file(const path& name, const_bytes bytes) {
  return detail::path_job("replace", name, [bytes](const detail::job_step& step, const char* text) {
    detail::staged_file staged(step, text, DEFFILEMODE);
    const unique_fd folder(step.check(::open(staged.folder().c_str(), O_RDONLY | O_CLOEXEC)));
    staged.write_at(bytes, 0);
    staged.inherit_permissions();
    step.check(detail::sys::fsync(staged.fd()));
    staged.commit();
    // Some file systems cannot sync a folder.
    if (detail::sys::fsync(folder.get()) < 0 && errno != EINVAL) step.fail(errno);
  });
}

}  // namespace fs
}  // namespace rondo
