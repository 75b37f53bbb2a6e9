#pragma once

#include <rondo/http/forms/multipart_parser.hpp>
#include <rondo/http/forms/part_head.hpp>
#include <rondo/websocket/frame.hpp>
#include <rondo/websocket/frame_parser.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "property.hpp"

namespace fuzz {

using transcript = std::vector<std::string>;

/// Adds each message to `rewritten`, as one frame.
inline transcript read_frames(const pieces& input, rondo::websocket::role own,
                              std::string& rewritten) {
  namespace websocket = rondo::websocket;
  using event = websocket::frame_parser::event;
  constexpr std::size_t limit = 300;
  const auto peer =
      own == websocket::role::server ? websocket::role::client : websocket::role::server;
  websocket::frame_parser parser(own, limit);
  transcript seen;
  std::string held;
  for (const std::string_view piece : input) {
    const exact_copy joined(held.append(piece));
    std::string_view rest = joined;
    websocket::close_status details;
    for (event found; (found = parser.parse(rest, details)) != event::need_input;) {
      if (found == event::fragment) continue;
      if (found == event::message) {
        const websocket::message whole = parser.take_message();
        require(whole.data.size() <= limit);
        // This throws for a text that is not UTF-8.
        rewritten += websocket::internal::message_frame(peer, whole.type, whole.data)->bytes();
        seen.push_back((whole.is_text() ? "text " : "binary ") + whole.data);
        continue;
      }
      seen.push_back("control " + std::to_string(details.code) + details.reason);
      if (found == event::close || found == event::failed) return seen;
    }
    require(rest.size() < 6 + 125);
    held = rest;
  }
  return seen;
}

inline void websocket(std::string_view input) {
  const auto own = static_cast<rondo::websocket::role>(take_choice(input, 2));
  std::string rewritten;
  transcript seen = however_split(input, [&](const pieces& all) {
    rewritten.clear();
    return read_frames(all, own, rewritten);
  });
  std::erase_if(seen, [](const std::string& each) { return each.starts_with("control"); });
  std::string unused;
  require(read_frames({rewritten}, own, unused) == seen);
}

inline transcript read_parts(const pieces& input) {
  namespace internal = rondo::http::internal;
  using event = internal::multipart_parser::event;
  internal::multipart_parser parser("XX", 200);
  transcript seen{""};
  for (const std::string_view piece : input) {
    parser.add(rondo::buffer(piece));
    for (event found; (found = parser.next()) != event::need_input;) {
      if (found == event::content) {
        require(seen.back().append(parser.text()).find("\r\n--XX") == std::string::npos);
      } else if (found == event::head) {
        const auto sent =
            internal::part_parameter(rondo::http::headers_view(parser.text()), "filename");
        const std::string name = internal::harmless_filename(sent.value_or(""));
        require(name != ".." &&
                name.find_first_of(std::string_view("/\\\0\n", 4)) == std::string::npos);
        seen.insert(seen.end(), {std::string(parser.text()), ""});
      } else if (found != event::end_of_part) {
        seen.push_back(std::to_string(static_cast<int>(parser.fault())));
        return seen;
      }
    }
  }
  return seen;
}

inline void multipart(std::string_view input) { however_split(input, read_parts); }

}  // namespace fuzz
