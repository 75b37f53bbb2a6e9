#pragma once

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <rondo/base/buffer.hpp>
#include <rondo/http2/allocator.hpp>
#include <rondo/http2/error.hpp>
#include <rondo/http2/field_list.hpp>
#include <rondo/http2/limits.hpp>
#include <rondo/http2/stream_table.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::http2::internal {

/// What a `session` tells one stream. These run inside nghttp2, so none may run a task.
class stream_events {
 public:
  virtual void on_field(std::string_view name, std::string_view value) = 0;
  /// `is_last` says that no body follows.
  virtual void on_fields_end(bool is_last) = 0;
  virtual void on_data(std::string_view bytes) = 0;
  virtual void on_input_end() noexcept = 0;
  /// As an `nghttp2_data_source_read_callback`.
  virtual ssize_t read_output(mutable_bytes into, std::uint32_t& flags) = 0;
  /// The peer can send nothing more: no body, and no window for this side's.
  virtual void on_silence(std::error_code cause) noexcept = 0;
  /// The last call. `cause` is empty if both sides finished in good order.
  virtual void on_close(std::error_code cause) noexcept = 0;

 protected:
  ~stream_events() = default;
};

/// An nghttp2 session, with the limits that nghttp2 1.52 lacks. It does no I/O.
class session {
 public:
  session(session&&) = delete;

  [[nodiscard]] nghttp2_session* native() const noexcept { return native_.get(); }
  /// Empty, for the next submission.
  [[nodiscard]] field_list& fields() noexcept { return fields_.clear(); }
  /// For a submission with a body, which is then asked of the stream.
  [[nodiscard]] static const nghttp2_data_provider* body_provider() noexcept {
    static constexpr nghttp2_data_provider provider{{}, read_output};
    return &provider;
  }

  void attach(std::int32_t id, stream_events& stream) { streams_.add(id, stream); }

  /// Resets the stream if it is still open, and tells it no more.
  void abandon(std::int32_t id, std::uint32_t code) noexcept {
    if (streams_.remove(id) == nullptr) return;
    ::nghttp2_submit_rst_stream(native(), NGHTTP2_FLAG_NONE, id, code);
    send_soon();
  }

  /// Has what was submitted go out when the calling task next suspends.
  void send_soon() noexcept { has_output_.notify(); }

  /// The bytes of bodies that have gone out, on all streams.
  [[nodiscard]] std::uint64_t content_sent() const noexcept { return content_sent_; }

  /// Sends GOAWAY, and ends every stream at once.
  void terminate(std::uint32_t code) noexcept {
    is_terminated_ = true;
    ::nghttp2_session_terminate_session(native(), code);
    close_all(to_error_code(code));
    send_soon();
  }

 protected:
  session(bool is_server, const limits& given, std::size_t max_head)
      : resets_(given.max_resets),
        control_frames_(given.max_control_frames),
        max_continuations_(8 + max_head / 4096),
        max_field_bytes_(std::min<std::size_t>(max_head, UINT32_MAX) * 2 + (64 << 10)),
        is_server_(is_server) {
    nghttp2_option* made_options = nullptr;
    check(::nghttp2_option_new(&made_options));
    const std::unique_ptr<nghttp2_option, void (*)(nghttp2_option*)> options(made_options,
                                                                             ::nghttp2_option_del);
    ::nghttp2_option_set_no_auto_window_update(options.get(), 1);
    ::nghttp2_option_set_max_send_header_block_length(options.get(), std::size_t{1} << 20);
    nghttp2_mem memory = allocator::functions();
    nghttp2_session* made = nullptr;
    check((is_server ? ::nghttp2_session_server_new3 : ::nghttp2_session_client_new3)(
        &made, callbacks(), this, options.get(), &memory));
    native_.reset(made);
    const std::array<nghttp2_settings_entry, 3> settings{
        {is_server
             ? nghttp2_settings_entry{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, given.max_streams}
             : nghttp2_settings_entry{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
         {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, given.stream_window},
         {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE,
          static_cast<std::uint32_t>(std::min<std::size_t>(max_head, UINT32_MAX))}}};
    check(::nghttp2_submit_settings(native(), NGHTTP2_FLAG_NONE, settings.data(), settings.size()));
    // The streams' own windows bound what is held, so a stalled one takes nothing from the others.
    check(::nghttp2_session_set_local_window_size(native(), NGHTTP2_FLAG_NONE, 0, 1 << 30));
  }
  ~session() = default;

  /// For a server: a request's head has begun. False refuses it, and otherwise it is `attach`ed.
  virtual bool on_request(std::int32_t /*id*/) { return false; }
  /// The peer has sent GOAWAY.
  virtual void on_goaway() noexcept {}

  void feed(std::string_view input) {
    if (is_terminated_) return;
    const ssize_t result = ::nghttp2_session_mem_recv(
        native(), reinterpret_cast<const std::uint8_t*>(input.data()), input.size());
    if (result < 0) return give_up(result);
    if (is_overactive_) terminate(NGHTTP2_ENHANCE_YOUR_CALM);
    if (::nghttp2_session_want_write(native()) != 0 || is_over()) send_soon();
  }

  /// Adds frames to `output` until that is nearly a pooled block.
  void produce(buffer& output) {
    constexpr std::size_t largest_frame = 16'384 + 9;
    if (is_broken_) return output.append(std::exchange(last_frame_, {}));
    const std::uint8_t* bytes = nullptr;
    while (output.size() + largest_frame <= buffer::receive_size) {
      const int size = check(static_cast<int>(::nghttp2_session_mem_send(native(), &bytes)));
      if (size == 0) break;
      if (output.empty()) static_cast<void>(output.prepare(buffer::receive_size));
      output.append({bytes, static_cast<std::size_t>(size)});
    }
  }

  /// Whether GOAWAY has gone one way or the other, and nothing is left to do.
  [[nodiscard]] bool is_over() const noexcept {
    return is_broken_ || (::nghttp2_session_want_read(native()) == 0 &&
                          ::nghttp2_session_want_write(native()) == 0);
  }

  void close_all(std::error_code cause) noexcept {
    for (const stream_table::entry& each : streams_.entries())
      if (stream_events* const stream = streams_.remove(each.id)) stream->on_close(cause);
  }
  void silence_all(std::error_code cause) noexcept {
    for (const stream_table::entry& each : streams_.entries())
      if (each.stream != nullptr) each.stream->on_silence(cause);
  }

  /// Whether a head is coming in. No other frame may come until it has ended.
  [[nodiscard]] bool is_in_head() const noexcept { return find(head_of_) != nullptr; }
  /// Whether the peer's first frame has come.
  [[nodiscard]] bool has_preface() const noexcept { return has_preface_; }
  /// Goes up with each head.
  [[nodiscard]] std::uint64_t heads_begun() const noexcept { return heads_begun_; }
  /// The error of a GOAWAY that was sent or received; empty for none.
  [[nodiscard]] std::error_code goaway_error() const noexcept { return goaway_error_; }

  lowlevel::notifier has_output_;

 private:
  struct deleter {
    void operator()(nghttp2_session* native) const noexcept { ::nghttp2_session_del(native); }
  };

  static std::string_view text_of(const std::uint8_t* bytes, std::size_t size) noexcept {
    return {reinterpret_cast<const char*>(bytes), size};
  }

  // After a fatal error nghttp2 may not be asked for output, so the GOAWAY is made here.
  void give_up(ssize_t fault) {
    const bool is_ours = fault == NGHTTP2_ERR_NOMEM || fault == NGHTTP2_ERR_CALLBACK_FAILURE;
    std::uint32_t code = is_ours ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_ENHANCE_YOUR_CALM;
    if (fault == NGHTTP2_ERR_BAD_CLIENT_MAGIC) code = NGHTTP2_PROTOCOL_ERROR;
    is_terminated_ = is_broken_ = true;
    last_frame_ = {0, 0, 8, NGHTTP2_GOAWAY, 0, 0, 0, 0, 0};
    for (const std::uint32_t word : {static_cast<std::uint32_t>(last_request_), code})
      for (const unsigned shift : {24U, 16U, 8U, 0U})
        last_frame_ += static_cast<char>(word >> shift);
    close_all(to_error_code(code));
    send_soon();
  }

  /// Calls `function(self)` for a callback, which must not throw.
  static int guarded(void* user_data, auto function) noexcept {
    session& self = *static_cast<session*>(user_data);
    try {
      function(self);
      return 0;
    } catch (...) {
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
  }

  static ssize_t read_output(nghttp2_session* /*native*/, std::int32_t id, std::uint8_t* into,
                             std::size_t size, std::uint32_t* flags,
                             nghttp2_data_source* /*source*/, void* user_data) noexcept {
    session& self = *static_cast<session*>(user_data);
    stream_events* const stream = self.find(id);
    try {
      const ssize_t count = stream != nullptr ? stream->read_output({into, size}, *flags)
                                              : ssize_t{NGHTTP2_ERR_DEFERRED};
      if (count > 0) self.content_sent_ += static_cast<std::uint64_t>(count);
      return count;
    } catch (...) {
      return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
  }

  // They are never freed, since a connection may end while the program's statics are destroyed.
  static const nghttp2_session_callbacks* callbacks() {
    static const nghttp2_session_callbacks* const all = [] {
      nghttp2_session_callbacks* made = nullptr;
      check(::nghttp2_session_callbacks_new(&made));
      ::nghttp2_session_callbacks_set_on_begin_frame_callback(
          made, [](auto*, const nghttp2_frame_hd* header, void* self) {
            return guarded(self, [header](session& own) { own.begin_frame(*header); });
          });
      ::nghttp2_session_callbacks_set_on_begin_headers_callback(
          made, [](auto*, const nghttp2_frame* frame, void* self) {
            return guarded(self, [frame](session& own) { own.begin_fields(*frame); });
          });
      ::nghttp2_session_callbacks_set_on_header_callback(
          made,
          [](auto*, const nghttp2_frame* frame, const std::uint8_t* name, std::size_t name_size,
             const std::uint8_t* value, std::size_t value_size, std::uint8_t, void* self) {
            if (!static_cast<session*>(self)->count_field(name_size + value_size))
              return int{NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE};
            return guarded(self, [&](session& own) {
              if (stream_events* const stream = own.find(frame->hd.stream_id))
                stream->on_field(text_of(name, name_size), text_of(value, value_size));
            });
          });
      ::nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
          made, [](auto*, std::uint8_t, std::int32_t id, const std::uint8_t* bytes,
                   std::size_t size, void* self) {
            return guarded(self, [&](session& own) { own.take_data(id, text_of(bytes, size)); });
          });
      ::nghttp2_session_callbacks_set_on_frame_recv_callback(
          made, [](auto*, const nghttp2_frame* frame, void* self) {
            return guarded(self, [frame](session& own) { own.end_frame(*frame); });
          });
      ::nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(
          made, [](auto*, const nghttp2_frame*, int, void* self) {
            return guarded(self, [](session& own) { own.spend(own.resets_); });
          });
      ::nghttp2_session_callbacks_set_on_frame_send_callback(
          made, [](auto*, const nghttp2_frame* frame, void* self) {
            if (frame->hd.type == NGHTTP2_GOAWAY) static_cast<session*>(self)->note_goaway(*frame);
            return 0;
          });
      ::nghttp2_session_callbacks_set_on_stream_close_callback(
          made, [](auto*, std::int32_t id, std::uint32_t code, void* self) {
            static_cast<session*>(self)->close(id, code);
            return 0;
          });
      return made;
    }();
    return all;
  }

  [[nodiscard]] stream_events* find(std::int32_t id) const noexcept { return streams_.find(id); }

  void spend(token_bucket& bucket) noexcept { is_overactive_ = is_overactive_ || !bucket.take(); }

  // One byte of HPACK can stand for 4 KiB, which nghttp2 checks each time. False stops that.
  bool count_field(std::size_t size) noexcept {
    field_bytes_ += size;
    is_overactive_ = is_overactive_ || field_bytes_ > max_field_bytes_;
    return !is_overactive_;
  }

  void begin_frame(const nghttp2_frame_hd& header) noexcept {
    if (header.type == NGHTTP2_HEADERS) {
      continuations_ = field_bytes_ = 0;
      ++heads_begun_;
      // nghttp2 drops a head for a closed stream without a word, which shows only at the next.
      if (std::exchange(is_head_unclaimed_, true) && is_server_) spend(control_frames_);
    } else if (header.type == NGHTTP2_CONTINUATION) {
      is_overactive_ = is_overactive_ || ++continuations_ > max_continuations_;
    } else if (header.type == NGHTTP2_RST_STREAM) {
      // A server's resets are bounded by the requests that it was sent.
      if (is_server_) spend(resets_);
    } else if (header.type != NGHTTP2_DATA && header.type != NGHTTP2_WINDOW_UPDATE) {
      spend(control_frames_);
    }
  }

  void begin_fields(const nghttp2_frame& frame) {
    is_head_unclaimed_ = false;
    if (is_overactive_) return;
    const bool is_request = frame.headers.cat == NGHTTP2_HCAT_REQUEST;
    if (!is_request || on_request(frame.hd.stream_id)) {
      if (is_request) last_request_ = frame.hd.stream_id;
      head_of_ = frame.hd.stream_id;
      return;
    }
    spend(resets_);
    check(::nghttp2_submit_rst_stream(native(), NGHTTP2_FLAG_NONE, frame.hd.stream_id,
                                      NGHTTP2_REFUSED_STREAM));
  }

  void take_data(std::int32_t id, std::string_view bytes) {
    check(::nghttp2_session_consume_connection(native(), bytes.size()));
    if (stream_events* const stream = find(id)) stream->on_data(bytes);
  }

  void end_frame(const nghttp2_frame& frame) {
    head_of_ = 0;
    has_preface_ = true;
    if (frame.hd.type == NGHTTP2_GOAWAY) {
      note_goaway(frame);
      on_goaway();
    }
    if (frame.hd.type != NGHTTP2_HEADERS && frame.hd.type != NGHTTP2_DATA) return;
    const bool is_last = (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (frame.hd.type == NGHTTP2_DATA && frame.hd.length == frame.data.padlen && !is_last)
      spend(control_frames_);
    stream_events* const stream = find(frame.hd.stream_id);
    if (stream == nullptr) return;
    if (frame.hd.type == NGHTTP2_HEADERS) stream->on_fields_end(is_last);
    if (is_last) stream->on_input_end();
  }

  void note_goaway(const nghttp2_frame& frame) noexcept {
    if (frame.goaway.error_code != NGHTTP2_NO_ERROR)
      goaway_error_ = to_error_code(frame.goaway.error_code);
  }

  void close(std::int32_t id, std::uint32_t code) noexcept {
    const bool has_sent_all = ::nghttp2_session_get_stream_local_close(native(), id) == 1;
    const bool is_whole = code == NGHTTP2_NO_ERROR && has_sent_all &&
                          ::nghttp2_session_get_stream_remote_close(native(), id) == 1;
    // After an early answer, a client rightly resets its upload, or has trailers on their way.
    if (is_server_ ? has_sent_all : is_whole) {
      resets_.refund();
      control_frames_.refund();
    }
    if (stream_events* const stream = streams_.remove(id))
      stream->on_close(is_whole ? std::error_code() : to_error_code(code));
  }

  stream_table streams_;
  std::unique_ptr<nghttp2_session, deleter> native_;
  field_list fields_;
  token_bucket resets_;
  token_bucket control_frames_;
  std::error_code goaway_error_;
  std::uint64_t content_sent_ = 0;
  std::uint64_t heads_begun_ = 0;
  /// The stream whose head is coming in, or 0.
  std::int32_t head_of_ = 0;
  std::size_t continuations_ = 0;
  std::size_t max_continuations_;
  std::size_t field_bytes_ = 0;
  std::size_t max_field_bytes_;
  std::int32_t last_request_ = 0;
  /// What is left to send once it `is_broken_`.
  std::string last_frame_;
  bool is_broken_ = false;
  bool is_server_;
  bool has_preface_ = false;
  bool is_head_unclaimed_ = false;
  bool is_overactive_ = false;
  bool is_terminated_ = false;
};

}  // namespace rondo::http2::internal
