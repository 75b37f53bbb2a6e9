#pragma once

#include <array>
#include <rondo/http/syntax.hpp>
#include <string_view>
#include <utility>

namespace rondo::http {

/// The Content-Type for a file of that name; `application/octet-stream` if its ending is unknown.
[[nodiscard]] inline std::string_view media_type(std::string_view file_name) noexcept {
  static constexpr auto known = std::to_array<std::pair<std::string_view, std::string_view>>({
      {".avif", "image/avif"},
      {".css", "text/css; charset=utf-8"},
      {".csv", "text/csv; charset=utf-8"},
      {".gif", "image/gif"},
      {".gz", "application/gzip"},
      {".htm", "text/html; charset=utf-8"},
      {".html", "text/html; charset=utf-8"},
      {".ico", "image/vnd.microsoft.icon"},
      {".jpeg", "image/jpeg"},
      {".jpg", "image/jpeg"},
      {".js", "text/javascript; charset=utf-8"},
      {".json", "application/json"},
      {".md", "text/markdown; charset=utf-8"},
      {".mjs", "text/javascript; charset=utf-8"},
      {".mp3", "audio/mpeg"},
      {".mp4", "video/mp4"},
      {".pdf", "application/pdf"},
      {".png", "image/png"},
      {".svg", "image/svg+xml"},
      {".txt", "text/plain; charset=utf-8"},
      {".wasm", "application/wasm"},
      {".webm", "video/webm"},
      {".webp", "image/webp"},
      {".woff", "font/woff"},
      {".woff2", "font/woff2"},
      {".xml", "application/xml"},
      {".zip", "application/zip"},
  });
  if (const std::size_t dot = file_name.rfind('.'); dot != internal::npos)
    for (const auto& [ending, type] : known)
      if (internal::same_name(file_name.substr(dot), ending)) return type;
  return "application/octet-stream";
}

}  // namespace rondo::http
