#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <istream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "command_line.hpp"

// The scenario language of phase_trace, which tests/phases/README.md describes.

namespace example {

enum class verb : std::uint8_t {
  timeout,
  interval,
  immediate,
  tick,
  io,
  close,
  log,
  busy,
  cancel,
  ref,
  unref,
  refresh
};

struct statement {
  verb action = verb::log;
  /// The name of a timer or an immediate, or the text to log.
  std::string word;
  std::chrono::milliseconds length{};
  std::int64_t count = 1;
  bool unref = false;
  std::vector<statement> body;
};

/// A statement's keyword, then a letter for each operand: word, milliseconds, count, `unref`.
struct syntax {
  std::string_view keyword;
  verb action;
  std::string_view operands;
};

inline constexpr std::array<syntax, 12> grammar{{
    {"timeout", verb::timeout, "wmu"},
    {"interval", verb::interval, "wmcu"},
    {"immediate", verb::immediate, "wu"},
    {"tick", verb::tick, ""},
    {"io", verb::io, ""},
    {"close", verb::close, ""},
    {"log", verb::log, "w"},
    {"busy", verb::busy, "m"},
    {"cancel", verb::cancel, "w"},
    {"ref", verb::ref, "w"},
    {"unref", verb::unref, "w"},
    {"refresh", verb::refresh, "w"},
}};

inline statement parse_statement(const std::string& keyword, std::istream& words) {
  const auto* const rule = std::ranges::find(grammar, keyword, &syntax::keyword);
  if (rule == grammar.end()) throw std::invalid_argument("unknown statement \"" + keyword + '"');
  statement parsed;
  parsed.action = rule->action;
  for (const char operand : rule->operands) {
    std::string word;
    if (!(words >> word) && operand != 'u')
      throw std::invalid_argument(keyword + " needs more operands");
    if (operand == 'w')
      parsed.word = word;
    else if (operand == 'm')
      parsed.length = std::chrono::milliseconds(to_number<std::int64_t>(word, "MS"));
    else if (operand == 'c')
      parsed.count = to_number<std::int64_t>(word, "COUNT", 1);
    else if (word == "unref")
      parsed.unref = true;
    else if (!word.empty())
      throw std::invalid_argument("unexpected \"" + word + '"');
  }
  return parsed;
}

/// `open` is the bodies that no `end` has closed yet, outermost first.
inline void parse_line(const std::string& line, std::vector<std::vector<statement>*>& open) {
  constexpr std::size_t max_depth = 1000;
  std::istringstream words(line);
  std::string keyword;
  if (!(words >> keyword) || keyword.starts_with('#')) return;
  if (keyword == "end") {
    if (open.size() == 1) throw std::invalid_argument("end without a body to close");
    open.pop_back();
  } else {
    statement& added = open.back()->emplace_back(parse_statement(keyword, words));
    if (added.action <= verb::close) open.push_back(&added.body);
    if (open.size() > max_depth + 1) throw std::invalid_argument("bodies nest over 1000 deep");
  }
  if (words >> keyword) throw std::invalid_argument("unexpected \"" + keyword + '"');
}

/// As `std::getline`, for lines that end in LF, CR LF or CR.
inline bool read_line(std::istream& input, std::string& line) {
  line.clear();
  char next = 0;
  while (input.get(next) && next != '\n' && next != '\r') line += next;
  if (next == '\r' && input.peek() == '\n') input.ignore();
  return next == '\n' || next == '\r' || !line.empty();
}

inline std::vector<statement> parse_scenario(std::istream& input) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  std::vector<statement> program;
  std::vector<std::vector<statement>*> open{&program};
  std::string line;
  for (int number = 1; read_line(input, line); ++number) {
    if (number == 1 && line.starts_with(byte_order_mark)) line.erase(0, byte_order_mark.size());
    try {
      parse_line(line, open);
    } catch (const std::invalid_argument& problem) {
      throw std::invalid_argument("line " + std::to_string(number) + ": " + problem.what());
    }
  }
  if (open.size() > 1) throw std::invalid_argument("a body has no end");
  return program;
}

}  // namespace example
