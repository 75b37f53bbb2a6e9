#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <rondo/core/awaitable.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/report.hpp>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace rondo {
namespace detail {

/// What a range holds, as a combinator would be given it: a handle by reference, the rest moved.
template <class Range>
using range_element = std::remove_reference_t<decltype(*std::begin(std::declval<Range&>()))>;
template <class Range>
using range_awaitable = std::conditional_t<awaitable_handle<range_element<Range>>,
                                           range_element<Range>&, range_element<Range>>;

}  // namespace detail

/// A range of tasks or operations, which are moved out of it, or of jobs or timers.
template <class Range>
concept awaitable_range = awaitable<detail::range_awaitable<Range>>;

namespace detail {

/// Runs several operations at once, and ends only when all have ended.
class combinator : public operation, private waiter {
 public:
  enum class goal : std::uint8_t { all, any };

  [[nodiscard]] std::string describe() const override {
    if (failed_ != nullptr) return failed_->describe();
    std::string text = goal_ == goal::all ? "when_all" : "when_any";
    for (std::size_t index = 0; index < size(); ++index) {
      const operation& each = const_cast<combinator*>(this)->child(index);
      if (each.waiting() || each.was_cancelled()) return text + " with " + each.describe();
    }
    return text;
  }

  const char* list_inner(std::vector<const operation*>& inner) const override {
    for (std::size_t index = 0; index < size(); ++index)
      inner.push_back(&const_cast<combinator*>(this)->child(index));
    return goal_ == goal::all ? "when_all" : "when_any";
  }

 protected:
  explicit combinator(goal wanted) noexcept : goal_(wanted) { start_even_if_cancelled(); }
  combinator(combinator&&) noexcept = default;
  ~combinator() = default;

  [[nodiscard]] virtual std::size_t size() const noexcept = 0;
  [[nodiscard]] virtual operation& child(std::size_t index) noexcept = 0;
  /// Whether a child that gives a value has succeeded.
  [[nodiscard]] virtual bool holds_a_value() noexcept = 0;

 private:
  // A race starts all its entrants even if one is ready at once, or the first would starve the
  // others whenever it is always ready.
  bool start() final {
    if (goal_ == goal::any && size() == 0) throw usage_error("rondo: when_any of nothing");
    context_ = loop().current_context();
    for (std::size_t index = 0; index < size(); ++index) {
      operation& next = child(index);
      if (next.begin(*this, cancel_requested() || failed_ != nullptr)) record(next);
    }
    return conclude();
  }

  void on_cancel() noexcept final {
    for (std::size_t index = 0; index < size(); ++index) child(index).cancel();
  }

  void on_finished(operation& finished) noexcept final {
    record(finished);
    if (conclude()) finish_now();
  }

  void record(const operation& finished) noexcept {
    ++ended_;
    if (finished.succeeded()) ++succeeded_;
    if (!finished.failed()) return;
    if (failed_ != nullptr || (goal_ == goal::any && succeeded_ > 0))
      report_secondary(loop(), context_, finished.failure());
    else
      failed_ = &finished;
  }

  bool conclude() noexcept {
    if (ended_ < size()) {
      const bool decided = goal_ == goal::any ? ended_ > 0 : ended_ > succeeded_;
      if (decided && !std::exchange(stopping_, true)) on_cancel();
      return false;
    }
    // Throwing would lose a value that was taken before its child could be cancelled.
    if (failed_ != nullptr && goal_ == goal::any && holds_a_value())
      report_secondary(loop(), context_, std::exchange(failed_, nullptr)->failure());
    if (failed_ != nullptr)
      adopt_outcome(*failed_);
    else
      set_cancelled(goal_ == goal::any ? succeeded_ == 0 : succeeded_ < ended_);
    return true;
  }

  goal goal_;
  bool stopping_ = false;
  std::size_t ended_ = 0;
  std::size_t succeeded_ = 0;
  const operation* failed_ = nullptr;
  context* context_ = nullptr;
};

template <operation_type Child>
bool has_value(const Child& child) noexcept {
  return !std::is_void_v<value_of<Child>> && child.succeeded();
}

/// `Taker::take(operation)` says what each child adds to the result.
template <class Taker, operation_type... Children>
class [[nodiscard]] tuple_combinator final : public combinator {
 public:
  explicit tuple_combinator(Children&&... children)
      : combinator(Taker::wanted), children_(std::move(children)...) {}

  auto value() {
    using values = std::tuple<decltype(Taker::take(std::declval<Children&>()))...>;
    return std::apply([](Children&... each) { return values{Taker::take(each)...}; }, children_);
  }

 private:
  [[nodiscard]] std::size_t size() const noexcept override { return sizeof...(Children); }
  [[nodiscard]] operation& child(std::size_t index) noexcept override {
    using pointers = std::array<operation*, sizeof...(Children)>;
    return *std::apply([](Children&... each) { return pointers{&each...}; }, children_)[index];
  }

  [[nodiscard]] bool holds_a_value() noexcept override {
    return std::apply([](Children&... each) { return (has_value(each) || ...); }, children_);
  }

  std::tuple<Children...> children_;
};

template <class Taker, operation_type Child>
class [[nodiscard]] range_combinator final : public combinator {
 public:
  template <awaitable_range Range>
  range_combinator(std::in_place_t /*tag*/, Range& range) : combinator(Taker::wanted) {
    for (auto&& each : range)
      children_.push_back(to_operation(static_cast<range_awaitable<Range>&&>(each)));
    // Failing to allocate later would lose the values.
    values_.reserve(children_.size());
  }

  auto value() {
    for (Child& each : children_) values_.push_back(Taker::take(each));
    return std::move(values_);
  }

 private:
  [[nodiscard]] std::size_t size() const noexcept override { return children_.size(); }
  [[nodiscard]] operation& child(std::size_t index) noexcept override { return children_[index]; }

  [[nodiscard]] bool holds_a_value() noexcept override {
    return std::any_of(children_.begin(), children_.end(), has_value<Child>);
  }

  std::vector<Child> children_;
  std::vector<decltype(Taker::take(std::declval<Child&>()))> values_;
};

template <class Taker, awaitable_range Range>
using range_combinator_for = range_combinator<Taker, operation_of<range_awaitable<Range>>>;

}  // namespace detail
}  // namespace rondo
