#include <sys/mman.h>
#include <sys/resource.h>

#include <array>
#include <future>
#include <rondo/fs.hpp>
#include <rondo/rondo.hpp>
#include <thread>

#include "support/child.hpp"
#include "support/data.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

using rondo::captured_output;
using rondo::child_process;
using rondo::command;
using rondo::exit_status;
using rondo::redirect;
using test::outcome_of;

namespace {

/// Neither running nor as a zombie.
bool has_no_child() {
  siginfo_t info{};
  return ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0 && errno == ECHILD;
}

bool soon_has_no_child() {
  for (int tries = 0; tries < 10'000 && !has_no_child(); ++tries) std::this_thread::sleep_for(1ms);
  return has_no_child();
}

task<std::string> output_of(command program) {
  const captured_output ran = co_await program.capture();
  CHECK(ran.errors.empty());
  co_return ran.output;
}

task<int> spawn_500_and_drop_half() {
  int wrong = 0;
  for (int batch = 0; batch < 25; ++batch) {
    std::vector<child_process> kept;
    for (int code = 0; code < 10; ++code) {
      kept.push_back(co_await command::shell("exit $1", std::to_string(batch + code)).spawn());
      co_await command("sleep", code % 2 == 0 ? "0" : "600").spawn();
    }
    int expected = batch;
    for (child_process& child : kept) {
      const exit_status status = co_await child.wait();
      wrong += status.code != expected++ ? 1 : 0;
    }
  }
  co_return wrong;
}

task<> answer_http(rondo::tcp_stream peer) {
  rondo::reader request(peer);
  const auto head = co_await request.read_until("\r\n\r\n");
  co_await peer.write("HTTP/1.0 200 OK\r\n\r\n", head->substr(0, head->find('\r')));
}

long minor_faults() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

}  // namespace

LOOP_TEST("an exit code is told apart from a signal") {
  const exit_status fine = co_await command("true").run();
  const exit_status failed = co_await command::shell("exit 143").run();
  const exit_status killed = co_await command::shell("kill $$").run();
  CHECK(fine.success());
  CHECK((failed.code == 143 && !failed.signal && !failed.success()));
  CHECK((killed.signal == SIGTERM && !killed.code && !killed.success()));
  CHECK(failed.to_string() == "exited with code 143");
  CHECK(killed.to_string() == "was killed by SIGTERM");
}

LOOP_TEST("words reach the child as they are, also through a shell") {
  const std::string awkward = "$(echo no) 'a b' \"*\";\n";
  const std::vector<std::string> more{"", "-x"};
  const std::string direct = co_await output_of(command("printf", "[%s]").arg(awkward).args(more));
  const std::string shelled = co_await output_of(command::shell("printf '[%s]' \"$1\"", awkward));
  CHECK(direct == '[' + awkward + "][][-x]");
  CHECK(shelled == '[' + awkward + ']');
}

LOOP_TEST("the environment, the directory and the child's PATH are as asked") {
  const test::scratch_folder folder;
  co_await rondo::fs::symlink("/bin/pwd", folder / "here");
  const std::string only = co_await output_of(command("env").clear_env().env("A", "b=c"));
  const std::string changed = co_await output_of(
      command::shell("echo ${HOME-unset} $PATH").env("HOME", "x").unset_env("HOME"));
  const std::string found =
      co_await output_of(command("here").env("PATH", "/no/bin:.").directory(folder.path()));
  CHECK(only == "A=b=c\n");
  CHECK(changed == "unset " + std::string(std::getenv("PATH")) + '\n');
  CHECK(found == std::filesystem::canonical(folder.path()).native() + '\n');
}

LOOP_TEST("a spawn that fails names the program and the cause") {
  const auto check = [](const test::outcome& ended, const char* what) {
    CHECK(ended.what == what);
  };
  const std::string with_nul("a\0b", 3);
  check(co_await outcome_of(command("no-such-program").capture()),
        "spawn no-such-program: No such file or directory");
  check(co_await outcome_of(command("/no/program").run()),
        "spawn /no/program: No such file or directory");
  check(co_await outcome_of(command("/dev/null").run()), "spawn /dev/null: Permission denied");
  check(co_await outcome_of(command("true").directory("/no/folder").run()),
        "spawn true in /no/folder: No such file or directory");
  check(co_await outcome_of(command("true", with_nul).run()),
        "spawn true with a NUL in an argument: Invalid argument");
  check(co_await outcome_of(command("true").pass(3, -1).run()),
        "spawn true, preparing its descriptors: Bad file descriptor");
  const auto unserved = co_await outcome_of(command("true").output(redirect::pipe()).run());
  CHECK_THAT(unserved.what, has("use spawn or capture"));
  CHECK_THROWS_WITH(command("true").env("A=B", ""), has("a variable named \"A=B\""));
  CHECK(has_no_child());
}

LOOP_TEST("a child has no signal blocked or ignored, and only the descriptors asked for") {
  const rondo::signal_watcher watcher(SIGTERM);
  const rondo::unique_fd inheritable(::open("/dev/null", O_RDONLY));
  const auto earlier = std::signal(SIGUSR2, SIG_IGN);
  const std::string masks =
      co_await output_of(command("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"));
  std::signal(SIGUSR2, earlier);
  const std::string descriptors =
      co_await output_of(command::shell("ls /proc/$$/fd; :").pass(50, inheritable.get()));
  CHECK(masks == "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
  CHECK(descriptors == "0\n1\n2\n50\n");
}

LOOP_TEST("streams go to pipes, files, each other or nowhere, and descriptors can swap numbers") {
  const test::scratch_folder folder;
  auto log = co_await rondo::fs::open(folder / "log", {.write = true, .create = true});
  co_await command::shell("echo out; echo err >&2; cat")
      .input(redirect::null())
      .output(redirect::descriptor(log.native_handle()))
      .errors(redirect::output())
      .run();
  const std::string logged = co_await rondo::fs::read_file(folder / "log");
  CHECK(logged == "out\nerr\n");
  auto first = rondo::make_pipe();
  auto second = rondo::make_pipe();
  const int one = first.second.native_handle();
  const int other = second.second.native_handle();
  co_await command::shell("echo 1 >/dev/fd/$1; echo 2 >/dev/fd/$2", std::to_string(one),
                          std::to_string(other))
      .pass(one, other)
      .pass(other, one)
      .run();
  const auto got = co_await rondo::when_all(first.first.receive(), second.first.receive());
  CHECK(std::get<0>(got).view() == "2\n");
  CHECK(std::get<1>(got).view() == "1\n");
}

LOOP_TEST("10 MiB go through a child that echoes to stdout and stderr") {
  const std::string sent = test::noise(10 << 20);
  const captured_output ran = co_await command("tee", "/dev/stderr").capture({.input = sent});
  CHECK((ran.status.success() && ran.output == sent && ran.errors == sent));
  const captured_output deaf = co_await command("true").capture({.input = sent});
  CHECK(deaf.status.success());
}

LOOP_TEST("output past the limit kills the child") {
  const captured_output exact = co_await command("echo", "abc").capture({.limit = 4});
  const auto ended = co_await outcome_of(command("yes").capture({.limit = 100'000}));
  CHECK(exact.output == "abc\n");
  CHECK(ended.what == "run yes, which wrote over 100000 bytes: Limit exceeded");
  CHECK(has_no_child());
}

LOOP_TEST("writing to a child that has gone is an error, not a signal") {
  child_process child = co_await command("true").input(redirect::pipe()).spawn();
  co_await child.wait();
  const auto ended = co_await outcome_of(child.input.write("x"));
  CHECK(ended.what == "write stdin of true: Broken pipe");
  CHECK(std::signal(SIGPIPE, SIG_DFL) == SIG_DFL);
}

LOOP_TEST("a child's exit and the end of its pipe are separate") {
  child_process shell = co_await command::shell("exec 3<&0; cat <&3 &")
                            .input(redirect::pipe())
                            .output(redirect::pipe())
                            .spawn();
  const exit_status status = co_await shell.wait();
  co_await test::write_and_shut_down(shell.input, "after the exit");
  const std::string echoed = co_await test::read_to_end(shell.output);
  CHECK(status.success());
  CHECK(echoed == "after the exit");
}

LOOP_TEST("cancelling, a timeout and kill_group each end the whole process group") {
  for (const std::string_view how : {"cancel", "timeout", "kill_group"}) {
    // The sleeper holds this pipe, so its end shows that the sleeper is gone.
    auto pipe = rondo::make_pipe();
    command job = command::shell("sleep 600 & echo started >&3");
    job.process_group().pass(3, pipe.second.native_handle());
    if (how == "cancel") {
      co_await rondo::when_any(job.capture(), pipe.first.receive());
    } else if (how == "timeout") {
      const captured_output ran = co_await job.capture({.timeout = 50ms});
      CHECK(ran.timed_out);
    } else {
      child_process child = co_await job.session().spawn();
      co_await pipe.first.receive();
      CHECK(child.kill_group());
      co_await child.wait();
    }
    CHECK(has_no_child());
    pipe.second.close();
    co_await test::read_to_end(pipe.first);
  }
}

LOOP_TEST("cancelling run at any moment kills and reaps the child") {
  const command sleeper("sleep", "600");
  const auto late = co_await outcome_of(rondo::with_timeout(5ms, sleeper.run()));
  CHECK(late.what == "run sleep: Timed out");
  for (int round = 0; round < 40; ++round) {
    co_await rondo::when_any(sleeper.run(), rondo::sleep_until(rondo::now() + round * 50us));
    co_await rondo::when_any(sleeper.capture(), rondo::sleep_until(rondo::now() + round * 50us));
    REQUIRE(has_no_child());
  }
}

LOOP_TEST("a cancelled wait leaves the child running, and any number of waits get its status") {
  child_process child = co_await command("sleep", "600").spawn();
  const auto late = co_await outcome_of(rondo::with_timeout(1ms, child.wait()));
  CHECK(late.what == "wait for sleep (process " + std::to_string(child.pid()) + "): Timed out");
  CHECK(!child.try_wait());
  CHECK_THROWS_AS(child.kill_group(), rondo::usage_error);
  auto both = rondo::spawn([&] { return rondo::when_all(child.wait(), child.wait()); });
  CHECK(child.kill(SIGINT));
  const auto statuses = co_await both;
  CHECK(std::get<0>(statuses).signal == SIGINT);
  CHECK((std::get<1>(statuses) == child.try_wait()));
  CHECK(!child.kill());
}

TEST_CASE("a handle that goes, within its loop or after it, takes the child along") {
  const command sleeper("sleep", "600");
  rondo::run([&]() -> task<> {
    child_process child = co_await sleeper.spawn();
    auto waiting = rondo::spawn([&] { return outcome_of(child.wait()); });
    child = {};
    const auto ended = co_await waiting;
    // The child may die before the wait has been taken back.
    CHECK((ended.code == errc::closed || ended.what.empty()));
  });
  CHECK(has_no_child());
  rondo::run([&] { return sleeper.spawn(); });
  CHECK(has_no_child());
  rondo::run([&]() -> task<> {
    child_process child = co_await sleeper.spawn();
    child.unref();
    rondo::spawn([](child_process owned) -> task<> { co_await owned.wait(); }, std::move(child));
  });
  CHECK(has_no_child());
}

TEST_CASE("a detached child runs on, does not hold the loop, and is reaped with or without one") {
  const pid_t survivor = rondo::run([]() -> task<pid_t> {
    child_process brief = co_await command("cat").input(redirect::pipe()).spawn();
    brief.detach();
    brief.input.close();
    while (!has_no_child()) co_await rondo::sleep(1ms);
    child_process lasting = co_await command("sleep", "600").spawn();
    const pid_t pid = lasting.pid();
    lasting.detach();
    co_return pid;
  });
  siginfo_t ended{};
  REQUIRE(::waitid(P_PID, static_cast<id_t>(survivor), &ended, WEXITED | WNOHANG | WNOWAIT) == 0);
  CHECK(ended.si_pid == 0);
  REQUIRE(::kill(survivor, SIGTERM) == 0);
  CHECK(soon_has_no_child());
}

TEST_CASE("two loops and plain fork each get their own children's statuses") {
  const pid_t own = ::fork();
  if (own == 0) ::_exit(42);
  const auto on_a_loop = [] { return rondo::run(spawn_500_and_drop_half); };
  auto other = std::async(std::launch::async, on_a_loop);
  CHECK(on_a_loop() == 0);
  CHECK(other.get() == 0);
  int status = 0;
  REQUIRE(::waitpid(own, &status, 0) == own);
  CHECK(WEXITSTATUS(status) == 42);
  CHECK(has_no_child());
}

// A fork would write-protect every page, which is the cost that grows with the heap.
LOOP_TEST("a spawn does not touch the heap's pages") {
  constexpr std::size_t pages = 8192;
  constexpr std::size_t page_size = 4096;
  auto* const heap = static_cast<char*>(::mmap(nullptr, pages * page_size, PROT_READ | PROT_WRITE,
                                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ::madvise(heap, pages * page_size, MADV_NOHUGEPAGE);
  std::memset(heap, 1, pages * page_size);
  co_await command("true").run();
  const long before = minor_faults();
  for (std::size_t page = 0; page < pages; ++page) heap[page * page_size] = 2;
  const long after = minor_faults();
  ::munmap(heap, pages * page_size);
  CHECK(after - before < long{pages / 2});
}

LOOP_TEST("curl, as a child, gets its reply from a server on the same loop") {
  auto listener = test::listen_on_loopback();
  auto server = rondo::spawn([&] { return rondo::serve(listener, answer_http); });
  const std::string url = "http://" + listener.local_address().to_string() + "/hello";
  const std::string reply = co_await output_of(command("curl", "-qsS", "--noproxy", "*", url));
  listener.close();
  co_await server;
  CHECK(reply == "GET /hello HTTP/1.1");
}

LOOP_TEST("a command can be made of a list of words, which must not be empty") {
  const std::vector<std::string> words{"echo", "a b", "c"};
  const rondo::captured_output ran = co_await rondo::command(words).capture();
  CHECK(ran.output == "a b c\n");
  CHECK_THROWS_WITH(rondo::command(std::vector<std::string>()), has("no words"));
}

LOOP_TEST("a redirection or a signal that makes no sense is refused by name") {
  CHECK_THROWS_WITH(rondo::command("true").input(rondo::redirect::output()),
                    has("only a child's stderr"));
  CHECK_THROWS_WITH(rondo::command("true").pass(-1, 0), has("with descriptor -1"));
  rondo::child_process child = co_await rondo::command("sleep", "60").spawn();
  CHECK_THROWS_WITH(child.kill(9999), has("to sleep (process") && has("Invalid argument"));
}

LOOP_TEST("an executable script with no #! line is run by the shell") {
  const test::scratch_folder folder;
  co_await rondo::fs::write_file(folder / "greet", "echo \"hello $1\"\n");
  co_await rondo::fs::chmod(folder / "greet", 0755);
  const captured_output by_path = co_await command(folder / "greet", "a; b").capture();
  const captured_output by_name =
      co_await command("greet", "c").env("PATH", folder.path()).capture();
  CHECK((by_path.output == "hello a; b\n" && by_name.output == "hello c\n"));
}

LOOP_TEST("a child runs as the user and group that it is given, or not at all") {
  const rondo::command ask = rondo::command::shell("id -u; id -G").run_as(65534, 65533);
  if (::geteuid() != 0) {
    const auto refused = co_await test::outcome_of(ask.capture());
    CHECK(refused.code == std::errc::operation_not_permitted);
    co_return;
  }
  const auto said = co_await ask.capture();
  CHECK(said.output == "65534\n65533\n");
  const auto missing =
      co_await test::outcome_of(rondo::command("/no/such/program").run_as(65534, 65533).capture());
  CHECK(missing.code == std::errc::no_such_file_or_directory);
}
