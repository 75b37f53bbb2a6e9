#include <strings.h>

#include <chrono>
#include <cstdint>
#include <limits>
#include <rondo/io.hpp>
#include <rondo/net/serve.hpp>
#include <rondo/sync.hpp>
#include <rondo/time.hpp>
#include <span>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "support/listen.hpp"
#include "support/resp.hpp"

namespace {

constexpr const char* usage = R"(usage: kv_server [--host HOST] [--port PORT]
A key-value store for redis-cli and redis-benchmark: PING, ECHO, GET, SET with PX or EX, DEL, INCR,
DBSIZE and QUIT. The default is 127.0.0.1:6379; port 0 picks a free one.)";

using namespace std::chrono_literals;
namespace resp = example::resp;

class store {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }

  std::string* find(const std::string& key) {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    // A key's time may be up a moment before its timer gets to run.
    const rondo::time_point end = found->second.end;
    return end == never || rondo::now() < end ? &found->second.value : nullptr;
  }

  void set(const std::string& key, std::string value, rondo::delay lifetime = rondo::forever) {
    entry& stored = entries_[key];
    stored.value = std::move(value);
    stored.expiry.cancel();
    stored.end = lifetime == rondo::forever ? never : lifetime.after(rondo::now());
    if (stored.end != never) stored.expiry = rondo::spawn(&store::expire, this, key, stored.end);
  }

  bool erase(const std::string& key) {
    const bool existed = find(key) != nullptr;
    if (auto node = entries_.extract(key)) node.mapped().expiry.cancel();
    return existed;
  }

 private:
  static constexpr rondo::time_point never = rondo::time_point::max();

  struct entry {
    std::string value;
    rondo::time_point end = never;
    rondo::job<> expiry;
  };

  // Unref'd, so that keys with time left do not keep a stopped server running.
  rondo::task<> expire(std::string key, rondo::time_point end) {
    co_await rondo::sleep_until(end).unref();
    entries_.erase(key);
  }

  std::unordered_map<std::string, entry> entries_;
};

using arguments = std::span<std::string>;

bool is(const std::string& word, std::string_view keyword) noexcept {
  return word.size() == keyword.size() &&
         ::strncasecmp(word.c_str(), keyword.data(), keyword.size()) == 0;
}

std::int64_t integer(const std::string& text) {
  if (const auto number = resp::to_integer(text)) return *number;
  throw std::invalid_argument("value is not an integer or out of range");
}

rondo::delay lifetime(arguments options) {
  if (options.empty()) return rondo::forever;
  if (options.size() != 2 || !(is(options[0], "PX") || is(options[0], "EX")))
    throw std::invalid_argument("syntax error");
  const std::int64_t count = integer(options[1]);
  if (count <= 0) throw std::invalid_argument("invalid expire time in 'set' command");
  if (is(options[0], "EX")) return std::chrono::seconds(count);
  return std::chrono::milliseconds(count);
}

std::int64_t increment(store& data, const std::string& key) {
  std::string* const value = data.find(key);
  if (value == nullptr) {
    data.set(key, "1");
    return 1;
  }
  const std::int64_t before = integer(*value);
  if (before == std::numeric_limits<std::int64_t>::max())
    throw std::invalid_argument("increment or decrement would overflow");
  *value = std::to_string(before + 1);
  return before + 1;
}

/// Throws `std::invalid_argument` for a command that is well-formed but wrong.
void execute(store& data, const std::string& name, arguments args, std::string& reply) {
  const auto named = [&](std::string_view keyword, std::size_t least, std::size_t most) {
    if (!is(name, keyword)) return false;
    if (args.size() >= least && args.size() <= most) return true;
    throw std::invalid_argument("wrong number of arguments for '" + name + "' command");
  };
  if (named("GET", 1, 1)) {
    if (const std::string* const value = data.find(args[0]))
      resp::add_bulk(reply, *value);
    else
      reply += "$-1\r\n";
  } else if (named("SET", 2, args.size())) {
    data.set(args[0], std::move(args[1]), lifetime(args.subspan(2)));
    reply += "+OK\r\n";
  } else if (named("INCR", 1, 1)) {
    resp::add_integer(reply, increment(data, args[0]));
  } else if (named("DEL", 1, args.size())) {
    std::int64_t erased = 0;
    for (const std::string& key : args) erased += data.erase(key) ? 1 : 0;
    resp::add_integer(reply, erased);
  } else if (named("PING", 0, 1) || named("ECHO", 1, 1)) {
    if (args.empty())
      reply += "+PONG\r\n";
    else
      resp::add_bulk(reply, args[0]);
  } else if (named("DBSIZE", 0, 0)) {
    resp::add_integer(reply, static_cast<std::int64_t>(data.size()));
  } else {
    throw std::invalid_argument("unknown command '" + name + "'");
  }
}

class session {
 public:
  explicit session(store& data) noexcept : data_(data) {}

  /// Answers commands from `input` until it runs out, or `reply` is large enough to send. False
  /// if the connection must end after this reply.
  bool answer(std::string_view& input, std::string& reply) {
    try {
      while (reply.size() < rondo::buffer::receive_size && parser_.next(input)) {
        std::vector<std::string>& command = parser_.command();
        if (is(command[0], "QUIT")) {
          reply += "+OK\r\n";
          return false;
        }
        answer_one(command, reply);
      }
      return true;
    } catch (const resp::protocol_error& problem) {
      resp::add_error(reply, problem.what());
      return false;
    }
  }

 private:
  void answer_one(arguments command, std::string& reply) {
    try {
      execute(data_, command[0], command.subspan(1), reply);
    } catch (const std::invalid_argument& problem) {
      resp::add_error(reply, problem.what());
    }
  }

  store& data_;
  resp::parser parser_;
};

rondo::task<> discard_input(rondo::tcp_stream& peer) {
  while (const rondo::buffer ignored = co_await peer.receive()) {
  }
}

rondo::task<> handle_connection(rondo::tcp_stream peer, store* data) {
  session conversation(*data);
  while (const rondo::buffer received = co_await peer.receive()) {
    for (std::string_view input = received; !input.empty();) {
      std::string reply;
      const bool goes_on = conversation.answer(input, reply);
      co_await peer.write(reply);
      if (goes_on) continue;
      // Closing with input unread would send a reset, which can destroy the last reply.
      co_await peer.shutdown();
      co_await rondo::with_timeout(5s, discard_input(peer));
      co_return;
    }
  }
}

rondo::task<> kv_server(rondo::endpoint address, store* data) {
  auto listener = example::listen(address);
  co_await rondo::serve(listener, handle_connection, data);
}

int start(example::command_line& flags) {
  const rondo::endpoint address = example::listen_address(flags, 6379);
  flags.finish();
  // The expiry tasks are spawned, so what they use must outlive the main task.
  store data;
  rondo::run(kv_server, address, &data);
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
