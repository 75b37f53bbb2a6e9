#include <fcntl.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>

#include <array>
#include <cstdlib>
#include <rondo/fs.hpp>
#include <rondo/io.hpp>
#include <rondo/io/terminal.hpp>
#include <rondo/sync.hpp>
#include <span>
#include <thread>

#include "support/child.hpp"
#include "support/data.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

using rondo::unique_fd;
using test::outcome_of;

static_assert(rondo::stream<rondo::pipe_stream> && rondo::stream<rondo::fs::file> &&
              rondo::stream<rondo::stdio_stream> && rondo::stream<rondo::any_stream>);

namespace {

/// A way to a child's stdin or from its stdout. Both ends are blocking.
struct duct {
  unique_fd from;
  unique_fd to;
};

duct open_duct(std::string_view kind) {
  std::array<int, 2> ends{-1, -1};
  termios raw{};
  ::cfmakeraw(&raw);
  raw.c_cflag |= CREAD;
  if (kind == "pipe") REQUIRE(::pipe(ends.data()) == 0);
  if (kind == "socket") REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  if (kind == "terminal") REQUIRE(::openpty(&ends[0], &ends[1], nullptr, &raw, nullptr) == 0);
  return {unique_fd(ends[0]), unique_fd(ends[1])};
}

std::string record(std::size_t number) { return test::noise(100'000, number); }

std::string all_records() {
  std::string all;
  for (std::size_t number = 0; number < 8; ++number) all += record(number);
  return all;
}

task<> print(std::string text) { co_await rondo::standard_output().write(text); }

// The main task ends first, and the loop stays for the writes.
task<> print_records() {
  const int flags = ::fcntl(STDOUT_FILENO, F_GETFL);
  for (std::size_t number = 0; number < 8; ++number) rondo::spawn(print, record(number));
  co_await rondo::immediate();
  if (::fcntl(STDOUT_FILENO, F_GETFL) != flags) throw std::runtime_error("the flags changed");
}

test::child_result print_records_to(int fd, bool may_reopen = true) {
  return test::in_child([&] {
    ::dup2(fd, STDOUT_FILENO);
    if (!may_reopen) {
      ::fchmod(fd, 0);
      test::become_ordinary_user();
    }
    try {
      rondo::run(print_records);
    } catch (const std::exception& failure) {
      std::fputs(failure.what(), stderr);
    }
  });
}

task<> copy_input() { co_await rondo::copy(rondo::standard_input(), rondo::standard_output()); }

task<> wait_for_idle_input() {
  std::array<char, 8> bytes{};
  rondo::stdio_stream& input = rondo::standard_input();
  const auto ended = co_await outcome_of(rondo::with_timeout(5ms, input.read(bytes)));
  std::printf("%s, %d", ended.what.c_str(), int{input.is_terminal()});
  input.unref();
  rondo::spawn(copy_input);
}

task<> write_lines(rondo::stdio_stream& sink, std::string line) {
  for (int count = 0; count < 1000; ++count) co_await sink.write(line);
}

}  // namespace

LOOP_TEST("a pipe carries more than it holds, and its end is seen") {
  auto pipe = rondo::make_pipe();
  const std::string sent = test::noise(2 << 20);
  const auto both = co_await rondo::when_all(test::read_to_end(pipe.first),
                                             test::write_and_shut_down(pipe.second, sent));
  CHECK((std::get<0>(both) == sent));
  CHECK(!pipe.second.is_open());
}

LOOP_TEST("pipe reads that race a cancellation lose nothing") {
  auto pipe = rondo::make_pipe();
  std::string received;
  for (const char byte : test::noise(300)) {
    auto reading = rondo::spawn([&] { return pipe.first.receive(); });
    if (byte % 2 == 0) co_await rondo::immediate();
    REQUIRE(::write(pipe.second.native_handle(), &byte, 1) == 1);
    reading.cancel();
    auto piece = co_await rondo::as_result(reading);
    if (!piece) piece = co_await pipe.first.receive();
    received += piece->view();
  }
  CHECK((received == test::noise(300)));
}

LOOP_TEST("writing to a pipe that nobody reads is an error, not a signal") {
  auto pipe = rondo::make_pipe();
  const std::string large(1 << 20, 'x');
  auto stuck = rondo::spawn([&] { return outcome_of(pipe.second.write(large, large)); });
  pipe.first.close();
  const auto ended = co_await stuck;
  CHECK(ended.what == "write pipe: Broken pipe");
  CHECK(std::signal(SIGPIPE, SIG_DFL) == SIG_DFL);
}

LOOP_TEST("a pipe can be released and adopted, but a file cannot pass for one") {
  auto pipe = rondo::make_pipe();
  auto heir = rondo::pipe_stream::adopt(pipe.second.release());
  co_await test::write_and_shut_down(heir, "x");
  const std::string received = co_await test::read_to_end(pipe.first);
  CHECK(received == "x");
  CHECK_THROWS_WITH(rondo::pipe_stream::adopt(unique_fd(::memfd_create("file", 0))),
                    has("not a pipe"));
}

LOOP_TEST("any_stream owns or borrows a stream, and closing it ends its waiters") {
  auto pair = co_await test::connect_pair();
  rondo::any_stream borrowed(std::ref(pair.client));
  rondo::any_stream owned(std::move(pair.server));
  CHECK(borrowed.target<rondo::tcp_stream>() == &pair.client);
  CHECK(owned.target<rondo::pipe_stream>() == nullptr);
  co_await test::write_and_shut_down(owned, "one");
  const std::string received = co_await test::read_to_end(borrowed);
  CHECK(received == "one");
  borrowed.close();
  CHECK(pair.client.is_open());
  std::array<char, 8> bytes{};
  const auto late = co_await outcome_of(rondo::with_timeout(1ms, owned.read(bytes)));
  CHECK(late.code == errc::timed_out);
  auto waiting = rondo::spawn([&] { return outcome_of(owned.read(bytes)); });
  co_await owned.close();
  const auto ended = co_await waiting;
  CHECK(ended.code == errc::closed);
  CHECK_THROWS_WITH(owned.write("x"), "write a stream: Closed");
}

TEST_CASE("any_stream passes unref on, or says that its stream has none") {
  rondo::run([]() -> task<> {
    auto pair = co_await test::connect_pair();
    rondo::any_stream borrowed(std::ref(pair.client));
    borrowed.unref();
    CHECK_FALSE(pair.client.has_ref());
    borrowed.ref();
    CHECK(borrowed.has_ref());
    // The loop would never end if this read, whose peer stays open, kept it alive.
    rondo::spawn(
        [](rondo::any_stream idle, rondo::tcp_stream) -> task<> { co_await idle.receive(); },
        rondo::any_stream(std::move(pair.server)).unref(), std::move(pair.client));
    rondo::any_stream in_memory(rondo::memory_stream::pair().first);
    CHECK_THROWS_AS(in_memory.unref(), rondo::usage_error);
  });
}

LOOP_TEST("a foreign descriptor is ready for as long as it is, and keeps its flags") {
  const duct ends = open_duct("socket");
  rondo::fd_watcher watcher(ends.from.get());
  co_await watcher.writable();
  for (int round = 0; round < 3; ++round) {
    const auto quiet = co_await outcome_of(rondo::with_timeout(1ms, watcher.readable()));
    CHECK(quiet.what ==
          "wait to read descriptor " + std::to_string(ends.from.get()) + ": Timed out");
    auto waiting = rondo::spawn([&] { return watcher.readable(); });
    char byte = 'x';
    REQUIRE(::write(ends.to.get(), &byte, 1) == 1);
    co_await waiting;
    co_await watcher.readable();
    co_await rondo::wait_readable(ends.from.get());
    REQUIRE(::read(ends.from.get(), &byte, 1) == 1);
  }
  auto waiting = rondo::spawn([&] { return outcome_of(watcher.readable()); });
  watcher.close();
  const auto ended = co_await waiting;
  CHECK(ended.code == errc::closed);
  CHECK(::fcntl(ends.from.get(), F_GETFL) == O_RDWR);
  CHECK_THROWS_WITH(rondo::fd_watcher(-1), "watch descriptor -1: Bad file descriptor");
}

LOOP_TEST("a foreign descriptor becomes writable, a hang-up counts, and a file is always ready") {
  duct ends = open_duct("socket");
  std::array<char, 4096> bytes{};
  while (::send(ends.to.get(), bytes.data(), bytes.size(), MSG_DONTWAIT) > 0) continue;
  auto waiting = rondo::spawn(rondo::wait_writable, ends.to.get());
  co_await rondo::sleep(1ms);
  CHECK(!waiting.done());
  while (::recv(ends.from.get(), bytes.data(), bytes.size(), MSG_DONTWAIT) > 0) continue;
  co_await waiting;
  waiting = rondo::spawn(rondo::wait_readable, ends.from.get());
  ends.to.reset();
  co_await waiting;
  const unique_fd file(::memfd_create("file", 0));
  co_await rondo::wait_readable(file.get());
}

TEST_CASE("stdout gets every write whole and in order, and its flags never change") {
  const std::string kind = GENERATE("pipe", "socket", "terminal");
  const bool may_reopen = GENERATE(true, false);
  CAPTURE(kind, may_reopen);
  duct ends = open_duct(kind);
  std::string received;
  std::array<char, 4096> bytes{};
  std::thread reader([&] {
    for (ssize_t count = 0; (count = ::read(ends.from.get(), bytes.data(), bytes.size())) > 0;)
      received.append(bytes.data(), static_cast<std::size_t>(count));
  });
  const auto ended = print_records_to(ends.to.get(), may_reopen);
  const int flags = ::fcntl(ends.to.get(), F_GETFL);
  ends.to.reset();
  reader.join();
  CHECK(ended.output.empty());
  CHECK((flags & O_NONBLOCK) == 0);
  CHECK((received == all_records()));
}

TEST_CASE("stdout may be a file, /dev/null, a full disk or a pipe that nobody reads") {
  CHECK((test::in_child([] { rondo::run(print_records); }).output == all_records()));
  const unique_fd null(::open("/dev/null", O_WRONLY));
  CHECK(print_records_to(null.get()).output.empty());
  const unique_fd full(::open("/dev/full", O_WRONLY));
  CHECK_THAT(print_records_to(full.get()).output, has("write stdout: No space left on device"));
  const unique_fd broken = open_duct("pipe").to;
  CHECK_THAT(print_records_to(broken.get()).output, has("write stdout: Broken pipe"));
}

TEST_CASE("stdout and stderr that share a file do not overwrite each other") {
  const auto ended = test::in_child([] {
    rondo::run([] {
      return rondo::when_all(write_lines(rondo::standard_output(), "out\n"),
                             write_lines(rondo::standard_error(), "err\n"));
    });
  });
  CHECK(ended.output.size() == 8000);
}

TEST_CASE("stdin is read to its end from a pipe, a socket or a file, and may be closed") {
  for (const char* const kind : {"pipe", "socket", "file"}) {
    duct ends = open_duct(kind);
    if (!ends.from) ends = {unique_fd(::memfd_create("file", 0)), {}};
    REQUIRE((ends.to ? ::write(ends.to.get(), "in", 2) : ::pwrite(ends.from.get(), "in", 2, 0)) ==
            2);
    ends.to.reset();
    const auto ended = test::in_child([&] {
      ::dup2(ends.from.get(), STDIN_FILENO);
      rondo::run(copy_input);
    });
    CHECK(ended.output == "in");
  }
  const auto closed = test::in_child([] {
    ::close(STDIN_FILENO);
    rondo::run(copy_input);
  });
  CHECK(closed.output == "open stdin: Bad file descriptor\n");
}

TEST_CASE("a read of idle stdin can time out, and does not hold up the exit") {
  const std::string kind = GENERATE("pipe", "socket", "terminal");
  const duct ends = open_duct(kind);
  const auto ended = test::in_child([&] {
    ::dup2(ends.from.get(), STDIN_FILENO);
    rondo::run(wait_for_idle_input);
  });
  CHECK(ended.status == 0);
  CHECK(ended.output == "read stdin: Timed out, " + std::to_string(kind == "terminal"));
}

LOOP_TEST("a literal loses its NUL, and an array that is given as a span loses nothing") {
  static constexpr char greeting[]{5, 1, 0};
  static constexpr char unterminated[]{5, 1};
  char changeable[]{1, 0};
  auto ends = rondo::make_pipe();
  co_await ends.second.write("a\0");
  co_await ends.second.write(std::span(greeting), unterminated, changeable);
  co_await ends.second.write("1", "2", "3", "4", std::string("5"));
  ends.second.close();
  const std::string all = co_await test::read_to_end(ends.first);
  CHECK(all == std::string("a\0\5\1\0\5\1\1\0", 9) + "12345");
}

LOOP_TEST("a terminal whose other side has closed ends like any stream") {
  unique_fd master(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  ::unlockpt(master.get());
  unique_fd slave(::open(::ptsname(master.get()), O_WRONLY | O_NOCTTY | O_CLOEXEC));
  REQUIRE(::write(slave.get(), "one\ndone", 8) == 8);
  slave.reset();
  auto terminal = rondo::pipe_stream::adopt(std::move(master));
  rondo::reader input(terminal);
  test::trace lines;
  while (const auto line = co_await input.read_line()) lines.push_back(*line);
  CHECK(lines == test::trace{"one", "done"});
}

TEST_CASE("a terminal tells its size, and is raw for as long as a raw_mode lives") {
  const rondo::unique_fd terminal(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  REQUIRE(terminal);
  const winsize size{.ws_row = 24, .ws_col = 132, .ws_xpixel = 0, .ws_ypixel = 0};
  ::ioctl(terminal.get(), TIOCSWINSZ, &size);
  CHECK(rondo::terminal_size(terminal.get()).columns == 132);
  CHECK(rondo::terminal_size(terminal.get()).rows == 24);
  const auto edits_lines = [&terminal] {
    termios now{};
    ::tcgetattr(terminal.get(), &now);
    return (now.c_lflag & (ICANON | ECHO)) != 0;
  };
  {
    const rondo::raw_mode raw(terminal.get());
    CHECK_FALSE(edits_lines());
  }
  CHECK(edits_lines());
  const rondo::unique_fd null(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  CHECK_THROWS_AS(rondo::raw_mode(null.get()), rondo::error);
}

LOOP_TEST("the flushes of two writers on one stream never mix") {
  auto [client, server] = co_await test::connect_pair();
  client.set_option(SOL_SOCKET, SO_SNDBUF, 4096);
  const auto send_block = [](rondo::tcp_stream& to, char letter) -> task<> {
    rondo::writer buffered(to, 1 << 20);
    const std::string block(1 << 20, letter);
    co_await buffered.write(block);
    co_await buffered.flush();
  };
  auto reading = rondo::spawn(test::read_to_end<rondo::tcp_stream>, std::ref(server));
  co_await rondo::when_all(send_block(client, 'a'), send_block(client, 'b'));
  co_await client.shutdown();
  const std::string all = co_await reading;
  CHECK(all.rfind('a') + 1 == all.find('b'));
  CHECK(all.size() == 2 << 20);
}

LOOP_TEST("a forked child that destroys a reader takes none of its parent's bytes") {
  auto [client, server] = co_await test::connect_pair();
  std::optional<rondo::reader<rondo::tcp_stream>> lines(std::in_place, server);
  auto reading = rondo::spawn([&lines] { return lines->read_line(); });
  co_await rondo::sleep(1ms);
  REQUIRE(::write(client.native_handle(), "hello\n", 6) == 6);
  test::in_child([&lines] { lines.reset(); });
  const auto line = co_await rondo::with_timeout(5s, reading);
  CHECK(line == "hello");
}
