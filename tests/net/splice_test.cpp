#include <array>
#include <rondo/io.hpp>
#include <rondo/net.hpp>
#include <rondo/sync.hpp>

#include "faults/faults.hpp"
#include "support/data.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

namespace {

/// `in.client` writes, `copy` goes from `in.server` to `out.client`, and `out.server` reads.
struct chain {
  test::connection in;
  test::connection out;
};

task<chain> make_chain() {
  chain made;
  made.in = co_await test::connect_pair();
  made.out = co_await test::connect_pair();
  co_return made;
}

task<std::uint64_t> pass_on(chain* links) {
  const std::uint64_t count = co_await rondo::copy(links->in.server, links->out.client);
  co_await links->out.client.shutdown();
  co_return count;
}

task<> send_around_urgent_byte(rondo::tcp_stream& to, std::string_view bytes) {
  co_await to.write(bytes.substr(0, bytes.size() / 2));
  while (::send(to.native_handle(), "!", 1, MSG_OOB) != 1) co_await to.writable();
  co_await test::write_and_shut_down(to, bytes.substr(bytes.size() / 2));
}

task<> write_forever(rondo::tcp_stream* to) {
  const std::string block(1 << 20, 'x');
  while (true) co_await to->write(block);
}

task<> read_some(rondo::tcp_stream& from, std::size_t count) {
  for (std::size_t got = 0; got < count;) {
    const rondo::buffer bytes = co_await from.receive();
    REQUIRE(bytes);
    got += bytes.size();
  }
}

}  // namespace

LOOP_TEST("copy splices bulk data between sockets, and loses nothing around urgent data") {
  chain links = co_await make_chain();
  const std::string bytes = test::noise(16 << 20);
  faults::so_far = {};
  const auto got = co_await rondo::when_all(pass_on(&links), test::read_to_end(links.out.server),
                                            send_around_urgent_byte(links.in.client, bytes));
  const bool same = std::get<1>(got) == bytes;
  CHECK(same);
  CHECK(std::get<0>(got) == bytes.size());
  CHECK(faults::so_far.spliced_bytes > bytes.size());
}

LOOP_TEST("copy keeps the order of bulk data and small messages") {
  chain links = co_await make_chain();
  const std::string bytes = test::noise(6 << 20);
  const auto got = co_await rondo::when_all(pass_on(&links), test::read_to_end(links.out.server),
                                            test::send_in_pieces(links.in.client, bytes, 100'000));
  const bool same = std::get<1>(got) == bytes;
  CHECK(same);
}

LOOP_TEST("a reset at either end of a splice is an error, and no signal or orderly end") {
  for (const bool at_source : {true, false}) {
    chain links = co_await make_chain();
    auto writing = rondo::spawn(write_forever, &links.in.client);
    auto copying = rondo::spawn(pass_on, &links);
    co_await read_some(links.out.server, 4 << 20);
    writing.cancel();
    co_await test::outcome_of(std::move(writing));
    (at_source ? links.in.client : links.out.server).reset();
    auto reading = rondo::spawn(test::read_to_end<rondo::tcp_stream>, std::ref(links.out.server));
    // The socket is torn for rondo's own writes, and the copy needs something to send.
    if (!at_source) ::send(links.in.client.native_handle(), "more", 4, MSG_NOSIGNAL);
    const test::outcome ended = co_await test::outcome_of(std::move(copying));
    CHECK(rondo::is_disconnect(ended.code));
    links.out.client.close();
    co_await test::outcome_of(std::move(reading));
  }
}

LOOP_TEST("a copy that has fallen idle holds no pipe") {
  chain links = co_await make_chain();
  const std::size_t before = test::open_descriptors();
  auto copying = rondo::spawn(pass_on, &links);
  const std::string bytes(4 << 20, 'x');
  co_await rondo::when_all(links.in.client.write(bytes), read_some(links.out.server, bytes.size()));
  co_await rondo::sleep(30ms);
  CHECK(test::open_descriptors() == before);
  co_await links.in.client.shutdown();
  const std::uint64_t count = co_await copying;
  CHECK(count == bytes.size());
}

LOOP_TEST("past the limit on pipes, a splice_pipe leaves the bytes to a plain read") {
  test::connection pair = co_await test::connect_pair();
  const std::string bytes(100, 'x');
  co_await test::write_and_shut_down(pair.client, bytes);
  co_await pair.server.readable();
  std::array<rondo::lowlevel::splice_pipe, 40> pipes;
  std::size_t taken = 0;
  for (rondo::lowlevel::splice_pipe& each : pipes) taken += each.fill(pair.server, 1);
  const std::string rest = co_await test::read_to_end(pair.server);
  CHECK(taken == 32);
  CHECK(rest.size() == 68);
}
