#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <optional>
#include <rondo/base/entropy.hpp>
#include <rondo/http/syntax.hpp>
#include <string>
#include <string_view>

namespace rondo::http {
namespace internal {

inline constexpr std::size_t date_size = 29;
inline constexpr std::array<const char*, 7> day_names{"Sun", "Mon", "Tue", "Wed",
                                                      "Thu", "Fri", "Sat"};
inline constexpr std::array<const char*, 12> month_names{"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                                         "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};

// Not by `gmtime_r`, which takes a lock and reads the time zone from disk.
inline std::array<char, date_size> spell_date(std::time_t moment) noexcept {
  namespace chrono = std::chrono;
  constexpr std::time_t end_of_9999 = 253'402'300'799;
  moment = std::clamp<std::time_t>(moment, 0, end_of_9999);
  const auto day = chrono::floor<chrono::days>(chrono::sys_seconds(chrono::seconds(moment)));
  const chrono::year_month_day calendar(day);
  const int year = static_cast<int>(calendar.year());
  const auto second = static_cast<int>(moment % 86'400);
  std::array<char, date_size> date{};
  char* end = date.data();
  const auto put = [&end](std::string_view text) { end += text.copy(end, text.size()); };
  const auto put_two_digits = [&](int number, std::string_view after) {
    *end++ = static_cast<char>('0' + number / 10);
    *end++ = static_cast<char>('0' + number % 10);
    put(after);
  };
  put(day_names[chrono::weekday(day).c_encoding()]);
  put(", ");
  put_two_digits(static_cast<int>(static_cast<unsigned>(calendar.day())), " ");
  put(month_names[static_cast<unsigned>(calendar.month()) - 1]);
  put(" ");
  put_two_digits(year / 100, "");
  put_two_digits(year % 100, " ");
  put_two_digits(second / 3600, ":");
  put_two_digits(second / 60 % 60, ":");
  put_two_digits(second % 60, " GMT");
  return date;
}

/// The present, spelled once a second.
inline std::string_view current_date() noexcept {
  thread_local std::time_t spelled = -1;
  thread_local std::array<char, date_size> date{};
  if (const std::time_t moment = unix_time(); moment != spelled) {
    spelled = moment;
    date = spell_date(moment);
  }
  return {date.data(), date.size()};
}

/// In `layout`, d, y, h, m and s stand for digits, and b for a letter of the month.
inline std::optional<std::chrono::sys_seconds> read_date(std::string_view text,
                                                         std::string_view layout) noexcept {
  namespace chrono = std::chrono;
  constexpr std::string_view numbers = "dyhms";
  if (text.size() != layout.size()) return std::nullopt;
  std::array<int, numbers.size()> values{};
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t which = numbers.find(layout[at]);
    if (which != npos && digits.has(text[at]))
      values[which] = values[which] * 10 + (text[at] - '0');
    else if (which != npos || (layout[at] != 'b' && layout[at] != text[at]))
      return std::nullopt;
  }
  auto [day, year, hour, minute, second] = values;
  if (layout.find("yyyy") == npos) year += year < 70 ? 2000 : 1900;
  const auto* const month = std::ranges::find(month_names, text.substr(layout.find('b'), 3));
  const auto date = chrono::year(year) / static_cast<int>(month - month_names.begin() + 1) / day;
  if (!date.ok() || hour > 23 || minute > 59 || second > 60) return std::nullopt;
  return chrono::sys_days(date) + chrono::seconds(hour * 3600 + minute * 60 + second);
}

}  // namespace internal

/// Such as `Sun, 06 Nov 1994 08:49:37 GMT`.
[[nodiscard]] inline std::string format_date(std::chrono::sys_seconds moment) {
  const auto date = internal::spell_date(moment.time_since_epoch().count());
  return {date.data(), date.size()};
}

/// Reads any of the three forms of RFC 9110 5.6.7.
[[nodiscard]] inline std::optional<std::chrono::sys_seconds> parse_date(
    std::string_view text) noexcept {
  const std::string_view day = internal::alphanumerics.take(text).substr(0, 3);
  if (std::ranges::find(internal::day_names, day) == internal::day_names.end()) return std::nullopt;
  for (const std::string_view layout : {", dd bbb yyyy hh:mm:ss GMT", ", dd-bbb-yy hh:mm:ss GMT",
                                        " bbb dd hh:mm:ss yyyy", " bbb  d hh:mm:ss yyyy"})
    if (const auto moment = internal::read_date(text, layout)) return moment;
  return std::nullopt;
}

}  // namespace rondo::http
