#include <chrono>
#include <cstdint>
#include <memory>
#include <rondo/io.hpp>
#include <rondo/net/serve.hpp>
#include <rondo/sync.hpp>
#include <rondo/time.hpp>
#include <string>

#include "support/listen.hpp"

namespace {

constexpr const char* usage = R"(usage: chat_server [--host HOST] [--port PORT]
Sends each line that a client types, of up to 4 KiB, to all the others. A client that stops reading
holds nobody up: it misses the oldest lines and is told so. The default is 127.0.0.1:7001.)";

constexpr std::size_t max_line = 4096;
constexpr std::size_t lines_kept = 4096;

struct message {
  std::uint64_t sender;
  std::shared_ptr<const std::string> line;
};

struct room {
  void say(std::uint64_t sender, const std::string& text) const {
    lines.send({sender, std::make_shared<const std::string>(text + '\n')});
  }

  rondo::broadcast<message> lines{lines_kept};
  std::uint64_t guests = 0;
};

/// A line is text: it must not move the cursor or ring the bell on other people's terminals.
std::string printable(std::string line) {
  for (char& each : line)
    if ((static_cast<unsigned char>(each) < ' ' && each != '\t') || each == '\x7f') each = '?';
  return line;
}

rondo::task<> listen_to(rondo::tcp_stream& peer, room& chat, std::uint64_t id, std::string name) {
  rondo::reader input(peer, max_line);
  std::size_t count = 0;
  while (const auto line = co_await input.read_line()) {
    chat.say(id, name + ": " + printable(*line));
    // Gives the others' writes a turn, so that a flood overruns only those who do not read.
    if (++count % 64 == 0) co_await rondo::immediate();
  }
}

rondo::task<> speak_to(rondo::tcp_stream& peer, room& chat, std::uint64_t id, std::string name) {
  auto subscription = chat.lines.subscribe();
  std::string batch = "* you are " + name + '\n';
  for (std::uint64_t told = 0;;) {
    const auto next = co_await rondo::as_result(subscription.receive());
    if (!next) {
      batch += "* you missed " + std::to_string(subscription.missed() - told) + " lines\n";
      told = subscription.missed();
    } else if ((*next)->sender != id) {
      batch += *(*next)->line;
    }
    if (subscription.backlog() > 0 && batch.size() < rondo::buffer::receive_size) continue;
    co_await peer.write(batch);
    batch.clear();
  }
}

rondo::task<> arrive(rondo::tcp_stream& peer, room& chat, std::uint64_t id, std::string name) {
  chat.say(id, "* " + name + " joined");
  const auto ended = co_await rondo::as_result(listen_to(peer, chat, id, name));
  if (ended.error() == rondo::errc::limit_exceeded)
    co_await rondo::with_timeout(std::chrono::seconds(1),
                                 peer.write("* your line is over 4096 bytes; goodbye\n"));
}

rondo::task<> handle_connection(rondo::tcp_stream peer, room* chat) {
  const std::uint64_t id = ++chat->guests;
  const std::string name = "guest" + std::to_string(id);
  [[maybe_unused]] const auto ended = co_await rondo::as_result(
      rondo::when_any(speak_to(peer, *chat, id, name), arrive(peer, *chat, id, name)));
  chat->say(id, "* " + name + " left");
}

rondo::task<> chat_server(rondo::endpoint address) {
  auto listener = example::listen(address);
  room chat;
  co_await rondo::serve(listener, handle_connection, &chat);
}

int start(example::command_line& arguments) {
  const rondo::endpoint address = example::listen_address(arguments, 7001);
  arguments.finish();
  rondo::run(chat_server, address);
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
