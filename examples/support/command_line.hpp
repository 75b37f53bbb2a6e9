#pragma once

#include <algorithm>
#include <charconv>
#include <concepts>
#include <cstdio>
#include <exception>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace example {

/// The whole of `text` as a number from `least` to `most`; the error calls it `what`.
template <class Number>
  requires std::integral<Number> || std::floating_point<Number>
Number to_number(std::string_view text, std::string_view what, Number least = 0,
                 Number most = std::numeric_limits<Number>::max()) {
  Number number{};
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  if (problem != std::errc{} || end != text.end() || !(number >= least && number <= most))
    throw std::invalid_argument(std::string(what) + " cannot be \"" + std::string(text) + '"');
  return number;
}

/// A program's arguments. Take the flags, then the operands, then call `finish`.
class command_line {
 public:
  command_line(int argc, char** argv) : words_(argv + 1, argv + argc) {}

  /// Whether `--name` was given.
  bool flag(std::string_view name) { return std::erase(words_, name) > 0; }

  /// The value of `--name VALUE`, `--name=VALUE`, or for a one-letter flag `-nVALUE`.
  std::optional<std::string> option(std::string_view name) {
    const std::string joined = std::string(name) + (name.starts_with("--") ? "=" : "");
    std::optional<std::string> value;
    for (auto word = words_.begin(); word != words_.end();) {
      if (*word == name) {
        if (word + 1 == words_.end())
          throw std::invalid_argument(std::string(name) + " needs a value");
        value = word[1];
        word = words_.erase(word, word + 2);
      } else if (word->starts_with(joined)) {
        value = word->substr(joined.size());
        word = words_.erase(word);
      } else {
        ++word;
      }
    }
    return value;
  }

  std::string required(std::string_view name) {
    if (auto value = option(name)) return *value;
    throw std::invalid_argument(std::string(name) + " is required; try --help");
  }

  template <class Number>
  Number number(std::string_view name, Number fallback, Number least = 0,
                Number most = std::numeric_limits<Number>::max()) {
    const auto text = option(name);
    return text ? to_number<Number>(*text, name, least, most) : fallback;
  }

  /// The next argument that is no flag; the error calls it `what`.
  std::string operand(std::string_view what) {
    if (words_.empty()) throw std::invalid_argument(std::string(what) + " is missing; try --help");
    if (words_.front().starts_with("--")) finish();
    std::string value(words_.front());
    words_.erase(words_.begin());
    return value;
  }

  /// Refuses whatever is left.
  void finish() const {
    if (!words_.empty())
      throw std::invalid_argument("unknown argument " + std::string(words_.front()) +
                                  "; try --help");
  }

 private:
  std::vector<std::string_view> words_;
};

/// Answers `--help` with `usage`, or calls `program`. An exception becomes one line on stderr.
inline int main(int argc, char** argv, const char* usage, int (*program)(command_line&)) {
  try {
    command_line arguments(argc, argv);
    if (!arguments.flag("--help")) return program(arguments);
    std::puts(usage);
    return 0;
  } catch (const std::exception& failure) {
    const std::string_view path = argv[0];
    std::fprintf(stderr, "%s: %s\n", argv[0] + (path.rfind('/') + 1), failure.what());
    return 1;
  }
}

}  // namespace example
