#pragma once

#include <cerrno>
#include <concepts>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>

namespace rondo {

/// Failures that rondo finds itself. Each also compares equal to the nearest `std::errc`.
enum class errc : std::uint8_t {
  timed_out = 1,   ///< One of rondo's timeouts, not the kernel's.
  closed,          ///< The handle or channel was closed.
  torn_write,      ///< An earlier write on the stream stopped part-way.
  limit_exceeded,  ///< More input than the caller allowed.
  unexpected_end,  ///< The input ended in the middle of what was asked for.
  never_finishes,  ///< The loop ended while a task that it must not drop was waiting.
  lagged,          ///< A broadcast reader fell behind and missed messages.
  abandoned,       ///< Whoever should have given the result went away.
};

/// What operations throw. The text names the operation, its subject and the cause.
class [[gnu::visibility("default")]] error : public std::system_error {
 public:
  using std::system_error::system_error;
};

/// A mistake in the calling program, such as awaiting a task twice.
class [[gnu::visibility("default")]] usage_error : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

/// Unwinds a cancelled task. It is no `std::exception`, so retry loops do not swallow it.
struct [[gnu::visibility("default")]] cancelled {};

namespace detail {

class errc_category final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "rondo"; }
  [[nodiscard]] std::string message(int value) const override { return explain(value).text; }
  [[nodiscard]] std::error_condition default_error_condition(int value) const noexcept override {
    return explain(value).nearest;
  }

 private:
  struct meaning {
    const char* text;
    std::errc nearest;
  };

  static meaning explain(int value) noexcept {
    switch (static_cast<errc>(value)) {
      case errc::timed_out: return {"Timed out", std::errc::timed_out};
      case errc::closed: return {"Closed", std::errc::bad_file_descriptor};
      case errc::torn_write: return {"An earlier write stopped part-way", std::errc::broken_pipe};
      case errc::limit_exceeded: return {"Limit exceeded", std::errc::message_size};
      case errc::unexpected_end: return {"Unexpected end of input", std::errc::no_message};
      case errc::never_finishes:
        return {"Nothing keeps the loop alive", std::errc::resource_deadlock_would_occur};
      case errc::lagged: return {"Fell behind and missed messages", std::errc::no_buffer_space};
      case errc::abandoned: return {"Dropped without a result", std::errc::owner_dead};
    }
    return {"Unknown error", std::errc::invalid_argument};
  }
};

// Codes compare by the category's address, so every shared object must see the same one.
[[gnu::visibility("default")]] inline const errc_category errc_category_instance;

[[noreturn, gnu::cold]] inline void throw_errno(int number, std::string_view what) {
  throw error(number, std::system_category(), std::string(what));
}

/// Passes on a system call's result, or throws for `errno` if it is negative.
template <std::signed_integral T>
T check(T result, std::string_view what) {
  if (result < 0) throw_errno(errno, what);
  return result;
}

/// Options are built inside `co_await` expressions, where g++ 12 bit-copies aggregates.
template <class T>
concept option_struct = std::is_trivially_copyable_v<T>;

}  // namespace detail

inline std::error_code make_error_code(errc value) noexcept {
  return {static_cast<int>(value), detail::errc_category_instance};
}

}  // namespace rondo

template <>
struct std::is_error_code_enum<rondo::errc> : std::true_type {};
