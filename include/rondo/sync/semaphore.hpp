#pragma once

#include <cstddef>
#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/owned_state.hpp>
#include <string>
#include <utility>

namespace rondo {
namespace detail {

/// A wait for permits, which are its own from the moment that it finishes.
class permit_request : public operation {
 public:
  [[nodiscard]] std::size_t wanted() const noexcept { return wanted_; }
  virtual void on_granted() noexcept = 0;

 protected:
  explicit permit_request(std::size_t wanted) noexcept : wanted_(wanted) {}
  permit_request(permit_request&&) noexcept = default;
  ~permit_request() = default;

 private:
  std::size_t wanted_;
};

class permit_pool final : public ref_counted, public loop_bound {
 public:
  explicit permit_pool(std::size_t permits) noexcept : available_(permits) {}

  [[nodiscard]] std::size_t available() const noexcept { return available_; }

  /// Waiters are served in order, so a free permit is not taken while any waits.
  [[nodiscard]] bool try_take(std::size_t count) noexcept {
    if (closed_ || !waiting_.empty() || available_ < count) return false;
    available_ -= count;
    return true;
  }

  /// True if `request` has its answer at once.
  bool take(permit_request& request) noexcept {
    if (closed_) {
      request.set_error(errc::closed);
    } else if (try_take(request.wanted())) {
      request.on_granted();
    } else {
      waiting_.push_back(request);
      return false;
    }
    return true;
  }

  void give(std::size_t count) noexcept {
    available_ += count;
    while (!waiting_.empty() && waiting_.front().wanted() <= available_) {
      permit_request& next = waiting_.front();
      available_ -= next.wanted();
      next.on_granted();
      next.finish();
    }
  }

  void close() noexcept {
    closed_ = true;
    finish_all(waiting_, errc::closed);
  }

 private:
  wait_queue<permit_request> waiting_;
  std::size_t available_;
  bool closed_ = false;
};

}  // namespace detail

/// Permits of a semaphore, or the lock of a mutex, given back when this is destroyed.
class [[nodiscard]] permit {
 public:
  permit() noexcept = default;
  permit(permit&&) noexcept = default;
  permit& operator=(permit other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(count_, other.count_);
    return *this;
  }
  ~permit() { release(); }

  /// Whether it holds anything.
  explicit operator bool() const noexcept { return static_cast<bool>(pool_); }

  /// Gives them back early.
  void release() noexcept {
    if (!pool_) return;
    pool_->verify_thread();
    std::exchange(pool_, {})->give(count_);
  }

  /// Never gives them back, for a semaphore that counts events.
  void forget() noexcept { pool_ = {}; }

 private:
  friend class condition;
  friend class mutex;
  friend class semaphore;
  friend detail::access;

  permit(detail::permit_pool& from, std::size_t count) noexcept : pool_(&from), count_(count) {}

  detail::ref_ptr<detail::permit_pool> pool_;
  std::size_t count_ = 0;
};

namespace detail {

class [[nodiscard]] acquire_operation final : public permit_request {
 public:
  acquire_operation(permit_pool& from, std::size_t count, const char* what) noexcept
      : permit_request(count), pool_(&from), what_(what) {}

  [[nodiscard]] std::string describe() const override { return what_; }
  permit value() noexcept { return std::move(granted_); }

 private:
  bool start() override { return pool_->take(*this); }
  void on_granted() noexcept override { granted_ = access::make<permit>(*pool_, wanted()); }

  void on_cancel() noexcept override {
    operation::on_cancel();
    // The waiters behind this one may need fewer permits.
    pool_->give(0);
  }

  ref_ptr<permit_pool> pool_;
  const char* what_;
  permit granted_;
};

}  // namespace detail

/// Counts permits among the tasks of one loop, first come, first served. Destroying it fails its
/// waiters with `errc::closed`.
class semaphore {
 public:
  explicit semaphore(std::size_t permits)
      : pool_(detail::make_owned<detail::permit_pool>(permits)) {}

  /// Gives a `permit`. Cancelling takes none.
  detail::acquire_operation acquire(std::size_t count = 1) {
    return {*pool_, count, "acquire a semaphore"};
  }

  /// Empty if it would have to wait.
  permit try_acquire(std::size_t count = 1) {
    if (!pool_->try_take(count)) return {};
    return {*pool_, count};
  }

  /// Adds permits.
  void release(std::size_t count = 1) { pool_->give(count); }

  [[nodiscard]] std::size_t available() const { return pool_->available(); }

 private:
  detail::owned_state<detail::permit_pool> pool_;
};

}  // namespace rondo
