#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <rondo/http/declared_length.hpp>
#include <rondo/http/gzip.hpp>
#include <rondo/http/negotiation.hpp>
#include <rondo/http/parameters.hpp>
#include <rondo/http/server/router.hpp>
#include <rondo/pool/thread_pool.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

// A program that includes this links zlib.

namespace rondo::http {

struct compress_options {
  /// From 1, the fastest, to 9, the smallest.
  int level = 5;
  /// A body that is known to be shorter is left as it is.
  std::size_t min_size = 1024;
};
static_assert(std::is_trivially_copyable_v<compress_options>);

/// Middleware that compresses text with gzip, for clients that take it. A streamed body is flushed
/// whenever its producer suspends.
class compress {
 public:
  explicit compress(compress_options options = {}) : options_(options) {
    if (options.level < 1 || options.level > 9)
      throw usage_error("rondo: the level of compress must be 1 to 9");
  }

  task<response> operator()(request& asked, next rest) const {
    response reply = co_await rest(asked);
    if (reply.status() == 304) match_cached_response(asked, reply.headers());
    if (!could_compress(reply)) co_return reply;
    add_vary(reply.headers(), "Accept-Encoding");
    if (reply.status() == 206 || encoding_weight(asked.headers(), "gzip") == 0 ||
        is_overloaded(reply))
      co_return reply;
    // A large body is streamed, so that it takes turns with others and stops if its client does. An
    // empty one answers a HEAD that gave only the length, which is now unknown.
    if (reply.is_streamed() || reply.body().empty() || reply.body().size() > buffer::receive_size) {
      reply.transform_body(encode_stream, options_.level);
    } else {
      internal::gzip_encoder encoder(options_.level);
      reply.set_body(co_await encode(encoder, reply.body(), true));
    }
    relabel(reply.headers());
    co_return reply;
  }

 private:
  /// This much takes about a tenth of a millisecond. More goes to a worker thread.
  static constexpr std::size_t most_on_the_loop = 4096;

  // Not those of `blocking`, which the program's slow jobs may all have taken.
  [[gnu::visibility("default")]] static const thread_pool& threads() {
    static const thread_pool pool("rondo-gzip", 4);
    return pool;
  }

  /// While it lasts, one piece is waiting for those threads, or is with them.
  class queued_piece {
   public:
    queued_piece() noexcept { ++count(); }
    queued_piece(queued_piece&&) = delete;
    ~queued_piece() { --count(); }

    [[gnu::visibility("default")]] static std::atomic<int>& count() noexcept {
      static std::atomic<int> all = 0;
      return all;
    }
  };

  // With this many ahead of it, a response arrives sooner if it is not compressed.
  static bool is_overloaded(const response& reply) noexcept {
    constexpr int most_queued = 32;
    return queued_piece::count() >= most_queued &&
           (reply.is_streamed() || reply.body().size() > most_on_the_loop);
  }

  static task<std::string> encode(internal::gzip_encoder& encoder, std::string_view piece,
                                  bool is_last) {
    if (piece.size() <= most_on_the_loop) co_return encoder.encode(piece, is_last);
    const queued_piece counted;
    co_return co_await threads().run(&internal::gzip_encoder::encode, &encoder, piece, is_last);
  }

  static task<> encode_stream(body_reader& in, body_writer& out, int level) {
    internal::gzip_encoder encoder(level);
    for (bool is_last = false; !is_last;) {
      const buffer piece = co_await in.receive();
      is_last = in.ended();
      const std::string encoded = co_await encode(encoder, piece, is_last);
      co_await out.write(encoded);
    }
  }

  [[nodiscard]] bool could_compress(const response& reply) const {
    const headers& fields = reply.headers();
    if (reply.has_tunnel() || reply.status() == 204 || reply.status() == 205 ||
        reply.status() == 304 || fields.contains("Content-Encoding") ||
        fields.has_token("Cache-Control", "no-transform") ||
        !is_compressible(internal::bare_value(fields.get("Content-Type").value_or(""))))
      return false;
    // A range is never compressed, but it needs the Vary that the whole would have.
    if (reply.status() == 206) return true;
    const std::optional<std::uint64_t> declared = internal::declared_length(fields);
    return (reply.is_streamed() && !declared) ||
           declared.value_or(reply.body().size()) >= options_.min_size;
  }

  static bool is_compressible(std::string_view type) noexcept {
    constexpr auto others = std::to_array<std::string_view>(
        {"application/javascript", "application/json", "application/jsonl", "application/toml",
         "application/wasm", "application/x-javascript", "application/x-ndjson", "application/xml",
         "application/yaml", "font/otf", "font/ttf"});
    return type.starts_with("text/") || type.ends_with("+json") || type.ends_with("+xml") ||
           std::find(others.begin(), others.end(), type) != others.end();
  }

  // These fields spoke of the old bytes. A weak tag still validates a cache, but never a range.
  static void relabel(headers& fields) {
    fields.add("Content-Encoding", "gzip");
    for (const char* name :
         {"Accept-Ranges", "Content-Digest", "Repr-Digest", "Digest", "Content-MD5"})
      fields.erase(name);
    if (const auto weak = weak_tag(fields)) fields.set("ETag", *weak);
  }

  // A cache updates only the stored response whose tag the 304 repeats (RFC 9111 4.3.4).
  static void match_cached_response(const request& asked, headers& fields) {
    add_vary(fields, "Accept-Encoding");
    const std::optional<std::string> weak = weak_tag(fields);
    if (weak && asked.headers().has_token("If-None-Match", *weak)) fields.set("ETag", *weak);
  }

  /// Nothing if the tag is missing, or weak already.
  static std::optional<std::string> weak_tag(const headers& fields) {
    const std::optional<std::string_view> tag = fields.get("ETag");
    if (!tag || tag->starts_with("W/")) return std::nullopt;
    return std::string("W/").append(*tag);
  }

  compress_options options_;
};

}  // namespace rondo::http
