#include <uv.h>

#include <array>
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

}  // namespace

int main(int argc, char** argv) {
  return bench::main(argc, argv,
                     {{"sleep-100k", sleep_all<100'000>},
                      {"sleep", sleep_all<1'000'000>},
                      {"refresh", refresh_all<100'000>},
                      {"refresh-1m", refresh_all<1'000'000>},
                      {"pool", submit_all},
                      {"file", read_all}});
}
