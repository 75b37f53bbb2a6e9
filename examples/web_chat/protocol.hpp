#pragma once

#include <charconv>
#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <rondo/base/utf8.hpp>
#include <rondo/http/error.hpp>
#include <string>
#include <string_view>

#include "store.hpp"

// What the page and the server say to each other, and the checks on what the page says.
//
//   page:   {"key", "text"}                 a post; the key is the page's own, and new for each
//   server: {"type": "message", "id", ...}  each message of the room, once and in order
//           {"type": "live"}                the history is complete
//           {"type": "ack", "key", "id"}    the post is stored
//           {"type": "error", "text", "retry"}  it was refused, or may be sent again with its key
//
// Posts are answered in order.

namespace chat {

/// In bytes. The first is for a user, a room and a key.
inline constexpr std::size_t max_name = 64;
inline constexpr std::size_t max_file_name = 255;
inline constexpr std::size_t max_text = 4000;
inline constexpr std::size_t max_file = std::size_t{8} << 20;

/// Gives `text` if both JSON and PostgreSQL can hold it, or throws a 400 that calls it `what`.
inline std::string checked(const std::optional<std::string>& text, const std::string& what,
                           std::size_t longest) {
  using rondo::http::status_error;
  if (!text || text->empty()) throw status_error(400, "The " + what + " is missing");
  if (text->size() > longest)
    throw status_error(400, "The " + what + " is over " + std::to_string(longest) + " bytes");
  if (!rondo::is_utf8(*text) || text->find('\0') != std::string::npos)
    throw status_error(400, "The " + what + " must be UTF-8 without NUL");
  return *text;
}

inline message_id parse_id(std::string_view text) {
  message_id id = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), id);
  if (problem != std::errc{} || end != text.end() || id < 0)
    throw rondo::http::status_error(400, "A message's id must be a number");
  return id;
}

struct post {
  std::string key;
  std::string text;
};

inline post parse_post(const std::string& frame) {
  const auto object = nlohmann::json::parse(frame, nullptr, false);
  if (!object.is_object()) throw rondo::http::status_error(400, "A post must be a JSON object");
  const auto field = [&object](const char* name) -> std::optional<std::string> {
    const auto found = object.find(name);
    if (found == object.end() || !found->is_string()) return std::nullopt;
    return found->get<std::string>();
  };
  return {checked(field("key"), "key", max_name), checked(field("text"), "text", max_text)};
}

inline std::string message_frame(const message& stored) {
  nlohmann::json frame{{"type", "message"},
                       {"id", stored.id},
                       {"time", stored.time},
                       {"author", stored.author},
                       {"text", stored.text}};
  if (stored.file_size) frame["file_size"] = *stored.file_size;
  return frame.dump();
}

inline constexpr std::string_view live_frame = R"({"type":"live"})";

inline std::string ack_frame(const std::string& key, message_id id) {
  return nlohmann::json{{"type", "ack"}, {"key", key}, {"id", id}}.dump();
}

inline std::string error_frame(const rondo::http::status_error& failure) {
  const bool retry = failure.status() == 503;
  return nlohmann::json{{"type", "error"}, {"text", failure.what()}, {"retry", retry}}.dump();
}

}  // namespace chat
