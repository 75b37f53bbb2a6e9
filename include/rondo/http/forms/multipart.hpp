#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <rondo/core/task.hpp>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/error.hpp>
#include <rondo/http/forms/multipart_parser.hpp>
#include <rondo/http/forms/part_head.hpp>
#include <rondo/http/memory_budget.hpp>
#include <rondo/http/parameters.hpp>
#include <rondo/http/request.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>

namespace rondo::http {

struct form_options {
  /// Fields and files together.
  std::size_t max_parts = 1000;
  std::size_t max_part_head = std::size_t{8} * 1024;
};
static_assert(std::is_trivially_copyable_v<form_options>);

namespace internal {

/// What a `multipart_reader` and its current part share.
struct multipart_source {
  multipart_source(body_reader& whole, std::string_view boundary, std::size_t max_head,
                   memory_budget* budget)
      : body(whole), parser(boundary, max_head), share(budget) {}

  /// Adds more of the body to the parser. False at its end.
  task<bool> fill() {
    buffer more = co_await body.receive();
    if (more.empty()) co_return false;
    is_intact = false;
    parser.add(std::move(more));
    is_intact = true;
    co_return true;
  }

  body_reader& body;
  multipart_parser parser;
  /// For all that `read_all` has gathered from the parts.
  memory_budget::share share;
  std::size_t gathered = 0;
  /// False once bytes were lost for lack of memory.
  bool is_intact = true;
};

}  // namespace internal

/// One field or file of a form, as a readable stream.
class multipart_part final : public body_reader {
 public:
  /// For `multipart_reader`.
  multipart_part(const std::shared_ptr<internal::multipart_source>& source, headers_view fields,
                 std::string name)
      : body_reader(source->body.max_body(), false),
        source_(source),
        gathered_before_(source->gathered),
        headers_(fields),
        name_(std::move(name)),
        sent_filename_(internal::part_parameter(fields, "filename")) {}

  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  /// Nothing unless it is a file; empty for a file input in which none was chosen. It is the sent
  /// name without folders or control characters, and never `.` or `..`.
  [[nodiscard]] std::optional<std::string> filename() const {
    if (!sent_filename_) return std::nullopt;
    return internal::harmless_filename(*sent_filename_);
  }

  /// The same as the client wrote it, which may be any bytes. Show it, but open nothing by it.
  [[nodiscard]] const std::optional<std::string>& sent_filename() const noexcept {
    return sent_filename_;
  }

  /// What the client claims.
  [[nodiscard]] std::string_view content_type() const noexcept {
    return headers_.get("Content-Type").value_or("text/plain");
  }

  [[nodiscard]] headers_view headers() const noexcept { return headers_; }
  [[nodiscard]] std::optional<std::uint64_t> length() const noexcept override {
    return std::nullopt;
  }

 private:
  friend class multipart_reader;

  using event = internal::multipart_parser::event;

  std::size_t available() override {
    if (!source_->is_intact) set_failure(std::make_error_code(std::errc::not_enough_memory));
    while (content_.empty() && !ended() && !failure()) {
      const event found = source_->parser.next();
      if (found == event::need_input) break;
      if (found == event::content)
        content_ = source_->parser.text();
      else
        set_ended();
    }
    return content_.size();
  }

  std::string_view take(std::size_t most) override {
    const std::string_view taken = content_.substr(0, most);
    content_.remove_prefix(taken.size());
    return taken;
  }

  task<> await_more() override {
    const bool more = co_await source_->fill();
    if (!more) set_failure(errc::bad_multipart);
  }

  bool may_hold(std::size_t size) noexcept override {
    source_->gathered = gathered_before_ + size;
    return source_->share.resize(source_->gathered);
  }

  [[nodiscard]] bool is_request() const noexcept override { return source_->body.is_request(); }
  [[nodiscard]] std::uint64_t announced() const noexcept override { return content_.size(); }
  [[nodiscard]] std::string describe() const override {
    return "read the part " + internal::quote(name_);
  }

  std::shared_ptr<internal::multipart_source> source_;
  std::size_t gathered_before_;
  http::headers headers_;
  std::string name_;
  std::optional<std::string> sent_filename_;
  std::string_view content_;
};

/// Reads a `multipart/form-data` body part by part, in flat memory. What is wrong with it throws
/// `request_error`, which the server answers with 400, 413 or 415.
class multipart_reader {
 public:
  explicit multipart_reader(request& asked, form_options options = {})
      : multipart_reader(asked.body(), asked.headers().get("Content-Type").value_or(""), options,
                         asked.budget()) {}

  /// The same for any body. `budget` bounds what `read_all` gathers from its parts.
  multipart_reader(body_reader& body, std::string_view content_type, form_options options = {},
                   memory_budget* budget = nullptr)
      : source_(std::make_shared<internal::multipart_source>(body, boundary_in(body, content_type),
                                                             options.max_part_head, budget)),
        parts_left_(options.max_parts) {}
  multipart_reader(multipart_reader&&) = delete;

  /// A read of the part that is under way fails with `errc::closed`.
  ~multipart_reader() {
    if (part_) part_->waits.close(part_);
  }

  /// Skips what is left of the last part, and gives the next; null at the end. A part lasts until
  /// the next call. Cancelling loses no later part.
  task<multipart_part*> next() {
    if (part_) co_await part_->waits.join();
    part_.reset();
    event found = source_->parser.next();
    for (; found != event::head && found != event::end_of_body; found = source_->parser.next()) {
      if (found == event::failed) fail(source_->parser.fault());
      if (found != event::need_input) continue;
      const bool more = co_await source_->fill();
      if (!more) fail(errc::bad_multipart);
    }
    if (!source_->is_intact) fail(std::make_error_code(std::errc::not_enough_memory));
    if (found == event::head) co_return &begin_part(headers_view(source_->parser.text()));
    // With the epilogue read, the connection can be used again.
    while (!source_->body.ended()) static_cast<void>(co_await source_->body.receive());
    co_return nullptr;
  }

 private:
  using event = internal::multipart_parser::event;

  static constexpr const char* operation = "read a multipart form";

  [[noreturn]] void fail(std::error_code cause) const {
    source_->body.throw_fault(cause, operation);
  }

  static std::string boundary_in(const body_reader& body, std::string_view content_type) {
    // RFC 2046 says 70.
    constexpr std::size_t longest = 200;
    if (internal::bare_value(content_type) != "multipart/form-data")
      body.throw_fault(errc::not_a_form, operation);
    std::string boundary = internal::parameter_of(content_type, "boundary").value_or("");
    if (boundary.empty() || boundary.size() > longest || !internal::value_chars.covers(boundary))
      body.throw_fault(errc::bad_boundary, operation);
    return boundary;
  }

  multipart_part& begin_part(headers_view fields) {
    if (parts_left_ == 0) fail(errc::too_many_parts);
    --parts_left_;
    std::optional<std::string> name = internal::part_parameter(fields, "name");
    if (!name) fail(errc::bad_part_head);
    part_ = std::make_shared<multipart_part>(source_, fields, std::move(*name));
    return *part_;
  }

  std::shared_ptr<internal::multipart_source> source_;
  std::size_t parts_left_;
  std::shared_ptr<multipart_part> part_;
};

}  // namespace rondo::http
