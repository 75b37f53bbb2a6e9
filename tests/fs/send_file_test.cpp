#include <rondo/fs.hpp>
#include <rondo/io.hpp>
#include <rondo/sync.hpp>

#include "support/data.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

namespace fs = rondo::fs;
using test::outcome_of;

namespace {

task<fs::file> file_holding(std::string_view bytes) {
  fs::temp_file made = co_await fs::make_temp_file();
  co_await fs::remove(made.path);
  co_await made.file.write_at(bytes, 0);
  co_return std::move(made.file);
}

template <class Sink, class Source>
task<> check_ranges(Sink& sink, Source& source) {
  const std::string bytes = test::noise(3'000'000);
  fs::file file = co_await file_holding(bytes);
  fs::file sizeless = co_await fs::open("/proc/version");
  const std::string version = co_await fs::read_file("/proc/version");
  // The first range is then read from the disk, and the second from the cache.
  co_await file.sync();
  ::posix_fadvise(file.native_handle(), 0, 0, POSIX_FADV_DONTNEED);
  auto received = rondo::spawn([&] { return test::read_to_end(source); });
  const std::uint64_t all = co_await rondo::send_file(sink, file);
  const std::uint64_t part = co_await rondo::send_file(sink, file, 7, 2'000'000);
  const std::uint64_t none = co_await rondo::send_file(sink, file, 7, 0);
  co_await rondo::send_file(sink, sizeless);
  const auto beyond = co_await outcome_of(rondo::send_file(sink, file, bytes.size() - 2, 3));
  sink.close();
  const std::string got = co_await received;
  const std::uint64_t position = co_await file.seek(0, SEEK_CUR);
  CHECK((all == bytes.size() && part == 2'000'000 && none == 0 && position == 0));
  CHECK(beyond.code == errc::unexpected_end);
  CHECK((got == bytes + bytes.substr(7, 2'000'000) + version + bytes.substr(bytes.size() - 2)));
}

}  // namespace

LOOP_TEST("send_file sends ranges to a socket, a pipe and any other stream") {
  auto pair = co_await test::connect_pair();
  co_await check_ranges(pair.client, pair.server);
  auto pipe = rondo::make_pipe();
  co_await check_ranges(pipe.second, pipe.first);
  pipe = rondo::make_pipe();
  rondo::any_stream erased(std::move(pipe.second));
  co_await check_ranges(erased, pipe.first);
}

LOOP_TEST("send_file waits for a slow reader that has half-closed") {
  const std::string bytes = test::noise(4 << 20);
  fs::file file = co_await file_holding(bytes);
  auto pair = co_await test::connect_pair();
  pair.server.set_send_buffer_size(65536);
  co_await pair.client.shutdown();
  auto sending = rondo::spawn([&] { return rondo::send_file(pair.server, file); });
  std::string received;
  for (int reads = 0; received.size() < bytes.size(); ++reads) {
    if (reads % 16 == 0) co_await rondo::sleep(2ms);
    const rondo::buffer piece = co_await pair.client.receive();
    received += piece.view();
  }
  co_await sending;
  CHECK((received == bytes));
}

LOOP_TEST("send_file to a peer that has gone is an error, not a signal") {
  const std::string bytes = test::noise(1 << 20);
  fs::file file = co_await file_holding(bytes);
  auto pair = co_await test::connect_pair();
  pair.client.close();
  test::outcome ended;
  while (!ended.code) ended = co_await outcome_of(rondo::send_file(pair.server, file));
  CHECK((ended.code == std::errc::broken_pipe || ended.code == std::errc::connection_reset));
  auto pipe = rondo::make_pipe();
  pipe.first.close();
  ended = co_await outcome_of(rondo::send_file(pipe.second, file));
  CHECK(ended.what == "send a file to pipe: Broken pipe");
  CHECK(std::signal(SIGPIPE, SIG_DFL) == SIG_DFL);
}

LOOP_TEST("send_file that is cancelled part-way, or loses its file, fails later writes") {
  const std::string bytes = test::noise(3 << 20);
  for (const bool by_cancelling : {true, false}) {
    fs::file file = co_await file_holding(bytes);
    auto pipe = rondo::make_pipe();
    auto sending = rondo::spawn([&] { return rondo::send_file(pipe.second, file); });
    co_await rondo::wait_readable(pipe.first.native_handle());
    if (by_cancelling) sending.cancel();
    file = {};
    auto received = rondo::spawn([&] { return test::read_to_end(pipe.first); });
    const auto ended = co_await rondo::as_result(sending);
    const auto later = co_await outcome_of(pipe.second.write("x"));
    pipe.second.close();
    const std::string got = co_await received;
    CHECK((ended.error() == errc::closed) == !by_cancelling);
    CHECK(later.code == errc::torn_write);
    CHECK((bytes.starts_with(got) && got.size() < bytes.size()));
  }
}
