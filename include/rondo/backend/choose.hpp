#pragma once

#include <strings.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <rondo/backend/driver.hpp>
#include <rondo/backend/epoll.hpp>
#include <rondo/backend/uring.hpp>
#include <string>

namespace rondo {

enum class backend : std::uint8_t { automatic, io_uring, epoll };

constexpr const char* to_string(backend kind) noexcept {
  if (kind == backend::automatic) return "automatic";
  return kind == backend::io_uring ? "io_uring" : "epoll";
}

namespace detail {

struct chosen_backend {
  std::unique_ptr<driver> instance;
  backend kind;
  std::string reason;
};

inline backend backend_from_environment() {
  const char* const setting = std::getenv("RONDO_BACKEND");
  if (setting == nullptr || *setting == '\0') return backend::automatic;
  for (const backend kind : {backend::automatic, backend::io_uring, backend::epoll})
    if (::strcasecmp(setting, to_string(kind)) == 0) return kind;
  throw_errno(EINVAL, std::string("RONDO_BACKEND is \"") + setting +
                          "\", not one of automatic, io_uring, epoll");
}

inline chosen_backend choose_backend(backend wanted, const std::shared_ptr<mailbox>& mail,
                                     unsigned ring_entries) {
  std::string reason = "set in loop_options";
  if (wanted == backend::automatic) {
    wanted = backend_from_environment();
    reason = wanted == backend::automatic ? "the default" : "set by RONDO_BACKEND";
  }
  if (wanted != backend::epoll) {
    try {
      return {std::make_unique<uring_driver>(mail, ring_entries), backend::io_uring, reason};
    } catch (const error& refusal) {
      if (wanted == backend::io_uring) throw;
      reason = refusal.what();
    }
  }
  return {std::make_unique<epoll_driver>(mail), backend::epoll, reason};
}

}  // namespace detail
}  // namespace rondo
