// Built twice, with hidden visibility, as libraries that share their host's loop.

#include "plugin.hpp"

#include <chrono>
#include <rondo/time.hpp>

rondo::task<plugin_report> plugins::PLUGIN() {
  using namespace std::chrono_literals;
  co_await rondo::sleep(1ms);
  const auto timed = co_await rondo::as_result(rondo::with_timeout(1ms, rondo::sleep(1h)));
  co_return plugin_report{&rondo::loop::current(), timed.error()};
}
