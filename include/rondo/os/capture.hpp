#pragma once

#include <cstddef>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/os/child_process.hpp>
#include <rondo/sync/when_all.hpp>
#include <rondo/sync/when_any.hpp>
#include <rondo/time/sleep.hpp>
#include <string>
#include <utility>

namespace rondo {

struct capture_options {
  /// Written to the child's stdin, which is then closed. It must outlive the await.
  const_bytes input{};
  /// For stdout and stderr together. More is `errc::limit_exceeded`, and kills the child.
  std::size_t limit = std::size_t{64} << 20;
  /// Kills the child after this long. Unlike `with_timeout`, it keeps the output so far.
  delay timeout = forever;
};
static_assert(detail::option_struct<capture_options>);

struct captured_output {
  exit_status status;
  std::string output;
  std::string errors;
  /// The child, or something that held its pipes, outlasted `capture_options::timeout`.
  bool timed_out = false;
};

namespace detail {

/// Serves all three pipes at once, since the child may wait on any of them.
class output_collector {
 public:
  output_collector(capture_options options, std::string what) noexcept
      : options_(options), what_(std::move(what)) {}

  /// Returns once the child and its pipes have ended, or the time is up.
  task<> collect(child_process& child) {
    const auto ended = co_await when_any(serve_pipes(child), sleep(options_.timeout));
    captured.timed_out = !std::get<0>(ended);
  }

  captured_output captured;

 private:
  task<> serve_pipes(child_process& child) {
    co_await when_all(feed(child.input), drain(child.output, captured.output),
                      drain(child.errors, captured.errors));
    // Only now: until the child is reaped, its whole group can still be killed.
    co_await child.wait();
  }

  task<> feed(pipe_stream& sink) {
    if (!sink.is_open()) co_return;
    const result<> written = co_await as_result(sink.write(options_.input));
    // A child need not read all of its input.
    if (!written && written.error() != std::errc::broken_pipe) throw error(written.error(), what_);
    sink.close();
  }

  task<> drain(pipe_stream& source, std::string& into) {
    if (!source.is_open()) co_return;
    while (const buffer bytes = co_await source.receive()) {
      if (captured.output.size() + captured.errors.size() + bytes.size() > options_.limit)
        throw error(errc::limit_exceeded,
                    what_ + ", which wrote over " + std::to_string(options_.limit) + " bytes");
      into += bytes.view();
    }
  }

  capture_options options_;
  std::string what_;
};

}  // namespace detail
}  // namespace rondo
