#include <array>
#include <rondo/net.hpp>
#include <span>
#include <vector>

#include "support/listen.hpp"

namespace {

constexpr const char* usage = R"(usage: udp_echo [--host HOST] [--port PORT]
Sends each datagram back to its sender. The default is 127.0.0.1:7003; port 0 picks a free one.)";

rondo::task<> send_all(rondo::udp_socket& socket, std::span<const rondo::udp_message> replies) {
  while (!replies.empty()) {
    // One sender that cannot be reached is skipped, and does not end the server.
    const auto sent = co_await rondo::as_result(socket.send_many(replies));
    replies = replies.subspan(sent.value_or(1));
  }
}

rondo::task<> udp_echo(rondo::endpoint address) {
  auto socket = rondo::udp_socket::bind(address.host, address.port);
  example::announce(socket.local_address());
  constexpr std::size_t batch = 16;
  std::vector<std::array<char, 65536>> buffers(batch);
  std::array<rondo::udp_slot, batch> slots;
  std::array<rondo::udp_message, batch> replies;
  for (std::size_t index = 0; index < batch; ++index) slots[index].buffer = buffers[index];
  while (true) {
    const std::size_t count = co_await socket.receive_many(slots);
    for (std::size_t index = 0; index < count; ++index)
      replies[index] = {slots[index].bytes(), slots[index].from, slots[index].local};
    co_await send_all(socket, std::span(replies).first(count));
  }
}

int start(example::command_line& arguments) {
  const rondo::endpoint address = example::listen_address(arguments, 7003);
  arguments.finish();
  rondo::run(udp_echo, address);
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
