#pragma once

#include <array>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <initializer_list>
#include <rondo/diagnostics/metrics.hpp>
#include <string>
#include <string_view>

namespace rondo {
namespace detail {

class prometheus_text {
 public:
  void family(std::string_view name, std::string_view type, std::string_view help) {
    name_ = "rondo_" + std::string(name);
    text.append("# HELP " + name_ + ' ').append(help).append("\n");
    text.append("# TYPE " + name_ + ' ').append(type).append("\n");
  }

  /// `suffix` is the labels, or the rest of the name.
  void sample(std::string_view suffix, double value) {
    std::array<char, 32> digits{};
    text.append(name_).append(suffix).append(" ");
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr) += '\n';
  }
  void sample(std::string_view suffix, std::uint64_t count) {
    text.append(name_).append(suffix).append(' ' + std::to_string(count) + '\n');
  }
  void sample(std::string_view suffix, duration length) {
    sample(suffix, std::chrono::duration<double>(length).count());
  }

  static std::string label(std::string_view name, std::string_view value) {
    std::string labels = '{' + std::string(name) + "=\"";
    for (const char each : value) {
      if (each == '\\' || each == '"' || each == '\n') labels += '\\';
      labels += each == '\n' ? 'n' : each;
    }
    return labels + "\"}";
  }

  std::string text;

 private:
  std::string name_;
};

}  // namespace detail

/// In Prometheus's text format, version 0.0.4.
[[nodiscard]] inline std::string to_prometheus(const loop_metrics& metrics) {
  const auto label = &detail::prometheus_text::label;
  detail::prometheus_text out;
  out.family("loop_iterations_total", "counter", "Iterations of the loop.");
  out.sample("", metrics.iterations);
  out.family("loop_phase_seconds_total", "counter", "Time at work in each phase.");
  for (std::size_t index = 0; index < loop_metrics::phase_count; ++index)
    out.sample(label("phase", to_string(static_cast<phase>(index))), metrics.phase_time[index]);
  out.family("loop_waiting_seconds_total", "counter", "Time in the kernel's poll.");
  out.sample("", metrics.waiting);
  out.family("loop_utilisation_ratio", "gauge", "The share of time at work, since the start.");
  out.sample("", metrics.utilisation);
  out.family("loop_lag_seconds", "summary", "How late a timer runs.");
  out.sample(label("quantile", "0.5"), metrics.lag_p50);
  out.sample(label("quantile", "0.9"), metrics.lag_p90);
  out.sample(label("quantile", "0.99"), metrics.lag_p99);
  out.sample(label("quantile", "1"), metrics.lag_max);
  out.sample("_sum", metrics.lag_sum);
  out.sample("_count", metrics.lag_samples);
  out.family("tasks", "gauge", "Tasks that have begun and not ended.");
  out.sample("", std::uint64_t{metrics.tasks});
  out.family("operations_in_flight", "gauge", "Operations that tasks are waiting on.");
  out.sample("", std::uint64_t{metrics.operations_in_flight});
  out.family("pool_queued_jobs", "gauge", "Jobs that wait for a thread.");
  for (const auto& [name, load] : metrics.pools)
    out.sample(label("pool", name), std::uint64_t{load.queued});
  out.family("pool_running_jobs", "gauge", "Jobs that have a thread.");
  for (const auto& [name, load] : metrics.pools)
    out.sample(label("pool", name), std::uint64_t{load.running});
  return std::move(out.text);
}

}  // namespace rondo
