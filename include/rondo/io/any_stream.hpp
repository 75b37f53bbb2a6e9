#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/ref_control.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/io_handle.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/sync/wait_scope.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>

namespace rondo {

/// Holds a stream of any type, at the price of a virtual call and a pooled frame per operation.
/// Operations behave, and are cancelled, as that stream's are. `ref`, `unref` and `has_ref` throw
/// `usage_error` if the stream lacks them.
class any_stream : public detail::ref_control<any_stream> {
 public:
  any_stream() noexcept = default;

  template <class S>
    requires(!std::same_as<S, any_stream>) && stream<S>
  any_stream(S held) : operations_(&operations_of<S, true>) {
    auto made = std::make_shared<owned<S>>(std::move(held));
    stream_ = &made->held;
    waits_ = {made, &made->waits};
  }

  /// Borrows a stream that is given as `std::ref(held)`. This allocates nothing.
  template <stream S>
  any_stream(std::reference_wrapper<S> held) noexcept
      : operations_(&operations_of<S, false>), stream_(&held.get()) {}

  any_stream(any_stream&& other) noexcept { swap(other); }
  any_stream& operator=(any_stream other) noexcept {
    swap(other);
    return *this;
  }
  ~any_stream() { release(); }

  task<std::size_t> read(mutable_bytes into) { return present("read").read(*this, into); }
  task<buffer> receive() { return present("read").receive(*this); }
  /// `as_result(receive())`, but a socket's failure is not even thrown on the way.
  task<result<buffer>> receive_result() { return present("read").receive_result(*this); }
  task<> write(const_bytes bytes) { return present("write").write(*this, bytes); }
  task<> shutdown() { return present("shutdown").shutdown(*this); }

  /// As on a socket. A stream that lacks them takes nothing, and shows no input.
  [[nodiscard]] std::size_t try_write(const_bytes bytes) {
    return is_open() ? operations_->try_write(stream_, bytes) : 0;
  }
  [[nodiscard]] bool has_input() const { return !is_open() || operations_->has_input(stream_); }

  /// The protocol that TLS has agreed on; empty for none, and for any other stream.
  [[nodiscard]] std::string_view alpn() const { return present("ask about").alpn(stream_); }

  /// Destroys a stream that it owns, once its waiters have ended with `errc::closed`, and lets go
  /// of one that it borrows. Awaiting the result, which is optional, resumes in the close phase.
  detail::close_wait close() noexcept {
    release();
    return detail::close_wait(nullptr);
  }

  /// `close`, after the stream's own `notify_and_close` if it has one, as a TLS stream does.
  void notify_and_close() {
    if (is_open()) operations_->notify_and_close(stream_);
    release();
  }

  /// Whether it holds a stream.
  [[nodiscard]] bool is_open() const noexcept { return stream_ != nullptr; }

  [[nodiscard]] bool has_ref() const { return present("ask about").has_ref(stream_); }

  /// The stream if it is an `S`, or else null.
  template <stream S>
  [[nodiscard]] S* target() const noexcept {
    return static_cast<S*>(find(typeid(S), false));
  }

  /// The same, but it also looks at the streams below, such as the socket under TLS.
  template <stream S>
  [[nodiscard]] S* layer() const noexcept {
    return static_cast<S*>(find(typeid(S), true));
  }

 private:
  friend ref_control;

  template <stream S>
  struct owned {
    explicit owned(S&& given) : held(std::move(given)) {}

    wait_scope waits;
    S held;
  };

  class operations {
   public:
    virtual task<std::size_t> read(any_stream& self, mutable_bytes into) const = 0;
    virtual task<buffer> receive(any_stream& self) const = 0;
    virtual task<result<buffer>> receive_result(any_stream& self) const = 0;
    virtual task<> write(any_stream& self, const_bytes bytes) const = 0;
    virtual task<> shutdown(any_stream& self) const = 0;
    virtual std::size_t try_write(void* held, const_bytes bytes) const = 0;
    virtual bool has_input(void* held) const = 0;
    virtual std::string_view alpn(void* held) const = 0;
    virtual void notify_and_close(void* held) const = 0;
    virtual bool has_ref(void* held) const = 0;
    virtual void set_ref(void* held, bool wanted) const = 0;
    virtual void* find(void* held, const std::type_info& type, bool below) const = 0;

   protected:
    ~operations() = default;
  };

  template <stream S, bool IsOwned>
  class typed_operations final : public operations {
    task<std::size_t> read(any_stream& self, mutable_bytes into) const override {
      return erase(self, get(self.stream_).read(into));
    }
    task<buffer> receive(any_stream& self) const override {
      return erase(self, rondo::receive(get(self.stream_)));
    }
    task<result<buffer>> receive_result(any_stream& self) const override {
      if constexpr (IsOwned)
        return detail::to_task(as_result(self.waits_->guard(rondo::receive(get(self.stream_)))));
      else
        return detail::to_task(as_result(rondo::receive(get(self.stream_))));
    }
    task<> write(any_stream& self, const_bytes bytes) const override {
      return erase(self, get(self.stream_).write(bytes));
    }
    task<> shutdown(any_stream& self) const override {
      return erase(self, get(self.stream_).shutdown());
    }

    std::size_t try_write(void* held, const_bytes bytes) const override {
      if constexpr (requires { get(held).try_write(bytes); }) return get(held).try_write(bytes);
      return 0;
    }

    bool has_input(void* held) const override {
      if constexpr (requires { get(held).has_input(); }) return get(held).has_input();
      return false;
    }

    std::string_view alpn(void* held) const override {
      if constexpr (requires { get(held).alpn(); }) return get(held).alpn();
      return {};
    }
    void notify_and_close(void* held) const override {
      if constexpr (requires { get(held).notify_and_close(); }) get(held).notify_and_close();
    }

    bool has_ref(void* held) const override {
      if constexpr (detail::has_ref_members<S>) return get(held).has_ref();
      throw usage_error("rondo: the stream in this any_stream has no ref, unref or has_ref");
    }

    void set_ref(void* held, bool wanted) const override {
      if (has_ref(held) == wanted) return;
      if constexpr (detail::has_ref_members<S>) wanted ? get(held).ref() : get(held).unref();
    }

    void* find(void* held, const std::type_info& type, bool below) const override {
      return find_in(get(held), type, below);
    }

    static S& get(void* held) noexcept { return *static_cast<S*>(held); }

    template <awaitable T>
    static task<await_result_t<T>> erase(any_stream& self, T&& awaited) {
      if constexpr (IsOwned)
        return detail::to_task(self.waits_->guard(std::forward<T>(awaited)));
      else
        return detail::to_task(std::forward<T>(awaited));
    }
  };

  template <stream S, bool IsOwned>
  static constexpr typed_operations<S, IsOwned> operations_of{};

  template <class S>
  static void* find_in(S& held, const std::type_info& type, bool below) {
    if (type == typeid(S)) return &held;
    if constexpr (std::same_as<S, any_stream>)
      return below ? held.find(type, below) : nullptr;
    else if constexpr (requires { held.next_layer(); })
      return below ? find_in(held.next_layer(), type, below) : nullptr;
    else
      return nullptr;
  }

  [[nodiscard]] void* find(const std::type_info& type, bool below) const {
    return is_open() ? operations_->find(stream_, type, below) : nullptr;
  }

  const operations& present(const char* verb) const {
    if (!is_open()) throw error(errc::closed, std::string(verb) + " a stream");
    return *operations_;
  }

  void set_ref(bool wanted) { present(wanted ? "ref" : "unref").set_ref(stream_, wanted); }

  void release() noexcept {
    stream_ = nullptr;
    if (!waits_) return;
    waits_->close(waits_);
    waits_.reset();
  }

  void swap(any_stream& other) noexcept {
    std::swap(operations_, other.operations_);
    std::swap(stream_, other.stream_);
    waits_.swap(other.waits_);
  }

  const operations* operations_ = nullptr;
  void* stream_ = nullptr;
  /// Keeps an owned stream alive. Null if it is borrowed.
  std::shared_ptr<wait_scope> waits_;
};

}  // namespace rondo
