#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <source_location>
#include <string_view>
#include <vector>

namespace fuzz {

/// Aborts, which makes libFuzzer save the input.
inline void require(bool holds, std::source_location at = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: the property does not hold\n", at.file_name(), at.line());
  std::abort();
}

/// A copy with nothing around it, so that AddressSanitizer sees a read past either end.
class exact_copy {
 public:
  explicit exact_copy(std::string_view text) : bytes_(text.begin(), text.end()) {}
  operator std::string_view() const noexcept { return {bytes_.data(), bytes_.size()}; }

 private:
  std::vector<char> bytes_;
};

using pieces = std::vector<std::string_view>;

/// Pieces of 1 to `most` bytes. The same text is always cut in the same way.
inline pieces cut(std::string_view text, std::size_t most) {
  std::minstd_rand random(std::hash<std::string_view>()(text));
  pieces all;
  for (; !text.empty(); text.remove_prefix(all.back().size()))
    all.push_back(text.substr(0, 1 + random() % most));
  return all;
}

/// Requires that `parse` gives the same for `text` however that is split, and gives it.
template <std::invocable<const pieces&> Parse>
auto however_split(std::string_view text, Parse parse) {
  auto whole = parse(pieces{text});
  for (const std::size_t most : {1U, 7U, 100U}) require(parse(cut(text, most)) == whole);
  return whole;
}

/// Removes the first byte, for a choice among `count`.
inline std::size_t take_choice(std::string_view& input, std::size_t count) {
  if (input.empty()) return 0;
  const auto byte = static_cast<unsigned char>(input.front());
  input.remove_prefix(1);
  return byte % count;
}

}  // namespace fuzz
