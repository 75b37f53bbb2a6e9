#pragma once

#include <libpq-fe.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "result.hpp"

namespace pg {

/// A `bytea` parameter. It is not copied, so it must outlive the query.
struct bytes {
  std::string_view data;
};

/// The values of `$1`, `$2` and so on: texts, integers and `bytes`.
class parameters {
 public:
  template <class... Values>
  explicit parameters(const Values&... values) {
    (add(values), ...);
  }

  /// Queues `sql` with these values in libpq's output buffer. False if that failed.
  [[nodiscard]] bool send(PGconn* link, const char* sql) const {
    std::vector<const char*> starts;
    std::vector<int> lengths;
    std::vector<int> formats;
    for (const value& each : values_) {
      starts.push_back(each.binary.empty() ? each.text.c_str() : each.binary.data());
      lengths.push_back(static_cast<int>(each.binary.size()));
      formats.push_back(each.binary.empty() ? 0 : 1);
    }
    return PQsendQueryParams(link, sql, static_cast<int>(values_.size()), nullptr, starts.data(),
                             lengths.data(), formats.data(), 0) == 1;
  }

 private:
  struct value {
    std::string text;
    std::string_view binary;
  };

  void add(std::string_view text) {
    // libpq would silently cut the text at the NUL.
    if (text.find('\0') != std::string_view::npos) throw error("a text holds NUL", "22021");
    values_.push_back({std::string(text), {}});
  }
  void add(std::int64_t number) { values_.push_back({std::to_string(number), {}}); }
  void add(bytes given) { values_.push_back({{}, given.data}); }

  std::vector<value> values_;
};

}  // namespace pg
