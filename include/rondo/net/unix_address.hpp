#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <rondo/base/error.hpp>
#include <string>
#include <string_view>

namespace rondo {

/// The name of a Unix socket: a path, an abstract name, or none.
class unix_address {
 public:
  /// The longest name, in bytes.
  static constexpr std::size_t max_length = sizeof(sockaddr_un::sun_path) - 1;

  /// The address of a socket that is not bound.
  unix_address() noexcept = default;

  template <std::convertible_to<std::filesystem::path> Path>
  unix_address(const Path& path) {
    const std::string text = std::filesystem::path(path).native();
    if (text.empty() || text.find('\0') != std::string::npos)
      detail::throw_errno(EINVAL, "a socket's path is empty or has a NUL");
    assign(text, 0);
  }

  unix_address(const sockaddr* native, socklen_t size) noexcept {
    if (size <= header_size) return;
    length_ = std::min<std::size_t>(size, sizeof native_) - header_size;
    std::memcpy(&native_, native, header_size + length_);
    if (!is_abstract()) length_ = ::strnlen(native_.sun_path, length_);
  }

  /// A name outside the file system. It has no permissions, and vanishes with its socket.
  [[nodiscard]] static unix_address abstract(std::string_view name) {
    unix_address address;
    address.assign(name, 1);
    return address;
  }

  [[nodiscard]] bool is_unnamed() const noexcept { return length_ == 0; }
  [[nodiscard]] bool is_abstract() const noexcept { return length_ > 0 && bytes().front() == '\0'; }

  /// The path or the abstract name.
  [[nodiscard]] std::string name() const { return std::string(bytes().substr(is_abstract())); }

  /// `/run/app.sock`, `@name` or `an unnamed socket`
  [[nodiscard]] std::string to_string() const {
    std::string text(is_unnamed() ? "an unnamed socket" : bytes());
    std::ranges::replace(text, '\0', '@');
    return text;
  }

  [[nodiscard]] const sockaddr* data() const noexcept {
    return reinterpret_cast<const sockaddr*>(&native_);
  }
  [[nodiscard]] socklen_t size() const noexcept {
    return static_cast<socklen_t>(header_size + length_);
  }

  bool operator==(const unix_address& other) const noexcept { return bytes() == other.bytes(); }

 private:
  static constexpr std::size_t header_size = offsetof(sockaddr_un, sun_path);

  [[nodiscard]] std::string_view bytes() const noexcept { return {native_.sun_path, length_}; }

  void assign(std::string_view text, std::size_t start) {
    if (text.size() > max_length)
      detail::throw_errno(ENAMETOOLONG, "the socket name " + std::string(text) + " has over " +
                                            std::to_string(max_length) + " bytes");
    length_ = start + text.copy(&native_.sun_path[start], text.size());
  }

  sockaddr_un native_{.sun_family = AF_UNIX, .sun_path = {}};
  std::size_t length_ = 0;
};

}  // namespace rondo
