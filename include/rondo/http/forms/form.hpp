#pragma once

#include <cstddef>
#include <optional>
#include <rondo/core/task.hpp>
#include <rondo/http/escape.hpp>
#include <rondo/http/forms/multipart.hpp>
#include <rondo/http/parameters.hpp>
#include <rondo/http/request.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rondo::http {

struct form_field {
  std::string name;
  /// The text, or a file's content.
  std::string value;
  /// These two are as in `multipart_part`.
  std::optional<std::string> filename{};
  std::string content_type = "text/plain";
};

/// The fields of a form, in order.
class form {
 public:
  explicit form(std::vector<form_field> fields) noexcept : fields_(std::move(fields)) {}

  /// The first field of that name, or null.
  [[nodiscard]] const form_field* find(std::string_view name) const noexcept {
    for (const form_field& each : fields_)
      if (each.name == name) return &each;
    return nullptr;
  }

  /// That field's value.
  [[nodiscard]] std::optional<std::string> get(std::string_view name) const {
    const form_field* const found = find(name);
    return found != nullptr ? std::optional(found->value) : std::nullopt;
  }

  [[nodiscard]] std::vector<std::string> get_all(std::string_view name) const {
    std::vector<std::string> values;
    for (const form_field& each : fields_)
      if (each.name == name) values.push_back(each.value);
    return values;
  }

  [[nodiscard]] auto begin() const noexcept { return fields_.begin(); }
  [[nodiscard]] auto end() const noexcept { return fields_.end(); }
  [[nodiscard]] std::size_t size() const noexcept { return fields_.size(); }

 private:
  std::vector<form_field> fields_;
};

namespace internal {

inline form parse_url_encoded(std::string_view text, std::size_t max_fields) {
  std::vector<form_field> fields;
  // A body that was sent from a file often ends in a line break. One in a value would be escaped.
  for (text = without_line_end(text); !text.empty();) {
    std::string_view pair = take_until(text, '&');
    if (pair.empty()) continue;
    if (fields.size() == max_fields) throw request_error(errc::too_many_parts, "read a form");
    form_field& added = fields.emplace_back();
    added.name = decode_form_text(take_until(pair, '='));
    added.value = decode_form_text(pair);
  }
  return form(std::move(fields));
}

}  // namespace internal

/// Reads a URL-encoded or a multipart form into memory, within the server's `max_body`. What is
/// wrong with it throws `request_error`, which the server answers with 400, 413 or 415.
inline task<form> read_form(request& asked, form_options options = {}) {
  const std::string type = internal::bare_value(asked.headers().get("Content-Type").value_or(""));
  const bool is_multipart = type == "multipart/form-data";
  if (!is_multipart && type != "application/x-www-form-urlencoded")
    throw request_error(errc::not_a_form, "read a form");
  if (!is_multipart) {
    const std::string text = co_await asked.body().read_all();
    co_return internal::parse_url_encoded(text, options.max_parts);
  }
  std::size_t room = asked.body().max_body();
  if (asked.body().length() > room) throw request_error(errc::body_too_large, "read a form");
  multipart_reader parts(asked, options);
  std::vector<form_field> fields;
  while (multipart_part* const part = co_await parts.next()) {
    form_field& added = fields.emplace_back();
    added.name = part->name();
    added.filename = part->filename();
    added.content_type = part->content_type();
    added.value = co_await part->read_all(room);
    room -= added.value.size();
  }
  co_return form(std::move(fields));
}

}  // namespace rondo::http
