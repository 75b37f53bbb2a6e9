#pragma once

#include <chrono>
#include <cstdint>
#include <rondo/http.hpp>
#include <rondo/pool.hpp>
#include <rondo/time.hpp>
#include <stdexcept>
#include <stop_token>
#include <string>

#include "command_line.hpp"

namespace example {

namespace http = rondo::http;

inline std::uint32_t number_in_query(const http::request& request, const char* name) {
  try {
    return to_number<std::uint32_t>(request.query(name).value_or(""), name);
  } catch (const std::invalid_argument&) {
    throw http::status_error(400, name + std::string(" must be a whole number below 2^32"));
  }
}

inline std::chrono::milliseconds time_in_query(const http::request& request) {
  return std::chrono::milliseconds(number_in_query(request, "ms"));
}

inline void spin(const std::stop_token& stop, std::chrono::milliseconds length) {
  const rondo::time_point end = rondo::clock::now() + length;
  while (rondo::clock::now() < end && !stop.stop_requested()) {
  }
}

inline rondo::task<http::response> hello(http::request& /*request*/) {
  co_return http::response::text("Hello, World!");
}

inline rondo::task<http::response> echo(http::request& request) {
  std::string body = co_await request.body().read_all();
  co_return http::response(200, std::move(body), "application/octet-stream");
}

// Only this request waits.
inline rondo::task<http::response> wait_on_timer(http::request& request) {
  co_await rondo::sleep(time_in_query(request));
  co_return http::response::text("timer done");
}

// Every request waits, since the loop's one thread is taken.
inline rondo::task<http::response> spin_on_loop(http::request& request) {
  spin({}, time_in_query(request));
  co_return http::response::text("busy done");
}

// The same work, on another thread.
inline rondo::task<http::response> spin_on_pool(http::request& request) {
  co_await rondo::blocking(spin, time_in_query(request));
  co_return http::response::text("pool done");
}

inline rondo::task<> write_numbers(http::body_writer& body, std::uint32_t count) {
  std::string lines;
  for (std::uint32_t number = 0; number < count; ++number) {
    lines.append(std::to_string(number)).push_back('\n');
    if (lines.size() < 4096 && number + 1 < count) continue;
    co_await body.write(lines);
    lines.clear();
  }
}

inline rondo::task<http::response> stream_numbers(http::request& request) {
  co_return http::response::stream(write_numbers, number_in_query(request, "n"))
      .with("Content-Type", "text/plain");
}

inline http::router routes() {
  http::router table;
  table.get("/", hello)
      .any("/echo*", echo)
      .get("/sleep", wait_on_timer)
      .get("/busy", spin_on_loop)
      .get("/pool", spin_on_pool)
      .get("/stream", stream_numbers);
  return table;
}

}  // namespace example
