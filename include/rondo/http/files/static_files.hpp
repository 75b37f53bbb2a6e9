#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <rondo/core/task.hpp>
#include <rondo/fs/file.hpp>
#include <rondo/fs/read_beneath.hpp>
#include <rondo/http/files/conditions.hpp>
#include <rondo/http/files/media_type.hpp>
#include <rondo/http/negotiation.hpp>
#include <rondo/http/request.hpp>
#include <rondo/http/response.hpp>
#include <rondo/pool/thread_pool.hpp>
#include <rondo/time/sleep.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace rondo::http {

struct file_options {
  /// The file that stands for its folder; empty for none. Folders are never listed.
  std::string_view index = "index.html";
  /// Whether names that begin with a dot are served. `.well-known` always is.
  bool hidden_files = false;
  /// The Cache-Control of every file, such as `max-age=3600`; empty for none.
  std::string_view cache_control{};
  /// The file, such as `index.html`, that answers for pages that do not exist; empty for none. A
  /// missing script or image still gets 404.
  std::string_view fallback{};
  /// Whether `NAME.br` or `NAME.gz` is sent for `NAME`, if the client takes it and it is not older.
  bool precompressed = false;
};
static_assert(std::is_trivially_copyable_v<file_options>);

/// A handler for the files under a folder, with ranges and conditional requests. It serves what the
/// route's final `*` stands for, or else the whole path. Nothing outside the folder can be reached,
/// by `..` or by a symbolic link.
class static_files {
 public:
  /// Throws unless `root` is a folder. It is looked up for each request, so it may be a link that
  /// moves from one release to the next.
  explicit static_files(const fs::path& root, file_options options = {})
      : index_(options.index),
        hidden_files_(options.hidden_files),
        precompressed_(options.precompressed) {
    if (!options.cache_control.empty()) caching_.add("Cache-Control", options.cache_control);
    const std::optional<std::string> fallback = to_file_name(options.fallback);
    if (!fallback)
      throw usage_error("rondo: the fallback " + internal::quote(options.fallback) +
                        " is not a name under the root");
    fallback_ = *fallback;
    root_ = lowlevel::as_root(root, "serve the files in " + root.native());
    if (index_.find('/') != internal::npos)
      throw usage_error("rondo: the index " + internal::quote(index_) + " is not a plain name");
  }

  task<response> operator()(request& asked) const {
    if (asked.method() != "GET" && asked.method() != "HEAD")
      co_return response::standard(405).with("Allow", "GET, HEAD");
    std::optional<std::string> name = to_file_name(wanted_part(asked));
    const bool wants_index = asked.full_path().ends_with('/');
    if (!name || (wants_index && index_.empty())) co_return response::standard(404);
    if (wants_index) name->append(name->empty() ? "" : "/").append(index_);
    if (name->empty()) co_return add_slash(asked);
    loaded_file file;
    if (!load_if_cached(*name, file)) file = co_await load_on_thread(*name);
    const bool falls_back = is_missing(file.failure) && !fallback_.empty() && wants_page(asked);
    if (falls_back) {
      name = fallback_;
      if (!load_if_cached(*name, file)) file = co_await load_on_thread(*name);
    }
    if (file.failure != 0) co_return explain(file.failure, *name);
    if (S_ISDIR(file.status.stx_mode) && !wants_index && !falls_back) co_return add_slash(asked);
    if (!S_ISREG(file.status.stx_mode)) co_return response::standard(404);
    std::string_view coding;
    if (precompressed_) coding = co_await swap_for_precompressed(asked, *name, file);
    response reply = present(asked, *name, std::move(file));
    if (reply.status() < 400) label(reply, coding, name == fallback_);
    co_return reply;
  }

 private:
  using loaded_file = lowlevel::loaded_file;

  /// Up to this size, copying a file costs less than `sendfile` would.
  static constexpr std::size_t small = std::size_t{32} << 10;

  // Not those of `blocking`, which the program's slow jobs may all have taken.
  [[gnu::visibility("default")]] static const thread_pool& threads() {
    static const thread_pool pool("rondo-static", 4);
    return pool;
  }

  task<loaded_file> load_on_thread(const std::string& name) const {
    loaded_file file = co_await threads().run(lowlevel::load_beneath, root_, name, small);
    // Its lease has now been called in, and the kernel breaks it if the holder takes long.
    while (file.failure == EWOULDBLOCK) {
      co_await sleep(std::chrono::milliseconds(5));
      file = co_await threads().run(lowlevel::load_beneath, root_, name, small);
    }
    co_return file;
  }

  // Gives the coding of the file that it put in the original's place; empty for none.
  task<std::string_view> swap_for_precompressed(const request& asked, const std::string& name,
                                                loaded_file& original) const {
    std::array<std::string_view, 2> codings{"br", "gzip"};
    if (encoding_weight(asked.headers(), "gzip") > encoding_weight(asked.headers(), "br"))
      std::swap(codings[0], codings[1]);
    for (const std::string_view coding : codings) {
      if (encoding_weight(asked.headers(), coding) == 0) continue;
      const std::string sibling = name + (coding == "br" ? ".br" : ".gz");
      loaded_file file;
      if (!load_if_cached(sibling, file)) file = co_await load_on_thread(sibling);
      if (file.failure != 0 || !S_ISREG(file.status.stx_mode) ||
          is_older(file.status, original.status))
        continue;
      original = std::move(file);
      co_return coding;
    }
    co_return std::string_view();
  }

  // Compressors give their output the original's time, and some cut that to whole seconds.
  static bool is_older(const struct statx& copy, const struct statx& original) noexcept {
    const std::uint32_t fraction = copy.stx_mtime.tv_nsec == 0 ? 0 : original.stx_mtime.tv_nsec;
    return std::pair(copy.stx_mtime.tv_sec, copy.stx_mtime.tv_nsec) <
           std::pair(original.stx_mtime.tv_sec, fraction);
  }

  static bool wants_page(const request& asked) {
    const std::string_view path = asked.path();
    return path.find('.', path.rfind('/')) == internal::npos ||
           asked.headers().get("Accept").value_or("").find("text/html") != internal::npos;
  }

  void label(response& reply, std::string_view coding, bool is_fallback) const {
    if (precompressed_) add_vary(reply.headers(), "Accept-Encoding");
    if (!coding.empty() && reply.status() != 304) reply.headers().add("Content-Encoding", coding);
    // The fallback names the other files of its release, so it must not outlast that.
    if (is_fallback)
      reply.headers().add("Cache-Control", "no-cache");
    else
      for (const field each : caching_) reply.headers().add(each.name, each.value);
  }

  // A trip to a worker thread and back costs as much as all the rest of a request.
  bool load_if_cached(const std::string& name, loaded_file& file) const {
    return lowlevel::load_beneath_if_cached(root_, name, small, file);
  }

  static std::string_view wanted_part(const request& asked) {
    std::string_view part = asked.path();
    if (asked.route().find('*') != internal::npos)
      internal::match_path(asked.route(), asked.path(),
                           [&part](std::string_view, std::string_view value) { part = value; });
    if (asked.route().find("/*") == internal::npos) internal::skip(part, "/");
    return part;
  }

  // A file has one spelling only, so that a route which guards a folder cannot be walked around.
  [[nodiscard]] std::optional<std::string> to_file_name(std::string_view part) const {
    std::string name;
    while (!part.empty()) {
      const std::string segment = percent_decode(internal::take_until(part, '/'));
      const bool hidden = segment.starts_with('.') && segment != ".well-known";
      if (segment.empty() || segment == "." || segment == ".." || (hidden && !hidden_files_) ||
          segment.find('/') != internal::npos || segment.find('\0') != internal::npos)
        return std::nullopt;
      name.append(name.empty() ? "" : "/").append(segment);
    }
    return name;
  }

  // Relative, so that it can lead to no other host, and is right behind a proxy.
  static response add_slash(const request& asked) {
    std::string location = "./";
    location.append(asked.full_path().substr(asked.full_path().rfind('/') + 1)).push_back('/');
    if (!asked.query_string().empty()) location.append("?").append(asked.query_string());
    return response::redirect(location, 301);
  }

  static bool is_missing(int failure) noexcept {
    return failure == ENOENT || failure == ENOTDIR || failure == ELOOP || failure == ENAMETOOLONG;
  }

  static response explain(int failure, const std::string& name) {
    if (failure == EACCES || failure == EPERM) return response::standard(403);
    if (is_missing(failure)) return response::standard(404);
    throw error(failure, std::system_category(), "open " + internal::quote(name));
  }

  static internal::validators validators_of(const struct statx& status) {
    namespace chrono = std::chrono;
    // Builds may pin the time of modification, but nothing can pin that of the inode's last change.
    const auto version = std::to_array<std::int64_t>(
        {status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec, status.stx_ctime.tv_sec,
         status.stx_ctime.tv_nsec, static_cast<std::int64_t>(status.stx_size),
         static_cast<std::int64_t>(status.stx_ino)});
    const std::size_t digest =
        std::hash<std::string_view>()(const_bytes(&version, sizeof version).view());
    std::string tag = "\"";
    tag.append(internal::numeral(digest, 16)).push_back('"');

    // A date before the web's is such a pin. One in this very second could be the next version's
    // too, so the second before is given out, which will not match later.
    constexpr chrono::sys_seconds first_real_date = chrono::sys_days(chrono::year(1990) / 1 / 1);
    const chrono::sys_seconds modified{chrono::seconds(status.stx_mtime.tv_sec)};
    const chrono::sys_seconds last_second{chrono::seconds(unix_time() - 1)};
    return {tag, std::min(modified, last_second),
            modified >= first_real_date && modified <= last_second};
  }

  static task<> send_range(body_writer& body, fs::file source, internal::byte_range range) {
    co_await body.send_file(source, range.offset, range.count);
  }

  static response with_content(const std::string& name, loaded_file file,
                               internal::byte_range range) {
    const std::string_view type = media_type(name);
    if (!file.descriptor && range.count == file.bytes.size())
      return {200, std::move(file.bytes), type};
    if (!file.descriptor) return {200, file.bytes.view().substr(range.offset, range.count), type};
    return response::stream(send_range, fs::file::adopt(std::move(file.descriptor), name), range)
        .with("Content-Type", type)
        .with("Content-Length", internal::numeral(range.count));
  }

  static response present(const request& asked, const std::string& name, loaded_file file) {
    const std::uint64_t size = file.status.stx_size;
    const internal::validators current = validators_of(file.status);
    const bool is_plain = !internal::has_condition_or_range(asked.headers());
    const int verdict = is_plain ? 200 : internal::check_preconditions(asked.headers(), current);
    if (verdict == 304) return response(304).with("ETag", current.tag);
    if (verdict != 200) return response::standard(verdict);
    std::optional<internal::byte_range> range;
    if (!is_plain && asked.method() == "GET")
      range = internal::choose_range(asked.headers(), current, size);
    if (range && range->count == 0)
      return response::standard(416).with("Content-Range", "bytes */" + std::to_string(size));
    response reply =
        with_content(name, std::move(file), range.value_or(internal::byte_range{0, size}));
    reply.headers()
        .add("ETag", current.tag)
        .add("Last-Modified", format_date(current.modified))
        .add("Accept-Ranges", "bytes")
        .add("X-Content-Type-Options", "nosniff");
    if (!range) return reply;
    return std::move(reply).with_status(206).with(
        "Content-Range", "bytes " + std::to_string(range->offset) + '-' +
                             std::to_string(range->offset + range->count - 1) + '/' +
                             std::to_string(size));
  }

  fs::path root_;
  std::string index_;
  std::string fallback_;
  bool hidden_files_;
  bool precompressed_;
  headers caching_;
};

}  // namespace rondo::http
