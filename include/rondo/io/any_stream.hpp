#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/call.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/io_handle.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/sync/wait_scope.hpp>
#include <type_traits>
#include <utility>

namespace rondo {

/// Holds a stream of any type, at the price of a virtual call and a pooled frame per operation.
/// Operations behave, and are cancelled, as that stream's are.
class any_stream {
 public:
  any_stream() noexcept = default;

  /// Owns `held`; or borrows it, if it is given as `std::ref(held)`.
  template <class Held>
    requires(!std::same_as<Held, any_stream>) && stream<std::unwrap_reference_t<Held>>
  any_stream(Held held) : held_(std::make_shared<holder<Held>>(std::move(held))) {}

  any_stream(any_stream&&) noexcept = default;

  any_stream& operator=(any_stream other) noexcept {
    std::swap(held_, other.held_);
    return *this;
  }

  ~any_stream() { close(); }

  task<std::size_t> read(mutable_bytes into) { return present("read").read(into); }
  task<buffer> receive() { return present("read").receive(); }
  task<> write(const_bytes bytes) { return present("write").write(bytes); }
  task<> shutdown() { return present("shutdown").shutdown(); }

  /// Destroys a stream that it owns, once its waiters have ended with `errc::closed`, and lets go
  /// of one that it borrows. Awaiting the result, which is optional, resumes in the close phase.
  detail::close_wait close() noexcept {
    if (held_) held_->waits.close(held_);
    held_.reset();
    return detail::close_wait(nullptr);
  }

  /// Whether it holds a stream.
  [[nodiscard]] bool is_open() const noexcept { return held_ != nullptr; }

  /// Whether waiting on it keeps the loop alive. These throw `usage_error` if the stream lacks
  /// them.
  [[nodiscard]] bool has_ref() const { return present("ask about").has_ref(); }
  void ref() { present("ref").set_ref(true); }
  void unref() & { present("unref").set_ref(false); }
  [[nodiscard]] any_stream unref() && {
    unref();
    return std::move(*this);
  }

  /// The stream if it is an `S`, or else null.
  template <stream S>
  [[nodiscard]] S* target() noexcept {
    auto* const typed = dynamic_cast<holder_of<S>*>(held_.get());
    return typed != nullptr ? &typed->get() : nullptr;
  }

 private:
  struct erased {
    virtual ~erased() = default;
    virtual task<std::size_t> read(mutable_bytes into) = 0;
    virtual task<buffer> receive() = 0;
    virtual task<> write(const_bytes bytes) = 0;
    virtual task<> shutdown() = 0;
    virtual bool has_ref() = 0;
    virtual void set_ref(bool wanted) = 0;

    wait_scope waits;
  };

  template <class S>
  struct holder_of : erased {
    virtual S& get() noexcept = 0;
    bool has_ref() final {
      if constexpr (detail::has_ref_members<S>)
        return get().has_ref();
      else
        throw usage_error("rondo: the stream in this any_stream has no ref, unref or has_ref");
    }
    void set_ref(bool wanted) final {
      if (has_ref() == wanted) return;
      if constexpr (detail::has_ref_members<S>) wanted ? get().ref() : get().unref();
    }
  };

  template <class Held, class S = std::remove_reference_t<std::unwrap_reference_t<Held>>>
  struct holder final : holder_of<S> {
    explicit holder(Held&& given) : held(std::move(given)) {}
    S& get() noexcept override { return held; }

    task<std::size_t> read(mutable_bytes into) override { return erase(get().read(into)); }
    task<buffer> receive() override { return erase(rondo::receive(get())); }
    task<> write(const_bytes bytes) override { return erase(get().write(bytes)); }
    task<> shutdown() override { return erase(get().shutdown()); }

    template <awaitable T>
    task<await_result_t<T>> erase(T&& awaited) {
      if constexpr (std::same_as<Held, S>)
        return detail::to_task(this->waits.guard(std::forward<T>(awaited)));
      else
        return detail::to_task(std::forward<T>(awaited));
    }

    Held held;
  };

  erased& present(const char* verb) const {
    if (!held_) throw error(errc::closed, std::string(verb) + " a stream");
    return *held_;
  }

  std::shared_ptr<erased> held_;
};

}  // namespace rondo
