#pragma once

#include <zlib.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <rondo/base/buffer.hpp>
#include <rondo/http/content_coding.hpp>
#include <string>
#include <string_view>

// The gzip format (RFC 1952), on zlib.

namespace rondo::http {
namespace internal {

inline Bytef* zlib_bytes(const char* data) noexcept {
  return reinterpret_cast<Bytef*>(const_cast<char*>(data));
}

/// Compresses one body, a piece at a time, on any thread. zlib's state is 256 KiB, too much for
/// each of many open streams. So a thread has one, and a body keeps only its last bytes to refer
/// back to.
class gzip_encoder {
 public:
  explicit gzip_encoder(int level) noexcept : level_(level) {}

  /// Gives output that decodes to all of `piece`, with nothing held back. `piece` is under 4 GiB.
  std::string encode(std::string_view piece, bool is_last) {
    std::string output(has_begun_ ? std::string_view() : header);
    has_begun_ = true;
    z_stream& stream = deflater::reset(level_);
    ::deflateSetDictionary(&stream, zlib_bytes(history_.data()),
                           static_cast<uInt>(history_.size()));
    deflate(stream, piece, is_last ? Z_FINISH : Z_SYNC_FLUSH, output);
    if (is_last) {
      append_little_endian(output, static_cast<std::uint32_t>(checksum_));
      append_little_endian(output, size_);
    } else {
      history_ += piece.substr(piece.size() - std::min(piece.size(), max_history));
      history_.erase(0, history_.size() - std::min(history_.size(), max_history));
    }
    return output;
  }

 private:
  /// Deflate, no name, no time, from Unix.
  static constexpr std::string_view header{"\x1f\x8b\x08\0\0\0\0\0\0\x03", 10};
  static constexpr std::size_t max_history = 4096;

  class deflater {
   public:
    static z_stream& reset(int level) {
      thread_local deflater own;
      if (own.level_ == level) {
        ::deflateReset(&own.stream_);
        return own.stream_;
      }
      own.end();
      if (deflateInit2(&own.stream_, level, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        throw std::bad_alloc();
      own.level_ = level;
      return own.stream_;
    }

    ~deflater() { end(); }

   private:
    void end() noexcept {
      if (level_ != 0) ::deflateEnd(&stream_);
      level_ = 0;
    }

    z_stream stream_{};
    /// 0 while the stream is not set up.
    int level_ = 0;
  };

  void deflate(z_stream& stream, std::string_view slice, int flush, std::string& output) {
    stream.next_in = zlib_bytes(slice.begin());
    stream.avail_in = static_cast<uInt>(slice.size());
    // With a null pointer, crc32 would start again.
    if (!slice.empty()) checksum_ = ::crc32(checksum_, stream.next_in, stream.avail_in);
    size_ += stream.avail_in;
    do {
      const std::size_t used = output.size();
      stream.avail_out = stream.avail_in / 2 + 1024;
      output.resize(used + stream.avail_out);
      stream.next_out = zlib_bytes(output.data() + used);
      ::deflate(&stream, flush);
      output.resize(output.size() - stream.avail_out);
    } while (stream.avail_out == 0);
  }

  static void append_little_endian(std::string& output, std::uint32_t number) {
    for (int shift = 0; shift < 32; shift += 8) output += static_cast<char>(number >> shift);
  }

  int level_;
  bool has_begun_ = false;
  uLong checksum_ = 0;
  /// Modulo 2^32, as the format wants it.
  std::uint32_t size_ = 0;
  std::string history_;
};

class gzip_decoder final : public content_decoder {
 public:
  gzip_decoder() {
    constexpr int gzip_only = 16;
    if (inflateInit2(&stream_, gzip_only + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~gzip_decoder() override { ::inflateEnd(&stream_); }

  static std::unique_ptr<content_decoder> make() { return std::make_unique<gzip_decoder>(); }

  bool decode(buffer& input, buffer& output) override {
    if (is_complete_ && input.empty()) return true;
    // A body may be several members, one after another.
    if (is_complete_) ::inflateReset(&stream_);
    const auto offered = static_cast<uInt>(std::min(input.size(), buffer::receive_size));
    stream_.next_out = zlib_bytes(output.prepare(buffer::receive_size).data());
    stream_.avail_out = buffer::receive_size;
    stream_.next_in = zlib_bytes(input.data());
    stream_.avail_in = offered;
    const int status = ::inflate(&stream_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    input.consume(offered - stream_.avail_in);
    output.commit(buffer::receive_size - stream_.avail_out);
    is_complete_ = status == Z_STREAM_END;
    return status == Z_OK || status == Z_BUF_ERROR || is_complete_;
  }

  [[nodiscard]] bool is_complete() const noexcept override { return is_complete_; }

 private:
  z_stream stream_{};
  /// True at first too, since servers label an empty body as they would a full one.
  bool is_complete_ = true;
};

}  // namespace internal

/// For `client_options::decode`.
inline constexpr content_coding gzip{"gzip", &internal::gzip_decoder::make};

}  // namespace rondo::http
