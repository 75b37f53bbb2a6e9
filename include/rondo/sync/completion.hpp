#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <rondo/base/result.hpp>
#include <rondo/core/awaitable.hpp>
#include <rondo/sync/thread_channel.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace rondo {

/// Turns a callback into an awaitable: hand `callback()` to the other API, then await this.
/// Cancelling the await loses nothing, so it can be awaited again.
template <result_value T = void>
class completion {
  struct outcome {
    std::optional<non_void<T>> value;
    std::exception_ptr failure;
  };
  using carrier = thread_channel<outcome>;

  struct sender {
    explicit sender(const carrier& to) noexcept : channel(to) {}
    sender(sender&&) = delete;
    ~sender() { channel.close(); }

    bool settle(outcome&& settled) {
      if (used.exchange(true)) return false;
      const bool sent = channel.try_send(std::move(settled));
      channel.close();
      return sent;
    }

    carrier channel;
    std::atomic<bool> used = false;
  };

  class wait final : public detail::wrapper<typename carrier::receive_operation> {
   public:
    explicit wait(const carrier& from)
        : detail::wrapper<typename carrier::receive_operation>(from.receive()) {}

    [[nodiscard]] std::string describe() const override { return "wait for a callback"; }
    T value() {
      if constexpr (!std::is_void_v<T>) return std::move(*value_);
    }

   private:
    [[nodiscard]] const char* label() const noexcept override { return nullptr; }
    [[nodiscard]] bool keeps_alive() const noexcept override {
      return const_cast<wait*>(this)->inner().keeps_alive();
    }

    void on_inner_finished() noexcept override {
      this->adopt_outcome(this->inner());
      if (!this->succeeded()) return;
      std::optional<outcome> received = this->inner().value();
      if (!received)
        this->set_error(errc::abandoned);
      else if (received->value)
        value_.emplace(std::move(*received->value));
      else
        this->set_exception(received->failure);
    }

    std::optional<non_void<T>> value_;
  };

 public:
  /// May be copied, and called on any thread at any time. Only the first call counts, and gives
  /// true. If all copies are destroyed uncalled, the await throws `error` (`errc::abandoned`).
  class callback_type {
   public:
    template <class... Args>
      requires std::constructible_from<non_void<T>, Args...>
    bool operator()(Args&&... value) const {
      return sender_->settle({non_void<T>(std::forward<Args>(value)...), nullptr});
    }
    bool fail(std::exception_ptr failure) const {
      if (!failure) throw usage_error("rondo: a completion cannot fail with a null exception");
      return sender_->settle({std::nullopt, std::move(failure)});
    }

   private:
    friend completion;
    explicit callback_type(std::shared_ptr<sender> shared) noexcept : sender_(std::move(shared)) {}
    std::shared_ptr<sender> sender_;
  };

  completion() = default;
  completion(completion&&) = delete;
  ~completion() { channel_.close(); }

  [[nodiscard]] callback_type callback() {
    std::shared_ptr<sender> shared = sender_.lock();
    if (!shared) sender_ = shared = std::make_shared<sender>(channel_);
    return callback_type(std::move(shared));
  }

  /// Whether awaits that begin from now on keep the loop alive.
  [[nodiscard]] bool has_ref() const noexcept { return channel_.has_ref(); }
  void ref() noexcept { channel_.ref(); }
  void unref() noexcept { channel_.unref(); }

 private:
  friend wait operation_for(const completion& self) { return wait(self.channel_); }

  carrier channel_{1};
  std::weak_ptr<sender> sender_;
};

}  // namespace rondo
