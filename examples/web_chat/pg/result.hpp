#pragma once

#include <libpq-fe.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace pg {

/// A failure of the server or the connection. Its text is the first line of libpq's.
class error : public std::runtime_error {
 public:
  explicit error(std::string_view text, const char* sqlstate = nullptr)
      : runtime_error("PostgreSQL: " + std::string(text.substr(0, text.find('\n')))),
        sqlstate_(sqlstate != nullptr ? sqlstate : "") {}

  /// Empty if the server gave none.
  [[nodiscard]] const std::string& sqlstate() const noexcept { return sqlstate_; }

 private:
  std::string sqlstate_;
};

/// The rows of a statement. NULL reads as empty text.
class result {
 public:
  explicit result(PGresult* owned = nullptr) noexcept : rows_(owned, &PQclear) {}

  [[nodiscard]] int size() const noexcept { return PQntuples(rows_.get()); }

  [[nodiscard]] std::string text(int row, int column) const {
    return PQgetvalue(rows_.get(), row, column);
  }

  [[nodiscard]] std::int64_t integer(int row, int column) const {
    return std::stoll(text(row, column));
  }

  /// Decodes a `bytea`.
  [[nodiscard]] std::string bytes(int row, int column) const {
    const char* const escaped = PQgetvalue(rows_.get(), row, column);
    std::size_t count = 0;
    const std::unique_ptr<unsigned char, decltype(&PQfreemem)> decoded(
        PQunescapeBytea(reinterpret_cast<const unsigned char*>(escaped), &count), &PQfreemem);
    if (!decoded) throw std::bad_alloc();
    return {reinterpret_cast<const char*>(decoded.get()), count};
  }

  void throw_if_failed() const {
    const ExecStatusType status = PQresultStatus(rows_.get());
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) return;
    throw error(PQresultErrorMessage(rows_.get()),
                PQresultErrorField(rows_.get(), PG_DIAG_SQLSTATE));
  }

 private:
  std::unique_ptr<PGresult, decltype(&PQclear)> rows_;
};

}  // namespace pg
