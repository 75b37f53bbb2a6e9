#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/net/dns.hpp>
#include <rondo/net/socket_address.hpp>
#include <rondo/sync/event.hpp>
#include <rondo/sync/with_group.hpp>
#include <rondo/time/timeout.hpp>
#include <system_error>
#include <utility>
#include <vector>

// Connecting to a host that has several addresses, as RFC 8305 describes.

namespace rondo::detail {

inline constexpr std::chrono::milliseconds connection_attempt_delay{250};

/// Alternates the families, starting with that of the best address.
inline std::vector<socket_address> interleave_families(std::vector<socket_address> addresses) {
  for (auto next = addresses.begin() + 1; next < addresses.end(); ++next) {
    const int previous = (next - 1)->family();
    const auto other = std::find_if(next, addresses.end(), [previous](const socket_address& each) {
      return each.family() != previous;
    });
    if (other == addresses.end()) break;
    std::rotate(next, other, other + 1);
  }
  return addresses;
}

template <class Stream, class Options>
class connection_race {
 public:
  static task<Stream> run(endpoint to, Options options) {
    connection_race race(interleave_families(co_await resolve(to.host, to.port)), options);
    try {
      co_await with_group([&race](group& attempts) { return race.start_in_turn(attempts); });
    } catch (const cancelled&) {
      if (!race.winner_) throw;
    }
    if (!race.winner_) throw error(race.failure_, "connect " + to.to_string());
    co_return std::move(*race.winner_);
  }

 private:
  connection_race(std::vector<socket_address> addresses, Options options)
      : addresses_(std::move(addresses)), options_(options) {}

  task<> start_in_turn(group& attempts) {
    for (std::size_t index = 0; index < addresses_.size() && !winner_; ++index) {
      attempt_ended_.reset();
      attempts.spawn([this, &attempts, index] { return attempt(addresses_[index], attempts); });
      [[maybe_unused]] const auto waited =
          co_await as_result(with_timeout(connection_attempt_delay, attempt_ended_));
    }
  }

  task<> attempt(socket_address address, group& attempts) {
    result<Stream> outcome = co_await as_result(Stream::connect(address, options_));
    if (!outcome) {
      if (!failure_ || is_local_failure(failure_)) failure_ = outcome.error();
    } else if (!winner_) {
      winner_.emplace(std::move(*outcome));
      attempts.cancel();
    }
    attempt_ended_.set();
  }

  // That this machine lacks one family should not hide what the host said over the other.
  static bool is_local_failure(std::error_code code) noexcept {
    return code == std::errc::address_family_not_supported ||
           code == std::errc::address_not_available || code == std::errc::network_unreachable;
  }

  std::vector<socket_address> addresses_;
  Options options_;
  event attempt_ended_;
  std::optional<Stream> winner_;
  std::error_code failure_;
};

}  // namespace rondo::detail
