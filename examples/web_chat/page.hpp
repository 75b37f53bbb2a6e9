#pragma once

#include <rondo/http.hpp>
#include <string_view>

#include "page/html.hpp"
#include "page/script.hpp"
#include "page/style.hpp"

namespace chat {

/// Middleware that lets a browser run only the page's own script, and guess no content type.
inline rondo::task<rondo::http::response> security_headers(rondo::http::request& request,
                                                           rondo::http::next next) {
  // A hook also sees the responses that the server makes for exceptions.
  request.on_response([](rondo::http::response& reply) {
    reply.headers().set("Content-Security-Policy",
                        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; "
                        "frame-ancestors 'none'");
    reply.headers().set("X-Content-Type-Options", "nosniff");
  });
  return next(request);
}

/// The page's files are part of the program, so it runs from any folder.
inline rondo::http::router page_routes() {
  const auto asset = [](rondo::http::request&, std::string_view body, std::string_view type) {
    return rondo::http::response(200, body, type).with("Cache-Control", "no-cache");
  };
  rondo::http::router routes;
  return routes.get("/", asset, page::html, "text/html; charset=utf-8")
      .get("/chat.css", asset, page::style, "text/css; charset=utf-8")
      .get("/chat.js", asset, page::script, "text/javascript; charset=utf-8");
}

}  // namespace chat
