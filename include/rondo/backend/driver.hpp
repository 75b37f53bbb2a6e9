#pragma once

#include <linux/time_types.h>

#include <cstddef>
#include <rondo/backend/file_request.hpp>
#include <rondo/backend/request.hpp>
#include <rondo/backend/socket_request.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/base/intrusive_list.hpp>

namespace rondo::detail {

/// What a loop needs of the kernel. A request that was started and did not finish at once comes
/// back exactly once, from `wait` or through the loop's mailbox. Nothing here runs user code.
class driver {
 public:
  driver() noexcept = default;
  driver(driver&&) = delete;
  virtual ~driver() = default;

  /// True if the request finished at once.
  virtual bool start(socket_request& call) noexcept = 0;
  virtual void start(file_request& call) = 0;

  /// Asks for the request back. One that could finish by now does so, because the loop may have
  /// been stalled while its data arrived in time.
  virtual void cancel(request& call) noexcept = 0;

  /// Cancels the source's requests and lets go of its descriptor, which may then be closed.
  virtual void forget(source& target) noexcept = 0;

  /// Gives the finished requests, waiting up to `timeout` for the first or for the mailbox's
  /// eventfd. `duration::max()` is no limit. It may return early.
  virtual intrusive_list<request> wait(duration timeout) noexcept = 0;

  /// `wait` has something to do that no event will announce.
  [[nodiscard]] virtual bool has_work() const noexcept = 0;

  /// A descriptor that is readable when an event awaits `wait`.
  [[nodiscard]] virtual int descriptor() = 0;

 protected:
  /// The most bytes of files that one turn copies on the loop's thread.
  static constexpr std::size_t in_place_limit = std::size_t{2} << 20;

  std::size_t in_place_room_ = in_place_limit;
};

inline __kernel_timespec to_timespec(duration length) noexcept {
  constexpr std::int64_t per_second = 1'000'000'000;
  return {.tv_sec = length.count() / per_second, .tv_nsec = length.count() % per_second};
}

}  // namespace rondo::detail
