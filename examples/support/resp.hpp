#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// The part of Redis's protocol, RESP, that a small server needs. There is no I/O here.

namespace example::resp {

inline constexpr std::size_t max_line = std::size_t{64} << 10;
inline constexpr std::size_t max_command = std::size_t{16} << 20;
inline constexpr std::int64_t max_arguments = 65'536;

/// After one of these, nobody can tell where the next command starts.
class protocol_error : public std::runtime_error {
 public:
  explicit protocol_error(const std::string& what) : runtime_error("Protocol error: " + what) {}
};

inline std::optional<std::int64_t> to_integer(std::string_view text) noexcept {
  std::int64_t number = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  if (problem != std::errc{} || end != text.end()) return std::nullopt;
  return number;
}

/// Splits an inline command at spaces. Quotes group words, and in double ones `\` escapes.
inline void split_inline(std::string_view line, std::vector<std::string>& words) {
  char quote = 0;
  bool in_word = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    char next = line[at];
    if (quote == 0 && (next == ' ' || next == '\t')) {
      in_word = false;
      continue;
    }
    const bool starts_word = !in_word;
    if (starts_word) words.emplace_back();
    in_word = true;
    if (quote != 0 ? next == quote : starts_word && (next == '"' || next == '\'')) {
      quote = quote != 0 ? '\0' : next;
      continue;
    }
    if (quote == '"' && next == '\\' && at + 1 < line.size()) {
      const std::size_t known = std::string_view("nrt").find(line[++at]);
      next = known != std::string_view::npos ? "\n\r\t"[known] : line[at];
    }
    words.back() += next;
  }
  if (quote != 0) throw protocol_error("unbalanced quotes in request");
}

/// Reads commands from input that arrives in any pieces, looking at each byte once.
class parser {
 public:
  /// Consumes from the front of `input`. True when `command()` is whole; false when more is needed.
  bool next(std::string_view& input) {
    if (missing_arguments_ == 0) command_.clear();
    while (missing_arguments_ > 0 || command_.empty()) {
      if (!(missing_bytes_ > 0 ? take_bulk(input) : take_line(input))) return false;
    }
    return true;
  }

  [[nodiscard]] std::vector<std::string>& command() noexcept { return command_; }

 private:
  bool take_line(std::string_view& input) {
    const std::size_t end = input.find('\n');
    std::string_view line = input.substr(0, end);
    input.remove_prefix(end == std::string_view::npos ? input.size() : end + 1);
    // Only a line that comes in pieces is copied.
    if (end == std::string_view::npos || !line_.empty()) line = line_.append(line);
    if (line.size() > max_line) throw protocol_error("too big inline request");
    if (end == std::string_view::npos) return false;
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (missing_arguments_ > 0)
      begin_bulk(line);
    else if (line.starts_with('*'))
      begin_array(line);
    else
      split_inline(line, command_);
    line_.clear();
    return true;
  }

  void begin_array(std::string_view line) {
    const auto count = to_integer(line.substr(1));
    if (!count || *count > max_arguments) throw protocol_error("invalid multibulk length");
    missing_arguments_ = std::max<std::int64_t>(*count, 0);
    allowance_ = max_command;
  }

  void begin_bulk(std::string_view line) {
    if (!line.starts_with('$')) throw protocol_error("expected '$'");
    const auto size = to_integer(line.substr(1));
    if (!size || *size < 0) throw protocol_error("invalid bulk length");
    const auto bytes = static_cast<std::size_t>(*size);
    if (bytes > allowance_) throw protocol_error("a command may have 16 MiB at most");
    allowance_ -= bytes;
    missing_bytes_ = bytes + 2;
    command_.emplace_back();
  }

  bool take_bulk(std::string_view& input) {
    const std::string_view part = input.substr(0, missing_bytes_);
    std::string& argument = command_.back();
    argument += part;
    input.remove_prefix(part.size());
    missing_bytes_ -= part.size();
    if (missing_bytes_ > 0) return false;
    if (!argument.ends_with("\r\n")) throw protocol_error("a bulk string has the wrong length");
    argument.resize(argument.size() - 2);
    --missing_arguments_;
    return true;
  }

  std::vector<std::string> command_;
  std::string line_;
  std::int64_t missing_arguments_ = 0;
  std::size_t missing_bytes_ = 0;
  std::size_t allowance_ = 0;
};

inline void add_integer(std::string& reply, std::int64_t number) {
  reply.append(":").append(std::to_string(number)).append("\r\n");
}

inline void add_bulk(std::string& reply, std::string_view bytes) {
  reply.append("$").append(std::to_string(bytes.size())).append("\r\n");
  reply.append(bytes).append("\r\n");
}

/// `message` may quote the client, whose line breaks must not end the reply.
inline void add_error(std::string& reply, std::string_view message) {
  reply += "-ERR ";
  for (const char each : message.substr(0, 200)) reply += each == '\r' || each == '\n' ? ' ' : each;
  reply += "\r\n";
}

}  // namespace example::resp
