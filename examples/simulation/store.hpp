#pragma once

// A key-value store with a write-ahead log, in which a key holds a list of values. Nothing here
// knows of the simulator.
//
//   ADD CLIENT NUMBER KEY   adds the value CLIENT-NUMBER, and answers OK once that is safe
//   GET KEY                 answers with the values, each followed by a space
//
// A client numbers its requests, and sends the next only when one has been answered.

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <rondo/fs.hpp>
#include <rondo/io.hpp>
#include <rondo/net.hpp>
#include <rondo/sync.hpp>
#include <rondo/time.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace example {

inline constexpr std::uint16_t store_port = 7004;

enum class bug : std::uint8_t { none, no_sync, blind_retry };

/// Removes and gives the first word of `text`.
inline std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word;
}

/// One line each way over a connection that is made when it is needed.
class line_client {
 public:
  explicit line_client(std::string host) : host_(std::move(host)) {}

  /// Gives nothing if the store did not answer in time. It may have acted all the same.
  rondo::task<std::optional<std::string>> ask(std::string line, rondo::delay limit) {
    auto answer = co_await rondo::as_result(rondo::with_timeout(limit, exchange(line + '\n')));
    if (answer && *answer) co_return std::move(*answer);
    // A late answer would be taken for that of the next request.
    input_.reset();
    socket_ = {};
    co_return std::nullopt;
  }

 private:
  rondo::task<std::optional<std::string>> exchange(std::string line) {
    if (!input_) {
      socket_ = co_await rondo::tcp_stream::connect(host_, store_port);
      input_.emplace(socket_);
    }
    co_await socket_.write(line);
    co_return co_await input_->read_line();
  }

  std::string host_;
  rondo::tcp_stream socket_;
  std::optional<rondo::reader<rondo::tcp_stream>> input_;
};

class store {
 public:
  explicit store(bug planted) noexcept : bug_(planted) {}

  /// Replays the log, up to a record that a crash has torn.
  rondo::task<> recover() {
    log_ = co_await rondo::fs::open("/log", {.append = true, .create = true});
    // A new file's name is safe only once its folder is synced.
    rondo::fs::file folder = co_await rondo::fs::open("/");
    co_await folder.sync();
    const std::string all = co_await rondo::fs::read_file("/log");
    std::size_t whole = 0;
    for (std::size_t end = 0; (end = all.find('\n', whole)) != std::string::npos; whole = end + 1) {
      std::string_view record = std::string_view(all).substr(whole, end - whole);
      const std::string_view sum = take_word(record);
      if (sum != checksum(record)) break;
      apply(record);
    }
    co_await log_.truncate(whole);
    co_await log_.sync();
  }

  /// `record` is what follows ADD.
  rondo::task<> add(std::string record) {
    const rondo::permit turn = co_await writing_.lock();
    if (is_repeat(record) && bug_ != bug::blind_retry) co_return;
    const std::string line = checksum(record) + ' ' + record + '\n';
    co_await log_.write(line);
    if (bug_ == bug::no_sync)
      rondo::spawn(&store::sync_later, this);
    else
      co_await log_.sync_data();
    apply(record);
  }

  [[nodiscard]] std::string get(std::string_view key) { return values_[std::string(key)]; }

 private:
  rondo::task<> sync_later() {
    co_await rondo::sleep(std::chrono::milliseconds(500));
    co_await log_.sync_data();
  }

  static std::string checksum(std::string_view record) {
    std::uint32_t sum = 1;
    for (const char each : record) sum = sum * 65'599 + static_cast<unsigned char>(each);
    return std::to_string(sum);
  }

  static std::uint64_t to_number(std::string_view text) noexcept {
    std::uint64_t number = 0;
    std::from_chars(text.begin(), text.end(), number);
    return number;
  }

  bool is_repeat(std::string_view record) {
    const std::uint64_t latest = latest_[std::string(take_word(record))];
    return to_number(take_word(record)) <= latest;
  }

  void apply(std::string_view record) {
    const std::string client(take_word(record));
    const std::string_view number = take_word(record);
    latest_[client] = to_number(number);
    values_[std::string(record)].append(client).append("-").append(number).append(" ");
  }

  bug bug_;
  rondo::fs::file log_;
  rondo::mutex writing_;
  /// Each client's last request, by which a repeat is known.
  std::map<std::string, std::uint64_t> latest_;
  std::map<std::string, std::string> values_;
};

inline rondo::task<> serve_client(rondo::tcp_stream peer, store& data, const std::string& backup) {
  rondo::reader input(peer);
  line_client replica(backup);
  while (const auto line = co_await input.read_line()) {
    std::string_view rest = *line;
    std::string answer = "OK";
    if (take_word(rest) == "GET") {
      answer = data.get(rest);
    } else {
      co_await data.add(std::string(rest));
      if (!backup.empty()) {
        const auto copied = co_await replica.ask(*line, std::chrono::seconds(1));
        answer = copied.value_or("RETRY");
      }
    }
    co_await peer.write(answer, "\n");
  }
}

/// With a `backup`, a write is answered only once that host has it too.
inline rondo::task<> run_store(std::string backup, bug planted) {
  store data(planted);
  co_await data.recover();
  auto listener = rondo::tcp_listener::bind("0.0.0.0", store_port);
  co_await rondo::serve(listener, serve_client, std::ref(data), backup);
}

}  // namespace example
