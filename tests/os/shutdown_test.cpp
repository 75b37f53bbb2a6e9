#include <rondo/net.hpp>
#include <rondo/net/unix_datagram.hpp>
#include <rondo/os.hpp>
#include <rondo/sync.hpp>

#include "support/child.hpp"
#include "support/data.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

namespace {

task<> block_for_ever() {
  while (::pause() < 0) {
  }
  co_return;
}

/// Serves one client with `handler`, which is sent SIGTERM once it runs.
void serve_until_signal(rondo::shutdown_options options, task<> (*handler)(rondo::drain_signal)) {
  rondo::run([&]() -> task<> {
    auto listener = test::listen_on_loopback();
    const auto client = co_await rondo::tcp_stream::connect(listener.local_address());
    const auto signalled = [handler](rondo::tcp_stream /*peer*/, const rondo::drain_signal& drain) {
      ::kill(::getpid(), SIGTERM);
      return handler(drain);
    };
    const bool drained = co_await rondo::with_graceful_shutdown(options, listener,
                                                                rondo::serve(listener, signalled));
    std::puts(drained ? "drained" : "cancelled");
  });
}

}  // namespace

TEST_CASE("exit_after fires while the loop is blocked, and says what was running") {
  const auto ran = test::in_child([] {
    rondo::run([]() -> task<> {
      co_await rondo::immediate();
      std::printf("buffered");
      rondo::exit_after(200ms, 7);
      co_await block_for_ever();
    });
  });
  CHECK(ran.status == 7);
  CHECK_THAT(ran.output, has("exiting with code 7 after 200 ms: in the check phase, in ") &&
                             has("block_for_ever") && has("buffered"));
}

TEST_CASE("exit_after stays armed through the loop's final clean-up") {
  const auto ran = test::in_child([] {
    rondo::run([]() -> task<> {
      rondo::exit_after(200ms, 3);
      rondo::spawn([] { return rondo::finally(rondo::sleep(1h).unref(), rondo::sleep(1h)); });
      co_return;
    });
  });
  CHECK(ran.status == 3);
  CHECK_THAT(ran.output, has("the loop is waiting"));
}

TEST_CASE("exit_after fires even if stderr is a full pipe") {
  const auto ran = test::in_child([] {
    auto [from, to] = rondo::detail::open_pipe();
    const std::string full(static_cast<std::size_t>(::fcntl(to.get(), F_GETPIPE_SZ)), 'x');
    if (::write(to.get(), full.data(), full.size()) > 0) ::dup2(to.get(), STDERR_FILENO);
    rondo::exit_after(1ms, 4);
    rondo::run(block_for_ever);
  });
  CHECK(ran.status == 4);
}

TEST_CASE("exit_after keeps nothing alive, and can be disarmed") {
  const auto ran = test::in_child([] {
    rondo::run([]() -> task<> {
      rondo::exit_after(1h, 5);
      rondo::exit_after(rondo::forever, 6);
      rondo::exit_after(300ms, 7).disarm();
      co_await rondo::sleep(400ms);
    });
  });
  CHECK((ran.status == 0 && ran.output.empty()));
}

TEST_CASE("a signal drains the server, which ends as soon as it is done") {
  const auto ran = test::in_child([] {
    serve_until_signal({.grace = 1h}, [](rondo::drain_signal drain) -> task<> {
      co_await drain;
      co_await rondo::sleep(1ms);
      std::puts("finished");
    });
    struct sigaction disposition{};
    ::sigaction(SIGTERM, nullptr, &disposition);
    std::printf("%d", disposition.sa_handler == SIG_DFL);
  });
  CHECK((ran.status == 0 && ran.output == "finished\ndrained\n1"));
}

TEST_CASE("a shutdown that runs out of time names what held it up") {
  const auto ran = test::in_child([] {
    serve_until_signal({.grace = 10ms, .clean_up = 2s}, [](rondo::drain_signal) -> task<> {
      co_await rondo::shield(rondo::sleep(1h));
    });
  });
  CHECK(ran.status == 1);
  CHECK_THAT(ran.output, has("shutdown is held up by: ") && has("sleep at ") && has(__FILE__));
}

TEST_CASE("work that outlasts the grace period is cancelled, and the kill deadline then ends") {
  const auto ran = test::in_child([] {
    serve_until_signal({.grace = 10ms, .clean_up = 1s},
                       [](rondo::drain_signal /*drain*/) -> task<> { co_await rondo::sleep(1h); });
    ::usleep(1'100'000);
  });
  CHECK((ran.status == 0 && ran.output == "cancelled\n"));
}

TEST_CASE("a loop that is stuck when the signal comes is ended at the deadline") {
  const auto ran = test::in_child([] {
    serve_until_signal({.grace = 100ms, .clean_up = 100ms},
                       [](rondo::drain_signal /*drain*/) { return block_for_ever(); });
  });
  CHECK(ran.status == 1);
  CHECK_THAT(ran.output, has("after 200 ms") && has("block_for_ever"));
}

TEST_CASE("a second signal exits at once") {
  const auto ran = test::in_child([] {
    serve_until_signal({.grace = 1h}, [](rondo::drain_signal drain) -> task<> {
      co_await drain;
      ::kill(::getpid(), SIGINT);
      co_await block_for_ever();
    });
  });
  CHECK(ran.status == 128 + SIGINT);
  CHECK_THAT(ran.output, has("at a second signal"));
}

TEST_CASE("with no signal, a graceful shutdown keeps nothing alive") {
  const auto never = [] { FAIL("nothing began the shutdown"); };
  CHECK(rondo::run([&] { return rondo::with_graceful_shutdown(never, rondo::immediate()); }));
  CHECK_THROWS_WITH(
      rondo::run([&] { return rondo::with_graceful_shutdown(never, rondo::sleep(1h).unref()); }),
      has("Nothing keeps the loop alive"));
}

TEST_CASE("activated sockets are taken once, and only by the process that they are for") {
  const auto ran = test::in_child([] {
    const rondo::unique_fd any(::fcntl(test::listen_on_loopback().native_handle(), F_DUPFD, 10));
    ::dup2(any.get(), 3);
    ::dup2(any.get(), 4);
    ::setenv("LISTEN_FDS", "2", 1);
    ::setenv("LISTEN_FDNAMES", "web", 1);
    ::setenv("LISTEN_PID", "1", 1);
    std::printf("%zu ", rondo::take_activated_sockets().size());
    ::setenv("LISTEN_PID", std::to_string(::getpid()).c_str(), 1);
    for (const auto& [socket, name] : rondo::take_activated_sockets())
      std::printf("%d %s %d ", socket.get(), name.c_str(), ::fcntl(socket.get(), F_GETFD));
    std::printf("%zu ", rondo::take_activated_sockets().size());
    ::setenv("LISTEN_PID", std::to_string(::getpid()).c_str(), 1);
    ::setenv("LISTEN_FDS", "two", 1);
    static_cast<void>(rondo::take_activated_sockets());
  });
  CHECK(ran.output ==
        "0 3 web 1 4 unknown 1 0 LISTEN_FDS is \"two\", not a count: Invalid argument\n");
}

TEST_CASE("notifications arrive in order though the service manager's socket is full") {
  const test::scratch_folder folder;
  const auto ran = test::in_child([&] {
    ::setenv("NOTIFY_SOCKET", (folder / "manager").c_str(), 1);
    auto manager = rondo::unix_datagram::bind(folder / "manager");
    int fillers = 0;
    for (bool room = true; room; fillers += room ? 1 : 0) {
      const rondo::unique_fd other(::socket(AF_UNIX, SOCK_DGRAM, 0));
      const rondo::unix_address to(folder / "manager");
      room = ::sendto(other.get(), "-", 1, MSG_DONTWAIT, to.data(), to.size()) == 1;
    }
    rondo::notify_service_manager("READY=1");
    rondo::notify_service_manager("STOPPING=1");
    rondo::run([&]() -> task<> {
      std::array<char, 20> text{};
      for (int index = 0; index < fillers + 2; ++index) {
        const auto received = co_await manager.receive_from(text);
        if (index >= fillers) std::printf("%.*s ", static_cast<int>(received.size), text.data());
      }
    });
  });
  CHECK(ran.output == "READY=1 STOPPING=1 ");
}
