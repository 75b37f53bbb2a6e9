#pragma once

#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <optional>
#include <rondo/backend/socket_request.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/core/timer_queue.hpp>
#include <rondo/core/yield.hpp>
#include <string>
#include <utility>

namespace rondo::detail {

class io_operation;

/// How bytes are moved through a descriptor.
enum class descriptor_kind : std::uint8_t {
  socket,
  /// A pipe, a terminal or the like, with `O_NONBLOCK`.
  nonblocking,
  /// The same, but a FIFO that may not have had its first writer yet.
  fifo,
  /// One without `O_NONBLOCK`, whose flags other programs share.
  blocking,
};

/// A descriptor that can be polled, and the operations on it. Those of one direction form a lane,
/// in await order, and only the first of a lane is with the backend.
class io_state : public ref_counted, public loop_bound, public source {
 public:
  io_state(unique_fd descriptor, descriptor_kind how) noexcept : kind(how) {
    fd = std::move(descriptor);
  }

  /// The subject of error messages.
  [[nodiscard]] virtual std::string name() const = 0;

  [[nodiscard]] bool is_open() const noexcept { return static_cast<bool>(fd); }
  [[nodiscard]] bool in_use() const noexcept { return !lanes_[0].empty() || !lanes_[1].empty(); }
  [[nodiscard]] bool is_reading() const noexcept { return !lanes_[0].empty(); }
  [[nodiscard]] bool is_writing() const noexcept { return !lanes_[1].empty(); }
  [[nodiscard]] bool has_ref() const noexcept { return ref_; }
  void set_ref(bool ref) noexcept;

  void close() noexcept { release().reset(); }

  /// Operations that are still waiting end with `errc::closed`.
  [[nodiscard]] unique_fd release() noexcept {
    if (is_open() && owner() != nullptr && !owner()->forked()) owner()->io().forget(*this);
    idle_.reset();
    if (is_open()) finish_all(close_watchers);
    unique_fd released = std::move(fd);
    set_ref(ref_);
    return released;
  }

  void set_idle_timeout(delay limit) {
    idle_ = limit == forever ? nullptr : std::make_unique<idle_watch>(*this, limit);
    if (in_use()) note_progress();
  }

  /// Restarts the idle timeout.
  void note_progress() noexcept {
    expired_ = false;
    if (idle_) owner()->timers().arm(*idle_, idle_->limit.after(owner()->now()));
  }

  /// Takes the `errno` of a call.
  void note_failure(int number) noexcept {
    if (number == EAGAIN || number == EINTR) return;
    history.call_failed = true;
    if (number == ECONNRESET || number == ECONNABORTED || number == ETIMEDOUT ||
        number == EHOSTUNREACH || number == ENETUNREACH)
      fatal_error = static_cast<std::uint8_t>(number);
  }

  /// While it is open, those who wait for `close` to be called. After that, the `phase_wait`s of
  /// those who called it, which wait for the last operation to end.
  wait_queue<> close_watchers;
  descriptor_kind kind;
  /// A write stopped part-way.
  bool torn = false;
  /// The `errno` that ended the connection. The kernel tells only the first call that meets it, and
  /// then shows what looks like an orderly end.
  std::uint8_t fatal_error = 0;

  /// The `scheduler::turn` in which a read last took all that the socket had.
  std::optional<std::uint16_t> drained_in;

  /// What has gone wrong on this very descriptor, so that `serve` can tell its peer's failures from
  /// a handler's.
  struct {
    bool used : 1 = false;
    bool call_failed : 1 = false;
    bool input_ended : 1 = false;
    bool went_idle : 1 = false;
    /// A timeout is cancelling an operation.
    bool timing_out : 1 = false;
    /// The `scheduler::turn` in which such an operation last ended.
    std::optional<std::uint16_t> timed_out_in;
  } history;

 private:
  friend io_operation;

  struct idle_watch final : timer_entry, pooled {
    idle_watch(io_state& state, delay length) noexcept : watched(state), limit(length) {}
    void on_due() noexcept override;

    io_state& watched;
    delay limit;
  };

  wait_queue<io_operation>& lane(direction way) noexcept {
    return lanes_[static_cast<std::size_t>(way)];
  }

  [[nodiscard]] bool needs_own_loop() const noexcept final { return true; }

  void on_unbind(scheduler& former) noexcept final {
    if (is_open()) former.io().forget(*this);
    if (idle_) idle_->disarm();
  }

  bool ref_ = true;
  /// The idle timeout has struck, and nothing has moved since.
  bool expired_ = false;
  std::array<wait_queue<io_operation>, 2> lanes_;
  std::unique_ptr<idle_watch> idle_;
};

/// An operation in a lane of an `io_state`. It makes one request, or several in a row.
class io_operation : public operation, protected socket_request {
 public:
  [[nodiscard]] std::string describe() const override {
    return std::string(verb()) + ' ' + handle().name();
  }

 protected:
  io_operation(io_state& state, direction which, opcode call) noexcept {
    state.add_owner();
    target = &state;
    way = which;
    code = call;
  }
  io_operation(io_operation&& other) noexcept
      : operation(static_cast<operation&&>(other)), socket_request(std::move(other)) {
    handle().add_owner();
  }
  ~io_operation() { handle().drop_owner(); }

  [[nodiscard]] io_state& handle() const noexcept { return static_cast<io_state&>(*target); }
  [[nodiscard]] int fd() const noexcept { return handle().fd.get(); }

  [[nodiscard]] virtual const char* verb() const noexcept = 0;
  /// Fills in the next request. False if the operation is over without one.
  virtual bool prepare() noexcept { return true; }
  /// Takes a `result` that is no error. False if another request is needed.
  virtual bool advance() noexcept { return true; }
  /// True if the request should be made again after failing with `number`.
  virtual bool should_retry(int /*number*/) noexcept { return false; }

  /// As in libuv, a write that has begun keeps the loop alive even if its handle is unref'd.
  [[nodiscard]] virtual bool is_write() const noexcept { return way == direction::out; }
  /// The operation ends before it is complete.
  virtual void on_cut_short() noexcept {}

  bool start() override {
    handle().claim();
    if (!handle().is_open()) return fail(errc::closed);
    if (!handle().history.used) note_first_use();
    if (!handle().in_use()) handle().note_progress();
    wait_queue<io_operation>& lane = handle().lane(way);
    lane.push_back(*this);
    keep_alive(holds_loop());
    return &lane.front() == this && pump();
  }

 private:
  friend io_state;

  void note_first_use() noexcept {
    handle().history.used = true;
    for (context* link = loop().current_context(); link != nullptr; link = link->outer.get())
      link->on_first_use(handle());
  }

  [[nodiscard]] bool holds_loop() const noexcept { return handle().has_ref() || is_write(); }

  void on_cancel() noexcept final {
    handle().history.timing_out = loop().timing_out();
    if (&handle().lane(way).front() == this) {
      keep_alive(true);
      loop().io().cancel(*this);
    } else {
      cut_short();
      finish();
    }
  }

  [[nodiscard]] bool must_stop() const noexcept {
    return cancel_requested() || handle().expired_ || !handle().is_open();
  }

  bool cut_short() noexcept {
    if (handle().history.timing_out) handle().history.timed_out_in = loop().turn();
    if (cancel_requested())
      set_cancelled();
    else
      set_error(handle().is_open() ? errc::timed_out : errc::closed);
    on_cut_short();
    return true;
  }

  // `pump` and `absorb` give true if the operation is over.
  bool pump() noexcept {
    while (!must_stop()) {
      keep_alive(holds_loop());
      if (!prepare()) return true;
      if (!loop().io().start(*this)) return false;
      if (absorb()) return true;
    }
    return cut_short();
  }

  bool absorb() noexcept {
    if (result >= 0) {
      handle().note_progress();
      if (result == 0 && way == direction::in) handle().history.input_ended = true;
      return advance();
    }
    if (result == -ECANCELED) return must_stop() && cut_short();
    if (should_retry(-result)) return false;
    handle().note_failure(-result);
    on_cut_short();
    return fail(-result);
  }

  void complete() noexcept final {
    if (!absorb() && !pump()) return;
    operation::unlink();
    wait_queue<io_operation>& lane = handle().lane(way);
    while (!lane.empty() && lane.front().pump()) lane.front().finish();
    if (!handle().is_open() && !handle().in_use())
      while (operation* const closer = handle().close_watchers.pop_front())
        static_cast<phase_wait*>(closer)->enqueue();
    finish_now();
  }
};

inline void io_state::set_ref(bool ref) noexcept {
  ref_ = ref;
  for (wait_queue<io_operation>& each : lanes_)
    for (io_operation& waiting : each)
      waiting.keep_alive(waiting.holds_loop() || waiting.must_stop());
}

inline void io_state::idle_watch::on_due() noexcept {
  watched.expired_ = true;
  if (watched.in_use()) watched.history.went_idle = true;
  for (wait_queue<io_operation>& each : watched.lanes_)
    if (!each.empty()) each.front().on_cancel();
}

}  // namespace rondo::detail
