#include <cmath>
#include <deque>
#include <memory>
#include <rondo/base/fifo.hpp>
#include <rondo/base/small_function.hpp>

#include "support/child.hpp"
#include "support/data.hpp"
#include "support/test.hpp"

TEST_CASE("a delay is at least a millisecond, rounds up and saturates") {
  using rondo::delay;
  using real_seconds = std::chrono::duration<double>;
  CHECK(delay(0s).length() == 1ms);
  CHECK(delay(-5h).length() == 1ms);
  CHECK(delay(std::chrono::hours::min()).length() == 1ms);
  CHECK(delay(real_seconds(NAN)).length() == 1ms);
  CHECK(delay(1500us).length() == 1500us);
  CHECK(delay(std::chrono::duration<long, std::pico>(2'000'000'001)).length() == 2'000'001ns);
  CHECK(delay(std::chrono::duration<long, std::ratio<1, 3>>(1)).length() == 333'333'334ns);
  CHECK((delay(std::chrono::hours::max()) == rondo::forever));
  CHECK((delay(real_seconds(INFINITY)) == rondo::forever));
  CHECK((delay(std::chrono::duration<std::uint64_t>::max()) == rondo::forever));
  CHECK(rondo::forever.after(rondo::clock::now()) == rondo::time_point::max());
}

TEST_CASE("rondo's codes equal the standard ones, yet can be told from the kernel's") {
  const std::error_code ours = errc::timed_out;
  const std::error_code kernels(ETIMEDOUT, std::system_category());
  CHECK(ours == std::errc::timed_out);
  CHECK(kernels == std::errc::timed_out);
  CHECK(ours != kernels);
}

TEST_CASE("a result holds a value or a code") {
  rondo::result<std::unique_ptr<int>> good(std::make_unique<int>(7));
  const std::unique_ptr<int> taken = std::move(good).value();
  CHECK(*taken == 7);
  const auto bad = rondo::result<int>::failure(errc::closed);
  CHECK((!bad && bad.error() == errc::closed && bad.value_or(3) == 3));
  CHECK_THROWS_AS(bad.value(), rondo::error);
  CHECK((rondo::result<>().has_value() && rondo::result<int>(1) == 1 && bad != 1));
}

TEST_CASE("a buffer and a fifo behave like a string and a deque") {
  test::dice dice(1);
  rondo::buffer bytes;
  std::string model;
  rondo::detail::fifo<int> queue;
  std::deque<int> queue_model;
  for (int step = 0; step < 5000; ++step) {
    const std::size_t size = dice.below(dice.below(20) == 0 ? 100'000 : 300);
    if (dice.below(2) == 0) {
      const std::string added = test::noise(size, dice.next());
      bytes.append(added);
      model += added;
      queue.push(int{step});
      queue_model.push_back(step);
    } else {
      bytes.consume(size);
      bytes.shrink();
      model.erase(0, size);
      if (queue_model.empty()) continue;
      REQUIRE(queue[0] == queue_model.front());
      queue.pop();
      queue_model.pop_front();
    }
    REQUIRE((bytes.view() == model && queue.size() == queue_model.size()));
  }
}

TEST_CASE("a small function takes only what is safe to copy bit by bit") {
  using handler = rondo::small_function<int>;
  int sum = 0;
  const handler add = [&sum](int number) { sum += number; };
  add(2);
  CHECK(sum == 2);
  const auto owning = [text = std::string()](int /*number*/) {};
  static_assert(!std::is_constructible_v<handler, decltype(owning)>);
}

namespace {

task<const volatile char*> address_of_local() {
  volatile char local = 1;
  const volatile char* const address = &local;
  co_await rondo::next_tick();
  co_return address;
}

}  // namespace

TEST_CASE("frames are recycled, except that AddressSanitizer sees a use after their end") {
  const auto ran = test::in_child([] {
    rondo::run([]() -> task<> {
      const volatile char* const first = co_await address_of_local();
      const volatile char* const second = co_await address_of_local();
      if (rondo::detail::block_cache::address_sanitizer) std::printf("%d", *first);
      std::puts(first == second ? "recycled" : "fresh");
    });
  });
  CHECK_THAT(ran.output, has(rondo::detail::block_cache::address_sanitizer ? "heap-use-after-free"
                                                                           : "recycled"));
}
