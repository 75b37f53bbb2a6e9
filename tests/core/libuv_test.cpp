#include <uv.h>

#include <rondo/net.hpp>
#include <rondo/pool.hpp>
#include <rondo/sync.hpp>

#include "support/sockets.hpp"
#include "support/test.hpp"

namespace {

/// Runs a rondo loop inside a libuv loop, for as long as the former is alive.
class guest_loop {
 public:
  guest_loop(uv_loop_t& host, rondo::loop& guest) : guest_(guest) {
    ::uv_poll_init(&host, &readable_, guest.descriptor());
    ::uv_timer_init(&host, &timeout_);
    ::uv_prepare_init(&host, &before_poll_);
    readable_.data = timeout_.data = before_poll_.data = this;
    ::uv_poll_start(&readable_, UV_READABLE, [](uv_poll_t* self, int, int) { of(self).step(); });
    ::uv_prepare_start(&before_poll_, [](uv_prepare_t* self) { of(self).set_timeout(); });
  }

  int steps = 0;

 private:
  static guest_loop& of(auto* handle) { return *static_cast<guest_loop*>(handle->data); }

  void set_timeout() {
    ::uv_timer_stop(&timeout_);
    const int wait = guest_.timeout();
    if (wait < 0) return;
    ::uv_timer_start(
        &timeout_, [](uv_timer_t* self) { of(self).step(); }, static_cast<std::uint64_t>(wait), 0);
  }

  void step() {
    ++steps;
    if (guest_.run_nowait()) return;
    ::uv_close(reinterpret_cast<uv_handle_t*>(&readable_), nullptr);
    ::uv_close(reinterpret_cast<uv_handle_t*>(&timeout_), nullptr);
    ::uv_close(reinterpret_cast<uv_handle_t*>(&before_poll_), nullptr);
  }

  rondo::loop& guest_;
  uv_poll_t readable_{};
  uv_timer_t timeout_{};
  uv_prepare_t before_poll_{};
};

}  // namespace

TEST_CASE("a libuv loop drives rondo's timers, sockets and pool, without spinning") {
  uv_loop_t host;
  ::uv_loop_init(&host);
  rondo::loop guest;
  test::trace order;
  uv_timer_t sender;
  int socket = -1;
  ::uv_timer_init(&host, &sender);
  sender.data = &socket;

  rondo::spawn([&]() -> task<> {
    co_await rondo::sleep(50ms);
    order.emplace_back("timer");
    co_await rondo::blocking([] { ::usleep(50'000); });
    order.emplace_back("pool");
    auto pair = co_await test::connect_pair();
    socket = pair.client.native_handle();
    const auto send = [](uv_timer_t* self) {
      CHECK(::send(*static_cast<int*>(self->data), "from libuv", 10, 0) == 10);
      ::uv_close(reinterpret_cast<uv_handle_t*>(self), nullptr);
    };
    ::uv_timer_start(&sender, send, 50, 0);
    const rondo::buffer received = co_await pair.server.receive();
    order.emplace_back(received.view());
  });

  const guest_loop bridge(host, guest);
  ::uv_run(&host, UV_RUN_DEFAULT);
  CHECK(::uv_loop_close(&host) == 0);
  CHECK(order == test::trace{"timer", "pool", "from libuv"});
  CHECK(bridge.steps < 30);
}
