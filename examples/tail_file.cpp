#include <algorithm>
#include <cstdint>
#include <rondo/fs.hpp>
#include <rondo/io.hpp>
#include <rondo/sync.hpp>
#include <rondo/time.hpp>
#include <string>

#include "support/command_line.hpp"

namespace {

namespace fs = rondo::fs;

constexpr const char* usage = R"(usage: tail_file [-n LINES] PATH
Prints the last LINES lines of a file, 10 by default, and then what is added to it. It starts again
from the top when the file is truncated, or replaced as by log rotation.)";

/// An open file, and how far it has been printed.
class follower {
 public:
  explicit follower(fs::file file) : file_(std::move(file)) {}

  rondo::task<> skip_to_last(std::uint64_t lines) {
    const std::uint64_t size = (co_await file_.stat()).size;
    // A final line end starts no line, so the search begins before it.
    std::uint64_t start = lines == 0 || size == 0 ? size : size - 1;
    while (lines > 0 && start > 0) {
      const std::uint64_t from = start - std::min(start, block_size);
      const std::string block = co_await read(from, start - from);
      std::size_t at = block.size();
      while (at > 0 && (block[at - 1] != '\n' || --lines > 0)) --at;
      start = from + at;
    }
    mark_offset_ = start - std::min(start, mark_size);
    mark_ = co_await read(mark_offset_, start - mark_offset_);
  }

  rondo::task<> print_what_is_new() {
    while (true) {
      const std::string block = co_await read(mark_offset_, block_size);
      if (block == mark_) co_return;
      if (!block.starts_with(mark_)) {
        mark_offset_ = 0;
        mark_.clear();
        continue;
      }
      co_await rondo::standard_output().write(std::string_view(block).substr(mark_.size()));
      mark_ = block.substr(block.size() - std::min(block.size(), mark_size));
      mark_offset_ += block.size() - mark_.size();
    }
  }

  [[nodiscard]] fs::file& file() noexcept { return file_; }

 private:
  static constexpr std::uint64_t block_size = 65536;
  static constexpr std::uint64_t mark_size = 1024;

  rondo::task<std::string> read(std::uint64_t offset, std::size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(co_await file_.read_at(bytes, offset));
    co_return bytes;
  }

  fs::file file_;
  // The last bytes that were passed. The size alone would miss a file that was truncated and has
  // grown back.
  std::string mark_;
  std::uint64_t mark_offset_ = 0;
};

rondo::task<> follow_rotation(follower& current, const fs::path& path) {
  auto named = co_await rondo::as_result(fs::open(path));
  if (!named) co_return;
  const fs::file_status next = co_await named->stat();
  const fs::file_status old = co_await current.file().stat();
  // Until the new file has something in it, the program that logs may still be using the old one.
  if (next.is_same_file(old) || !next.is_regular_file() || next.size == 0) co_return;
  co_await current.print_what_is_new();
  current = follower(std::move(*named));
}

rondo::task<> tail_file(fs::path path, std::uint64_t lines) {
  follower current(co_await fs::open(path));
  const fs::file_status status = co_await current.file().stat();
  if (!status.is_regular_file()) throw std::runtime_error(path.native() + " is not a regular file");
  // Folders are watched, since a watch on the file would follow it when it is renamed.
  fs::watcher changes;
  const fs::path target = co_await fs::realpath(path);
  co_await changes.add(path.parent_path() / ".");
  co_await changes.add(target.parent_path());
  co_await current.skip_to_last(lines);
  while (true) {
    co_await follow_rotation(current, path);
    co_await current.print_what_is_new();
    co_await changes.next();
  }
}

int start(example::command_line& arguments) {
  const auto lines = arguments.number<std::uint64_t>("-n", 10);
  const fs::path path = arguments.operand("PATH");
  arguments.finish();
  rondo::run(tail_file, path, lines);
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
