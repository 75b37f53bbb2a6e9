#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <climits>
#include <concepts>
#include <cstddef>
#include <rondo/base/bytes.hpp>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

// Writing several pieces as one, without copying them.
namespace rondo {

/// A range of strings, spans or the like, to be written one after another.
template <class Range>
concept bytes_range = requires(const Range& range) {
  { *std::begin(range) } -> std::convertible_to<const_bytes>;
  // A piece that is made on the fly would be gone before it is sent.
  requires std::is_lvalue_reference_v<decltype(*std::begin(range))>;
};

namespace detail {

inline iovec to_iovec(const_bytes bytes) noexcept {
  return {.iov_base = const_cast<char*>(bytes.data()), .iov_len = bytes.size()};
}

/// What is left of a vectored write. `Pieces` is an array or a vector of `iovec`.
template <class Pieces>
  requires std::convertible_to<Pieces&, std::span<iovec>>
class iovec_list {
 public:
  explicit iovec_list(Pieces pieces) noexcept : pieces_(std::move(pieces)) { consume(0); }

  /// As many as one call takes; none once all is written.
  [[nodiscard]] std::span<iovec> next() noexcept {
    return std::span<iovec>(pieces_).subspan(
        first_, std::min<std::size_t>(pieces_.size() - first_, IOV_MAX));
  }

  void consume(std::size_t count) noexcept {
    for (; first_ < pieces_.size() && count >= pieces_[first_].iov_len; ++first_)
      count -= pieces_[first_].iov_len;
    if (count == 0) return;
    iovec& piece = pieces_[first_];
    piece = {static_cast<char*>(piece.iov_base) + count, piece.iov_len - count};
  }

 private:
  Pieces pieces_;
  std::size_t first_ = 0;
};

/// Gives `Handle` its `write` of several pieces, from its `write_pieces` of a list of `iovec`.
template <class Handle>
class writes_pieces {
 public:
  auto write(const_bytes a, const_bytes b, const_bytes c = {}, const_bytes d = {}) {
    return write_list(a, b, c, d);
  }

  // A literal must become `const_bytes` where it is written, which a parameter pack would prevent.
  template <std::convertible_to<const_bytes>... More>
  auto write(const_bytes a, const_bytes b, const_bytes c, const_bytes d, const_bytes e,
             const_bytes f = {}, const_bytes g = {}, const_bytes h = {}, const_bytes i = {},
             const_bytes j = {}, const_bytes k = {}, const_bytes l = {}, const_bytes m = {},
             const_bytes n = {}, const_bytes o = {}, const_bytes p = {}, const More&... more) {
    return write_list(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, const_bytes(more)...);
  }

  template <bytes_range Range>
  auto write(const Range& pieces) {
    std::vector<iovec> list;
    for (const auto& piece : pieces) list.push_back(to_iovec(piece));
    return static_cast<Handle&>(*this).write_pieces(std::move(list));
  }

 private:
  auto write_list(std::same_as<const_bytes> auto... pieces) {
    return static_cast<Handle&>(*this).write_pieces(std::array{to_iovec(pieces)...});
  }
};

}  // namespace detail
}  // namespace rondo
