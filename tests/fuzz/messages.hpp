#pragma once

#include <array>
#include <rondo/http/h1/body_decoder.hpp>
#include <rondo/http/h1/request_parser.hpp>
#include <rondo/http/h1/response_parser.hpp>
#include <string>
#include <string_view>
#include <system_error>

#include "property.hpp"

// The parsers that take their input in pieces. Each input starts with a byte that picks a limit.

namespace fuzz {

namespace http = rondo::http;

struct outcome {
  bool operator==(const outcome&) const = default;

  bool complete = false;
  std::error_code error;
  /// The bytes of input that it took.
  std::size_t size = 0;
  /// What was parsed, written out as input again.
  std::string text;
  /// What it was taken to mean.
  std::string meaning;
  /// Of a response. A sloppy one loses this, and may have it back once it is written out cleanly.
  bool reusable = false;
};

inline std::size_t take_limit(std::string_view& input) {
  constexpr std::array<std::size_t, 4> limits{http::default_max_head, 96, 40, 3};
  return limits[take_choice(input, limits.size())];
}

// A line break that got into a field would let one message pass for two.
inline std::string spell(http::headers_view fields) {
  std::string text;
  for (const auto [name, value] : fields) {
    require(name.find_first_of(std::string_view("\0\r\n\t :", 6)) == std::string_view::npos);
    require(value.find_first_of(std::string_view("\0\r\n", 3)) == std::string_view::npos);
    text.append(name).append(":").append(value).append("\r\n");
  }
  return text + "\r\n";
}

inline std::string spell(http::framing body, http::headers_view fields) {
  const std::size_t lengths = fields.get_all("Content-Length").size();
  const bool is_chunked = fields.has_token("Transfer-Encoding", "chunked");
  require(lengths + (is_chunked ? 1 : 0) <= 1);
  require((body.by == http::framing::kind::chunked) == is_chunked);
  require(is_chunked || !fields.contains("Transfer-Encoding") ||
          fields.has_token("Transfer-Encoding", "identity"));
  require(body.length == std::stoull(std::string(fields.get("Content-Length").value_or("0"))));
  return std::to_string(static_cast<int>(body.by)) + ' ' + std::to_string(body.length);
}

/// Gives a head parser all that has come so far, each time in new memory.
template <class Parser, std::invocable<outcome&> Describe>
outcome feed(Parser& parser, const pieces& input, Describe describe) {
  std::string arrived;
  for (const std::string_view piece : input) {
    const exact_copy so_far(arrived.append(piece));
    if (!parser.parse(so_far)) continue;
    outcome ended{true, parser.error(), 0, {}, {}, false};
    if (parser.failed()) return ended;
    ended.size = parser.head().size;
    require(ended.size <= arrived.size());
    describe(ended);
    const std::string_view head = std::string_view(arrived).substr(0, ended.size);
    const bool may_be_sloppy = std::same_as<Parser, http::response_parser> && !ended.reusable;
    require(head.ends_with("\r\n\r\n") ||
            (may_be_sloppy && (head.ends_with("\n\n") || head.ends_with("\n\r\n"))));
    return ended;
  }
  return {};
}

/// What was accepted must be accepted again, to the same effect, once it is written out.
template <std::invocable<const pieces&, std::size_t> Parse>
void check_parser(std::string_view input, Parse parse) {
  const std::size_t limit = take_limit(input);
  const outcome first = however_split(input, [&](const pieces& all) { return parse(all, limit); });
  if (!first.complete || first.error) return;
  const outcome second = parse({first.text}, http::default_max_head);
  require(second.complete && !second.error && second.size == first.text.size());
  require(second.text == first.text && second.meaning == first.meaning);
  require(second.reusable || !first.reusable);
}

inline void request(std::string_view input) {
  check_parser(input, [](const pieces& all, std::size_t limit) {
    http::request_parser parser(limit);
    return feed(parser, all, [&](outcome& ended) {
      const http::request_head& head = parser.head();
      require(head.size <= limit);
      ended.text.append(head.method).append(" ").append(head.target);
      ended.text += " HTTP/1." + std::to_string(head.minor_version) + "\r\n" + spell(head.headers);
      ended.meaning = spell(head.body, head.headers);
      for (const std::string_view part : {head.path, head.query, head.host})
        ended.meaning.append(" ").append(part);
      for (const bool flag : {head.keep_alive, head.expects_continue, head.upgrade})
        ended.meaning += flag ? 'y' : 'n';
    });
  });
}

inline void response(std::string_view input) {
  constexpr std::array<std::string_view, 3> methods{"GET", "HEAD", "CONNECT"};
  const std::string_view method = methods[take_choice(input, methods.size())];
  check_parser(input, [method](const pieces& all, std::size_t limit) {
    http::response_parser parser(method, limit);
    return feed(parser, all, [&](outcome& ended) {
      const http::response_head& head = parser.head();
      require(head.size <= limit && head.status >= 100 && head.status <= 999);
      ended.text = "HTTP/1." + std::to_string(head.minor_version) + ' ' +
                   std::to_string(head.status) + ' ' + head.reason + "\r\n" + spell(head.headers);
      ended.reusable = head.keep_alive;
      if (!http::internal::ends_with_head(method, head.status))
        ended.meaning += spell(head.body, head.headers);
    });
  });
}

inline outcome decode_chunks(const pieces& all, std::size_t limit) {
  http::body_decoder decoder({http::framing::kind::chunked}, limit);
  outcome ended;
  for (const std::string_view piece : all) {
    const exact_copy copy(piece);
    std::string_view rest = copy;
    while (!rest.empty() && !decoder.done() && !decoder.error())
      ended.meaning += decoder.decode(rest, 1 + piece.size() / 2);
    ended.size += piece.size() - rest.size();
  }
  ended.error = decoder.error();
  ended.complete = decoder.done() || ended.error;
  if (ended.error) ended.size = 0;
  if (!ended.meaning.empty())
    ended.text.append(http::internal::numeral(ended.meaning.size(), 16))
        .append("\r\n" + ended.meaning + "\r\n");
  ended.text += "0\r\n" + spell(decoder.trailers());
  return ended;
}

inline void chunked(std::string_view input) { check_parser(input, decode_chunks); }

}  // namespace fuzz
