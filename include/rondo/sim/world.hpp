#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <rondo/core/call.hpp>
#include <rondo/sim/failure.hpp>
#include <rondo/sim/host.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rondo {

namespace detail {

template <class F, class... Args>
task<> run_own_copy(bound_call<F, Args...> call) {
  auto body = call.make_task();
  static_cast<void>(co_await body);
}

}  // namespace detail

namespace sim {

/// Hosts, the network between them, and a clock. `sim::run` makes one, and runs its function as the
/// program of a first host, called `test`. Everything runs on the calling thread, one turn of one
/// host's loop at a time, and takes no virtual time.
class world {
 public:
  world(world&&) = delete;
  ~world() {
    system_.time.log.stop();
    system_.is_ending = true;
    // The test's own host goes last, since the others may borrow from its task.
    for (std::size_t left = hosts_.size(); left > 0; --left) hosts_[left - 1]->power_off();
  }

  /// Adds a host that runs `function(args...)`, as `rondo::run` would, from when the caller next
  /// suspends. Each start of it gets its own copies of `function` and `args`.
  template <class F, class... Args>
    requires async_function<F, Args...> && std::copy_constructible<std::decay_t<F>> &&
             (std::copy_constructible<std::decay_t<Args>> && ...)
  host& start(std::string_view name, F&& function, Args&&... args) {
    const detail::bound_call_for<F, Args...> call(std::in_place, std::forward<F>(function),
                                                  std::forward<Args>(args)...);
    return add(name, [call] { return detail::run_own_copy(call); });
  }

  /// The host that the test's own function runs on.
  [[nodiscard]] host& own_host() const noexcept { return *hosts_.front(); }

  /// Drops every packet between two hosts, or only those one way.
  void partition(host& one, host& other) {
    partition_one_way(one, other);
    partition_one_way(other, one);
  }
  void partition_one_way(host& from, host& to) {
    set(from, to, &detail::link::is_cut, true, "is cut off from ");
  }

  /// Ends one partition, or all. TCP goes on at its next retransmission.
  void heal(host& one, host& other) {
    set(one, other, &detail::link::is_cut, false, "reaches ");
    set(other, one, &detail::link::is_cut, false, "reaches ");
  }
  void heal() {
    note("heals all partitions");
    system_.net.heal();
    system_.retry_traffic();
  }

  /// Keeps the packets between two hosts until they are released, and loses none.
  void hold(host& one, host& other) {
    set(one, other, &detail::link::is_held, true, "has its packets held for ");
    set(other, one, &detail::link::is_held, true, "has its packets held for ");
  }
  void release(host& one, host& other) {
    set(one, other, &detail::link::is_held, false, "has its packets released to ");
    set(other, one, &detail::link::is_held, false, "has its packets released to ");
  }

  /// Resets both ends of every TCP connection between two hosts.
  void reset_connections(host& one, host& other) {
    system_.connections.for_each_end([&](detail::tcp_end& end) {
      const std::pair hosts(end.host(), end.peer().host());
      if (hosts == std::pair(&one.machine_, &other.machine_) ||
          hosts == std::pair(&other.machine_, &one.machine_))
        end.reset_from_outside();
    });
  }

  /// For both ways between two hosts, or only one.
  void set_link(host& one, host& other, link_options changed) {
    set_link_one_way(one, other, changed);
    set_link_one_way(other, one, changed);
  }
  void set_link_one_way(host& from, host& to, link_options changed) {
    system_.net.between(from.machine_, to.machine_).options = checked(changed);
  }

  [[nodiscard]] std::uint64_t seed() const noexcept { return options_.seed; }
  [[nodiscard]] random_source& random() noexcept { return system_.program_luck; }
  [[nodiscard]] duration elapsed() const noexcept { return system_.time.elapsed(); }

  /// Adds an event of the program's own to the log, and so to the digest.
  void note(std::string_view text) { system_.note(text); }

  [[nodiscard]] report so_far() const noexcept {
    return {seed(), system_.time.log.digest(), system_.time.log.count(), elapsed()};
  }

 private:
  friend class runner;

  explicit world(const options& given) : options_(given), system_(given) { checked(given.link); }

  static link_options checked(const link_options& given) {
    const auto is_chance = [](double value) { return value >= 0 && value <= 1; };
    if (given.latency < duration() || given.jitter < duration())
      throw usage_error("rondo: a link's latency and jitter cannot be negative");
    if (!is_chance(given.loss) || !is_chance(given.duplication) || !is_chance(given.split_reads))
      throw usage_error("rondo: a link's loss, duplication and split_reads must be from 0 to 1");
    return given;
  }

  host& add(std::string_view name, detail::hosted_loop::program program) {
    const std::string text(name);
    if (name.empty() || socket_address::parse(name, 0))
      throw usage_error("rondo: \"" + text + "\" is no name for a host");
    if (!static_cast<detail::simulator&>(system_).address_of(text).empty())
      throw usage_error("rondo: there is a host called " + text + " already");
    std::unique_ptr<host> made(new host(system_, text, std::move(program), options_.disk));
    host& added = *hosts_.emplace_back(std::move(made));
    added.restart();
    return added;
  }

  void set(host& from, host& to, bool detail::link::* flag, bool value, const char* what) {
    if (&from == &to) throw usage_error("rondo: a host always reaches itself");
    system_.time.note(from.name(), what, to.name());
    system_.net.between(from.machine_, to.machine_).*flag = value;
    system_.retry_traffic();
  }

  options options_;
  detail::simulated_system system_;
  std::vector<std::unique_ptr<host>> hosts_;
};

}  // namespace sim

}  // namespace rondo
