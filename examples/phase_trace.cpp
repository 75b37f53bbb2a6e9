#include <iostream>
#include <map>
#include <memory>
#include <rondo/pool.hpp>
#include <rondo/time.hpp>
#include <stdexcept>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "support/scenario.hpp"

namespace {

constexpr const char* usage = R"(usage: phase_trace [--virtual-time] < SCENARIO
Runs a scenario of timers, immediates, ticks, pool jobs and closes, and prints what it logs.
tests/phases/README.md describes the language. The order is the one that Node gives.)";

using example::statement;
using example::verb;

class interpreter {
 public:
  explicit interpreter(bool virtual_time) : virtual_time_(virtual_time) {}

  rondo::task<> run_body(const std::vector<statement>* body) {
    execute(*body);
    co_return;
  }

 private:
  // A timeout is an interval that fires once.
  using shared_timer = std::shared_ptr<rondo::interval>;
  using named_thing = std::variant<shared_timer, rondo::job<>>;

  void execute(const std::vector<statement>& body) {
    for (const statement& next : body) execute(next);
  }

  void execute(const statement& next) {
    switch (next.action) {
      case verb::timeout:
      case verb::interval: start_timer(next); break;
      case verb::immediate:
        named_[next.word] = rondo::spawn(&interpreter::after_wait, this, &next);
        break;
      case verb::tick:
      case verb::io:
      case verb::close: rondo::spawn(&interpreter::after_wait, this, &next); break;
      case verb::log: std::cout << next.word << '\n'; break;
      case verb::busy: block_for(next.length); break;
      case verb::cancel: cancel(find(next.word)); break;
      case verb::ref: find_timer(next.word).ref(); break;
      case verb::unref: find_timer(next.word).unref(); break;
      case verb::refresh: find_timer(next.word).refresh(); break;
    }
  }

  void start_timer(const statement& source) {
    const auto timer = std::make_shared<rondo::interval>(source.length);
    if (source.unref) timer->unref();
    named_[source.word] = timer;
    rondo::spawn(&interpreter::on_each_firing, this, timer, &source);
  }

  rondo::task<> on_each_firing(shared_timer timer, const statement* source) {
    for (auto left = source->count; left > 0; --left) {
      const bool fired = co_await *timer;
      if (!fired) break;
      if (left == 1) timer->cancel();
      execute(source->body);
    }
  }

  rondo::task<> after_wait(const statement* source) {
    if (source->action == verb::tick) {
      co_await rondo::next_tick();
    } else if (source->action == verb::io) {
      co_await rondo::blocking([] {});
    } else if (source->action == verb::close) {
      rondo::timer handle(rondo::forever);
      co_await handle.close();
    } else if (source->unref) {
      co_await rondo::immediate().unref();
    } else {
      co_await rondo::immediate();
    }
    // The body has a task of its own: a named job that is kept would also keep its failure.
    rondo::spawn(&interpreter::run_body, this, &source->body);
  }

  void block_for(std::chrono::milliseconds length) const {
    if (virtual_time_)
      rondo::advance_clock(length);
    else
      std::this_thread::sleep_for(length);
  }

  static void cancel(named_thing& thing) {
    if (auto* const timer = std::get_if<shared_timer>(&thing))
      (*timer)->cancel();
    else
      std::get<rondo::job<>>(thing).cancel();
  }

  named_thing& find(const std::string& name) {
    const auto found = named_.find(name);
    if (found == named_.end()) throw std::invalid_argument("nothing is named " + name);
    return found->second;
  }

  rondo::interval& find_timer(const std::string& name) {
    auto* const timer = std::get_if<shared_timer>(&find(name));
    if (timer == nullptr) throw std::invalid_argument(name + " is not a timer");
    return **timer;
  }

  bool virtual_time_;
  std::map<std::string, named_thing> named_;
};

int start(example::command_line& arguments) {
  const bool virtual_time = arguments.flag("--virtual-time");
  arguments.finish();
  const std::vector<statement> program = example::parse_scenario(std::cin);
  interpreter machine(virtual_time);
  rondo::run({.virtual_time = virtual_time}, &interpreter::run_body, &machine, &program);
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
