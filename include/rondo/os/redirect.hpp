#pragma once

#include <cstdint>

namespace rondo {

/// Where one of a child's standard streams leads.
class redirect {
 public:
  /// Where this process's own does.
  static constexpr redirect inherit() noexcept { return redirect(way::inherit); }
  /// `/dev/null`
  static constexpr redirect null() noexcept { return redirect(way::null); }
  /// A new pipe, whose other end is a member of the `child_process`.
  static constexpr redirect pipe() noexcept { return redirect(way::pipe); }
  /// For stderr: wherever the child's stdout leads, like `2>&1`.
  static constexpr redirect output() noexcept { return redirect(way::output); }
  /// What `fd` refers to. It stays the caller's, and must be open when the command is awaited.
  static constexpr redirect descriptor(int fd) noexcept { return redirect(way::descriptor, fd); }

  bool operator==(const redirect&) const = default;

 private:
  friend class command;

  enum class way : std::uint8_t { inherit, null, pipe, output, descriptor };

  explicit constexpr redirect(way chosen, int fd = -1) noexcept : way_(chosen), fd_(fd) {}

  way way_;
  int fd_;
};

}  // namespace rondo
