// Builds random trees of combinators over channel operations, and cancels them at random.

#include <algorithm>
#include <memory>
#include <rondo/sync.hpp>

#include "support/data.hpp"
#include "support/test.hpp"

namespace {

using message = std::unique_ptr<int>;

struct planned_failure {};

class forest {
 public:
  explicit forest(std::uint64_t seed) : dice_(seed) {}

  task<> grow() {
    std::vector<rondo::job<>> trees;
    for (int count = 0; count < 4; ++count)
      trees.push_back(rondo::spawn([this] { return guarded(node(4, enter(nullptr))); }));
    for (std::size_t index = 0; index < trees.size(); ++index) {
      co_await pause();
      if (dice_.below(2) == 0) trees[dice_.below(trees.size())].cancel();
    }
    co_await rondo::sleep(1s);
    // Shielded operations may still be waiting for a partner.
    for (const auto& channel : channels_) channel.close();
    for (rondo::job<>& tree : trees) static_cast<void>(co_await rondo::as_result(tree));
    for (const auto& channel : channels_)
      while (auto left = channel.try_receive()) received.push_back(**left);
  }

  std::vector<int> sent;
  std::vector<int> received;
  /// For each frame, how often it was destroyed.
  std::vector<int> endings;
  int outlived = 0;

 private:
  /// Lives in one frame, as a parameter, so it is destroyed even if the task never starts.
  class tracker {
   public:
    tracker(forest& owner, const tracker* parent)
        : owner_(&owner),
          id_(owner.endings.size()),
          parent_(parent != nullptr ? parent->id_ : id_) {
      owner.endings.push_back(0);
    }
    tracker(tracker&& other) noexcept
        : owner_(std::exchange(other.owner_, nullptr)), id_(other.id_), parent_(other.parent_) {}
    ~tracker() {
      if (owner_ == nullptr) return;
      owner_->outlived += owner_->endings[parent_];
      ++owner_->endings[id_];
    }

   private:
    forest* owner_;
    std::size_t id_;
    std::size_t parent_;
  };

  tracker enter(const tracker* parent) { return {*this, parent}; }
  rondo::delay moment() { return 1ms * static_cast<int>(dice_.below(4)); }
  const rondo::channel<message>& any_channel() { return channels_[dice_.below(channels_.size())]; }

  task<> pause() {
    const std::size_t kind = dice_.below(3);
    if (kind == 0) co_await rondo::next_tick();
    if (kind == 1) co_await rondo::immediate();
    if (kind == 2) co_await rondo::sleep(moment());
  }

  static task<> guarded(task<> body) {
    try {
      static_cast<void>(co_await rondo::as_result(std::move(body)));
    } catch (const planned_failure&) {  // NOLINT(bugprone-empty-catch): it has done its work.
    }
  }

  void note(std::optional<message>& got) {
    if (got) received.push_back(**got);
  }

  task<> exchange() {
    const int id = next_id_++;
    message outgoing = std::make_unique<int>(id);
    const std::size_t kind = dice_.below(4);
    if (kind == 0) {
      co_await any_channel().send(std::move(outgoing));
      sent.push_back(id);
    } else if (kind == 1) {
      auto got = co_await any_channel().receive();
      note(got);
    } else if (kind == 2) {
      auto got = co_await rondo::with_timeout(moment(), any_channel().receive());
      note(got);
    } else {
      auto [first, put, second, timer] = co_await rondo::when_any(
          any_channel().receive(), rondo::as_result(any_channel().send(std::move(outgoing))),
          any_channel().receive(), rondo::sleep(moment()));
      if (first) note(*first);
      if (second) note(*second);
      if (put && *put) sent.push_back(id);
    }
  }

  task<> fill_group(rondo::group& children, int depth, const tracker* parent) {
    for (std::size_t count = 1 + dice_.below(4); count > 0; --count) {
      children.spawn(&forest::node, this, depth, enter(parent));
      if (dice_.below(3) == 0) co_await pause();
      if (dice_.below(12) == 0) children.cancel();
    }
  }

  task<> node(int depth, tracker self) {
    const auto child = [&] { return node(depth - 1, enter(&self)); };
    for (std::size_t steps = 1 + dice_.below(3); steps > 0; --steps) {
      const std::size_t kind = depth == 0 ? 0 : dice_.below(9);
      if (dice_.below(60) == 0) throw planned_failure{};
      if (kind == 0) co_await exchange();
      if (kind == 1) co_await pause();
      if (kind == 2) co_await rondo::when_all(child(), child(), exchange());
      if (kind == 3) co_await rondo::when_any(child(), child(), exchange());
      if (kind == 4) co_await guarded(with_some_timeout(child()));
      if (kind == 5) co_await rondo::shield(child());
      if (kind == 6) co_await rondo::finally(child(), child());
      if (kind >= 7) co_await in_group(depth - 1, &self);
    }
  }

  task<> with_some_timeout(task<> body) { co_await rondo::with_timeout(moment(), std::move(body)); }

  task<> in_group(int depth, const tracker* parent) {
    co_await rondo::with_group({.limit = 1 + dice_.below(4)}, [&](rondo::group& children) {
      return fill_group(children, depth, parent);
    });
  }

  test::dice dice_;
  int next_id_ = 0;
  std::array<rondo::channel<message>, 3> channels_{
      rondo::channel<message>(0), rondo::channel<message>(1), rondo::channel<message>(3)};
};

}  // namespace

TEST_CASE("random trees lose no value, destroy each frame once, and leave no child behind") {
  std::size_t messages = 0;
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    INFO("seed " << seed);
    forest world(seed);
    // The domain takes the second failures.
    int escaped = 1;
    rondo::run({.virtual_time = true}, [&] {
      return rondo::with_domain([](const std::exception_ptr& /*failure*/) {},
                                [&]() -> task<> {
                                  co_await world.grow();
                                  escaped = 0;
                                });
    });
    std::ranges::sort(world.sent);
    std::ranges::sort(world.received);
    REQUIRE(escaped == 0);
    REQUIRE(world.sent == world.received);
    REQUIRE(world.endings == std::vector<int>(world.endings.size(), 1));
    REQUIRE(world.outlived == 0);
    messages += world.sent.size();
  }
  CHECK(messages > 5000);
}
