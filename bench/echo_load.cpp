// echo_load PORT SERVER-PID CONNECTIONS BYTES SECONDS [reconnect]
// Keeps one message in flight on each loopback connection. After a warm-up it prints the server's
// CPU nanoseconds per message, the messages per second, and the 99th percentile in nanoseconds.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "bare_ring.hpp"
#include "workload.hpp"

namespace {

using steady = std::chrono::steady_clock;
using seconds = std::chrono::duration<double>;

[[noreturn]] void fail(const char* what) {
  std::fprintf(stderr, "echo_load: %s\n", what);
  std::exit(EXIT_FAILURE);
}

class load {
 public:
  load(int port, std::size_t count, std::size_t bytes, bool reconnect)
      : message_(bytes, 'x'), echoed_(bytes, '\0'), clients_(count), reconnect_(reconnect) {
    server_.sin_family = AF_INET;
    server_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    server_.sin_port = htons(static_cast<std::uint16_t>(port));
    for (client& each : clients_) connect(each);
    for (client& each : clients_) send(each);
  }

  /// Gives the time that each message took.
  std::vector<steady::duration> run_for(seconds length) {
    std::vector<steady::duration> times;
    for (const auto end = steady::now() + length; steady::now() < end;) {
      ring_.turn([&](void* owner, int result) {
        if (result != static_cast<int>(message_.size())) fail("a message was cut short");
        auto& answered = *static_cast<client*>(owner);
        times.push_back(steady::now() - answered.sent_at);
        if (reconnect_) connect(answered);
        send(answered);
      });
    }
    return times;
  }

 private:
  struct client {
    int fd = -1;
    steady::time_point sent_at;
  };

  void connect(client& each) const {
    if (each.fd >= 0) ::close(each.fd);
    each.fd = ::socket(AF_INET, SOCK_STREAM, 0);
    const int on = 1;
    ::setsockopt(each.fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (::connect(each.fd, reinterpret_cast<const sockaddr*>(&server_), sizeof server_) < 0)
      fail("could not connect");
  }

  void send(client& each) {
    each.sent_at = steady::now();
    io_uring_sqe* const out = ring_.entry(&each);
    ::io_uring_prep_send(out, each.fd, message_.data(), message_.size(), MSG_WAITALL);
    out->flags |= IOSQE_CQE_SKIP_SUCCESS;
    io_uring_sqe* const in = ring_.entry(&each);
    ::io_uring_prep_recv(in, each.fd, echoed_.data(), echoed_.size(), MSG_WAITALL);
    in->ioprio |= IORING_RECVSEND_POLL_FIRST;
  }

  std::string message_;
  std::string echoed_;
  std::vector<client> clients_;
  bool reconnect_;
  sockaddr_in server_{};
  bare_ring ring_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 6) fail("too few arguments");
  clockid_t server_clock{};
  if (::clock_getcpuclockid(std::stoi(argv[2]), &server_clock) != 0) fail("no such server");
  const seconds length(std::stod(argv[5]));
  // A server that stops answering must not leave this waiting for ever.
  ::alarm(static_cast<unsigned>(length.count()) + 60);
  load clients(std::stoi(argv[1]), std::stoul(argv[3]), std::stoul(argv[4]), argc > 6);
  clients.run_for(length / 3);
  const double before = bench::cpu_seconds(server_clock);
  std::vector<steady::duration> times = clients.run_for(length);
  const double spent = bench::cpu_seconds(server_clock) - before;
  const auto count = static_cast<double>(times.size());
  const auto p99 = times.begin() + static_cast<std::ptrdiff_t>(count * 0.99);
  std::nth_element(times.begin(), p99, times.end());
  std::printf("%.1f %.0f %ld\n", spent * 1e9 / count, count / length.count(), p99->count());
}
