#include <rondo/io.hpp>
#include <rondo/sync.hpp>
#include <thread>

#include "support/child.hpp"
#include "support/data.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

using test::outcome_of;

namespace {

/// Gives its text in pieces of one size, and records each write. It has only what a stream must.
struct scripted_stream {
  scripted_stream(std::string text, std::size_t size) : input(std::move(text)), piece(size) {}

  task<std::size_t> read(rondo::mutable_bytes into) {
    const std::size_t count = input.copy(into.data(), std::min(piece, into.size()), position);
    position += count;
    co_return count;
  }
  task<> write(rondo::const_bytes bytes) {
    writes.emplace_back(bytes.view());
    co_return;
  }
  task<> shutdown() { return write("<end>"); }

  std::string input;
  std::size_t piece;
  std::size_t position = 0;
  test::trace writes;
};
static_assert(rondo::stream<scripted_stream>);

}  // namespace

VIRTUAL_TEST("a reader gives the same records however the input is split") {
  for (const std::size_t piece : {1U, 2U, 3U, 7U, 100U}) {
    scripted_stream source("one\r\n\ntwo\rx\nhead\r\r\n\r\n12345rest\nlast", piece);
    rondo::reader input(source);
    test::trace seen;
    for (int count = 0; count < 3; ++count) seen.push_back(*co_await input.read_line());
    seen.push_back(*co_await input.read_until("\r\n\r\n"));
    seen.emplace_back(co_await input.peek(4));
    seen.push_back(co_await input.read_exact(3));
    std::string two = "..";
    co_await input.read_exact(two);
    seen.push_back(two);
    while (const auto line = co_await input.read_line()) seen.push_back(*line);
    CHECK(seen == test::trace{"one", "", "two\rx", "head\r", "1234", "123", "45", "rest", "last"});
  }
}

VIRTUAL_TEST("a reader's limit is exact, and a failure consumes nothing") {
  for (const std::size_t piece : {1U, 100U}) {
    scripted_stream source("1234\r\n12345\n", piece);
    rondo::reader input(source, 4);
    const auto fits = co_await input.read_line();
    const auto line = co_await outcome_of(input.read_line());
    const auto exact = co_await outcome_of(input.read_exact(5));
    const std::string rest = co_await test::read_to_end(input);
    CHECK((fits == "1234" && exact.code == errc::limit_exceeded && rest == "12345\n"));
    CHECK(line.what == "read a line of over 4 bytes: Limit exceeded");
  }
}

VIRTUAL_TEST("an endless line is refused as soon as it passes the limit") {
  scripted_stream source(std::string(10 << 20, 'x'), 1000);
  rondo::reader input(source);
  const auto ended = co_await outcome_of(input.read_line());
  CHECK((ended.code == errc::limit_exceeded && source.position == 66'000));
}

VIRTUAL_TEST("input that ends in the middle of a record is an error, and is kept") {
  scripted_stream source("abc", 2);
  rondo::reader input(source);
  const auto until = co_await outcome_of(input.read_until(';'));
  const auto exact = co_await outcome_of(input.read_exact(4));
  const std::string_view rest = co_await input.peek(9);
  CHECK((until.code == errc::unexpected_end && exact.code == errc::unexpected_end));
  CHECK(rest == "abc");
}

VIRTUAL_TEST("a writer gathers small writes and passes large ones through, in order") {
  scripted_stream sink("", 1);
  rondo::writer output(sink, 4);
  for (const char* const text : {"a", "bc", "d", "e", "too large", "f"})
    co_await output.write(text);
  CHECK(output.buffered() == 1);
  co_await output.shutdown();
  CHECK(sink.writes == test::trace{"abcd", "e", "too large", "f", "<end>"});
}

LOOP_TEST("a flush that times out keeps exactly what is unsent") {
  auto pair = co_await test::connect_pair();
  const std::string large = test::noise(16 << 20);
  rondo::writer output(pair.client, large.size());
  co_await output.write(large);
  const auto timed = co_await outcome_of(rondo::with_timeout(10ms, output.flush()));
  CHECK((timed.code == errc::timed_out && output.buffered() > 0));
  const auto both = co_await rondo::when_all(output.shutdown(), test::read_to_end(pair.server));
  const bool same = std::get<1>(both) == large;
  CHECK(same);
}

TEST_CASE("writes to a stdout that is a file lose nothing beside another writer") {
  constexpr int count = 5000;
  const auto ran = test::in_child([] {
    const std::jthread other([] {
      for (int left = 20 * count; left > 0;)
        left -= static_cast<int>(::write(STDOUT_FILENO, "b", 1));
    });
    rondo::run([]() -> task<> {
      for (int left = count; left > 0; --left) co_await rondo::standard_output().write("a");
    });
  });
  CHECK((std::ranges::count(ran.output, 'a') == count && ran.output.size() == 21 * count));
}

VIRTUAL_TEST("a memory stream keeps order, pushes back, and splits reads as asked") {
  auto ends = rondo::memory_stream::pair({.capacity = 10, .max_read = 3});
  const std::string first = test::noise(1000, 1);
  const std::string second = test::noise(1000, 2);
  auto writing = rondo::spawn([&] {
    return rondo::when_all(ends.first.write(first), ends.first.write(second),
                           ends.first.shutdown());
  });
  co_await rondo::sleep(1s);
  const rondo::buffer piece = co_await rondo::receive(ends.second);
  CHECK((!writing.done() && piece.size() == 3));
  const std::string rest = co_await test::read_to_end(ends.second);
  CHECK(std::string(piece.view()) + rest == first + second);
  co_await writing;
}

VIRTUAL_TEST("a memory stream is cancelled and closed as a socket is") {
  auto ends = rondo::memory_stream::pair({.capacity = 2});
  const auto timed = co_await outcome_of(rondo::with_timeout(1s, ends.first.write("abc")));
  const auto later = co_await outcome_of(ends.first.write("d"));
  CHECK((timed.code == errc::timed_out && later.code == errc::torn_write));
  auto reading = rondo::spawn([&] { return outcome_of(rondo::receive(ends.first)); });
  ends.first.close();
  const auto own = co_await reading;
  const auto refused = co_await outcome_of(ends.second.write("x"));
  const std::string received = co_await test::read_to_end(ends.second);
  CHECK((own.code == errc::closed && refused.code == std::errc::broken_pipe && received == "ab"));
}

VIRTUAL_TEST("read_exact into a buffer keeps what came before an early end") {
  auto ends = rondo::memory_stream::pair();
  co_await test::write_and_shut_down(ends.first, "abc");
  rondo::reader input(ends.second);
  std::string room(4, '\0');
  const test::outcome ended = co_await outcome_of(input.read_exact(room));
  CHECK((ended.code == errc::unexpected_end && input.buffered() == "abc"));
  CHECK_THROWS_WITH(rondo::memory_stream::pair({.capacity = 0}), has("must be at least 1"));
}
