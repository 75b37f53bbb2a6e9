#include <uv.h>

#include <array>
#include <string>
#include <vector>

#include "../workload.hpp"

namespace {

long begun = 0;
long done = 0;
int file = -1;

void finish(long expected) {
  ::uv_run(::uv_default_loop(), UV_RUN_DEFAULT);
  bench::report(done, expected);
}

template <long Count>
void sleep_all() {
  std::vector<uv_timer_t> timers(Count);
  for (uv_timer_t& timer : timers) {
    ::uv_timer_init(::uv_default_loop(), &timer);
    ::uv_timer_start(&timer, [](uv_timer_t*) { ++done; }, bench::sleep_ms(begun++), 0);
  }
  finish(Count);
}

template <std::size_t Count>
void refresh_all() {
  std::vector<uv_timer_t> timers(Count);
  for (uv_timer_t& timer : timers) {
    ::uv_timer_init(::uv_default_loop(), &timer);
    ::uv_timer_start(&timer, [](uv_timer_t*) {}, 30'000, 30'000);
  }
  bench::restart_clock();
  for (; done < bench::refreshes; ++done) ::uv_timer_again(&timers[bench::scatter(done, Count)]);
  bench::report(done, bench::refreshes);
}

void submit(uv_work_t* job) {
  if (begun++ >= bench::pool_jobs) return;
  ::uv_queue_work(
      ::uv_default_loop(), job, [](uv_work_t*) {},
      [](uv_work_t* finished, int) {
        ++done;
        submit(finished);
      });
}

void submit_all() {
  std::array<uv_work_t, bench::jobs_in_flight> jobs{};
  for (uv_work_t& job : jobs) submit(&job);
  finish(bench::pool_jobs);
}

struct block_read {
  uv_fs_t request;
  std::array<char, bench::block_size> block;
};

void read_next(uv_fs_t* request) {
  if (begun++ >= bench::file_reads) return;
  auto& block = reinterpret_cast<block_read*>(request)->block;
  const uv_buf_t into{block.data(), block.size()};
  const auto at = static_cast<std::int64_t>(bench::scatter(done, bench::file_blocks) * into.len);
  ::uv_fs_read(::uv_default_loop(), request, file, &into, 1, at, [](uv_fs_t* finished) {
    done += finished->result == bench::block_size ? 1 : 0;
    ::uv_fs_req_cleanup(finished);
    read_next(finished);
  });
}

void read_all() {
  file = bench::cached_file();
  std::vector<block_read> reads(bench::reads_in_flight);
  bench::restart_clock();
  for (block_read& each : reads) read_next(&each.request);
  finish(bench::file_reads);
}

const char* file_name = nullptr;

void stat_next(uv_fs_t* request) {
  if (begun++ >= bench::stats) return;
  ::uv_fs_stat(::uv_default_loop(), request, file_name, [](uv_fs_t* finished) {
    done += finished->statbuf.st_size == bench::small_file_size ? 1 : 0;
    ::uv_fs_req_cleanup(finished);
    stat_next(finished);
  });
}

void stat_all() {
  file_name = bench::small_file();
  uv_fs_t request{};
  stat_next(&request);
  finish(bench::stats);
}

// The four steps of Node's readFile: open, fstat, read and close.
void read_whole(uv_fs_t* request) {
  static std::string bytes;
  uv_loop_t* const loop = ::uv_default_loop();
  const uv_fs_t last = *request;
  ::uv_fs_req_cleanup(request);
  if (last.fs_type == UV_FS_OPEN) {
    file = static_cast<int>(last.result);
    ::uv_fs_fstat(loop, request, file, read_whole);
  } else if (last.fs_type == UV_FS_FSTAT) {
    bytes = std::string(last.statbuf.st_size, '\0');
    const uv_buf_t into{bytes.data(), bytes.size()};
    ::uv_fs_read(loop, request, file, &into, 1, 0, read_whole);
  } else if (last.fs_type == UV_FS_READ) {
    done += last.result == bench::small_file_size ? 1 : 0;
    ::uv_fs_close(loop, request, file, read_whole);
  } else if (begun++ < bench::whole_files) {
    ::uv_fs_open(loop, request, file_name, O_RDONLY, 0, read_whole);
  }
}

void read_all_whole() {
  file_name = bench::small_file();
  uv_fs_t request{};
  read_whole(&request);
  finish(bench::whole_files);
}

void write_next(uv_write_t* request, uv_stream_t* stream) {
  if (begun++ >= bench::small_writes)
    return ::uv_close(reinterpret_cast<uv_handle_t*>(stream), nullptr);
  const uv_buf_t bytes{const_cast<char*>(bench::small_write.data()), bench::small_write.size()};
  ::uv_write(request, stream, &bytes, 1, [](uv_write_t* finished, int status) {
    done += status == 0 ? 1 : 0;
    write_next(finished, finished->handle);
  });
}

void write_all() {
  const auto ends = bench::socket_to_thread(bench::discard_input);
  uv_pipe_t near{};
  ::uv_pipe_init(::uv_default_loop(), &near, 0);
  ::uv_pipe_open(&near, ends.first);
  uv_write_t request{};
  write_next(&request, reinterpret_cast<uv_stream_t*>(&near));
  finish(bench::small_writes);
}

void bounce_datagram() {
  static std::array<char, bench::datagram_size> bytes{};
  static const uv_buf_t room{bytes.data(), bytes.size()};
  sockaddr_in address{};
  auto* const self = reinterpret_cast<sockaddr*>(&address);
  int size = sizeof address;
  uv_udp_t socket{};
  ::uv_ip4_addr("127.0.0.1", 0, &address);
  ::uv_udp_init(::uv_default_loop(), &socket);
  ::uv_udp_bind(&socket, self, 0);
  ::uv_udp_getsockname(&socket, self, &size);
  ::uv_udp_recv_start(
      &socket, [](uv_handle_t*, std::size_t, uv_buf_t* into) { *into = room; },
      [](uv_udp_t* own, ssize_t count, const uv_buf_t*, const sockaddr* from, unsigned) {
        if (count != bench::datagram_size) return;
        if (++done < bench::datagrams)
          ::uv_udp_try_send(own, &room, 1, from);
        else
          ::uv_udp_recv_stop(own);
      });
  ::uv_udp_try_send(&socket, &room, 1, self);
  finish(bench::datagrams);
}

}  // namespace

int main(int argc, char** argv) {
  return bench::main(argc, argv,
                     {{"sleep-100k", sleep_all<100'000>},
                      {"sleep", sleep_all<1'000'000>},
                      {"refresh", refresh_all<100'000>},
                      {"refresh-1m", refresh_all<1'000'000>},
                      {"pool", submit_all},
                      {"stat", stat_all},
                      {"read-file", read_all_whole},
                      {"unix-write", write_all},
                      {"udp", bounce_datagram},
                      {"file", read_all}});
}
