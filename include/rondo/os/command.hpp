#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <cerrno>
#include <concepts>
#include <filesystem>
#include <map>
#include <optional>
#include <ranges>
#include <rondo/core/task.hpp>
#include <rondo/io/named_task.hpp>
#include <rondo/io/pipe.hpp>
#include <rondo/os/capture.hpp>
#include <rondo/os/child_process.hpp>
#include <rondo/os/launch.hpp>
#include <rondo/os/redirect.hpp>
#include <rondo/sync/finally.hpp>
#include <rondo/sync/shield.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rondo {

/// A string, a string view, a literal or a path.
template <class T>
concept command_word = std::constructible_from<std::string, T>;

/// What to run, and how. No shell reads its words. It may be run any number of times, and need not
/// outlive the await. The child starts with no signal blocked or ignored, and with no descriptors
/// but the standard three and those that were passed.
class command {
 public:
  /// A `program` without a slash is looked for in the child's `PATH`.
  template <command_word Program, command_word... Words>
  explicit command(Program&& program, Words&&... words)
      : arguments_{std::string(std::forward<Program>(program)),
                   std::string(std::forward<Words>(words))...} {}

  /// The first of `words` is the program.
  template <std::ranges::input_range Words>
    requires command_word<std::ranges::range_reference_t<const Words>> &&
             (!command_word<const Words&>)
  explicit command(const Words& words) {
    args(words);
    if (arguments_.empty()) detail::throw_errno(EINVAL, "make a command of no words");
  }

  /// Has `/bin/sh` run `script`. Give it text from elsewhere as `words`, which it sees as `"$1"`,
  /// `"$2"` and so on, and does not read as code.
  template <command_word... Words>
  [[nodiscard]] static command shell(std::string script, Words&&... words) {
    return command("/bin/sh", "-c", "--", std::move(script), "sh", std::forward<Words>(words)...);
  }

  template <command_word Word>
  command& arg(Word&& word) {
    arguments_.emplace_back(std::forward<Word>(word));
    return *this;
  }
  template <std::ranges::input_range Words>
    requires command_word<std::ranges::range_reference_t<const Words>>
  command& args(const Words& words) {
    for (const auto& word : words) arg(word);
    return *this;
  }

  /// The environment is this process's, at the time of the await, with these changes.
  command& env(std::string name, std::string value) { return set_env(name, std::move(value)); }
  command& unset_env(std::string name) { return set_env(name, std::nullopt); }
  command& clear_env() {
    variables_.clear();
    inherits_environment_ = false;
    return *this;
  }

  /// The child's working directory, which a relative program is found from too.
  command& directory(const std::filesystem::path& folder) {
    directory_ = folder.native();
    return *this;
  }

  /// The child's stdin, stdout and stderr.
  command& input(redirect from) { return route(STDIN_FILENO, from); }
  command& output(redirect to) { return route(STDOUT_FILENO, to); }
  command& errors(redirect to) { return route(STDERR_FILENO, to); }

  /// Gives the child what `fd` refers to as its descriptor `number`. See `redirect::descriptor`.
  command& pass(int number, int fd) {
    if (number < 0 || number >= ::sysconf(_SC_OPEN_MAX) - 1)
      detail::throw_errno(EBADF, describe("spawn") + " with descriptor " + std::to_string(number));
    return route(number, redirect::descriptor(fd));
  }

  /// Makes the child lead a new process group, so that it can be killed with all that it starts.
  /// A terminal's Ctrl-C then no longer reaches it.
  command& process_group() { return set_grouping(POSIX_SPAWN_SETPGROUP); }
  /// The same in a new session, without a terminal.
  command& session() { return set_grouping(POSIX_SPAWN_SETSID); }

  /// Runs the child as that user and group, with no supplementary groups. Both are needed together,
  /// since a child that kept root's group would keep much of its power.
  command& run_as(uid_t user, gid_t group) noexcept {
    identity_ = {user, group};
    return *this;
  }

  /// Gives the running `child_process`. Streams are inherited by default.
  detail::named_task<child_process> spawn() const { return {describe("spawn"), start(*this)}; }

  /// Runs it to its end and gives the `exit_status`. Cancelling kills and reaps the child.
  detail::named_task<exit_status> run() const { return {describe("run"), run_to_end(*this)}; }

  /// Runs it until it has ended and its pipes are closed, and gives the `captured_output`. By
  /// default stdout and stderr are captured, and stdin is `options.input`. Cancelling kills and
  /// reaps the child.
  detail::named_task<captured_output> capture(capture_options options = {}) const {
    command piped = *this;
    if (!options.input.empty()) piped.input(redirect::pipe());
    piped.routes_.try_emplace(STDIN_FILENO, redirect::null());
    piped.routes_.try_emplace(STDOUT_FILENO, redirect::pipe());
    piped.routes_.try_emplace(STDERR_FILENO, redirect::pipe());
    return {describe("run"), run_and_capture(std::move(piped), options)};
  }

 private:
  [[nodiscard]] std::string describe(const char* verb) const {
    return verb + (' ' + arguments_.front().substr(0, arguments_.front().find('\0')));
  }

  command& set_env(const std::string& name, std::optional<std::string> value) {
    if (name.empty() || name.find('=') != std::string::npos)
      detail::throw_errno(EINVAL, describe("spawn") + " with a variable named \"" + name + '"');
    variables_.insert_or_assign(name, std::move(value));
    return *this;
  }

  command& route(int number, redirect to) {
    if (to == redirect::output() && number != STDERR_FILENO)
      throw usage_error("rondo: only a child's stderr can be redirected to its stdout");
    routes_.insert_or_assign(number, to);
    return *this;
  }

  command& set_grouping(short flag) noexcept {
    grouping_ = flag;
    return *this;
  }

  [[nodiscard]] std::vector<std::string> environment() const {
    std::vector<std::string> entries;
    for (char** next = inherits_environment_ ? environ : nullptr; next && *next; ++next) {
      const std::string_view entry = *next;
      if (!variables_.contains(entry.substr(0, entry.find('=')))) entries.emplace_back(entry);
    }
    for (const auto& [name, value] : variables_)
      if (value) entries.push_back(name + '=' + *value);
    return entries;
  }

  // A NUL would cut a word short without notice.
  void refuse_nul(const std::string& text, const char* where) const {
    if (text.find('\0') != std::string::npos)
      detail::throw_errno(EINVAL, describe("spawn") + " with a NUL in " + where);
  }

  [[nodiscard]] detail::launch_plan make_plan(child_process& child) const {
    detail::launch_plan plan{
        arguments_, environment(), "/usr/local/bin:/usr/bin:/bin", directory_, {},
        grouping_,  identity_};
    refuse_nul(directory_.value_or(""), "its directory");
    for (const std::string& word : plan.arguments) refuse_nul(word, "an argument");
    for (const std::string& entry : plan.environment) {
      refuse_nul(entry, "a variable");
      if (entry.starts_with("PATH=")) plan.search_path = entry.substr(entry.find('=') + 1);
    }
    try {
      open_routes(plan.descriptors, child);
    } catch (const error& failure) {
      throw error(failure.code(), describe("spawn") + ", preparing its descriptors");
    }
    return plan;
  }

  void open_routes(std::map<int, unique_fd>& opened, child_process& child) const {
    using enum redirect::way;
    // These come first, or one that is closed could be taken for a descriptor opened below.
    for (const auto& [number, to] : routes_)
      if (to.way_ == descriptor) detail::check(::fcntl(to.fd_, F_GETFD), "pass");
    for (const auto& [number, to] : routes_) {
      if (to.way_ == descriptor)
        opened[number] = unique_fd::duplicate(to.fd_);
      else if (to.way_ == null)
        opened[number] = detail::own_new_fd(::open("/dev/null", O_RDWR | O_CLOEXEC), "open");
      else if (to.way_ == pipe)
        opened[number] = open_pipe_to(child, number);
      else if (to == redirect::output())
        opened[number] = unique_fd::duplicate(
            opened.contains(STDOUT_FILENO) ? opened[STDOUT_FILENO].get() : STDOUT_FILENO);
    }
  }

  // Gives the child's end, which stays blocking.
  unique_fd open_pipe_to(child_process& child, int number) const {
    auto [from, to] = detail::open_pipe();
    const std::string of_program = " of " + arguments_.front();
    if (number == STDIN_FILENO) {
      child.input = pipe_stream::adopt(std::move(to), "stdin" + of_program);
      return std::move(from);
    }
    if (number == STDOUT_FILENO)
      child.output = pipe_stream::adopt(std::move(from), "stdout" + of_program);
    else
      child.errors = pipe_stream::adopt(std::move(from), "stderr" + of_program);
    return std::move(to);
  }

  static task<child_process> start(command self) {
    detail::require_real("a child process");
    child_process child;
    auto launch = detail::spawn_pool().run(&detail::launcher::launch, self.make_plan(child));
    // Nothing may fail between starting the child and owning it.
    child.state_ = detail::make_owned<detail::process_state>(
        unique_fd(), 0, std::move(self.arguments_.front()), self.grouping_ != 0);
    std::pair<unique_fd, pid_t> launched = co_await launch;
    child.state_->fd = std::move(launched.first);
    child.state_->pid = launched.second;
    co_return child;
  }

  static task<exit_status> run_to_end(command self) {
    for (const auto& [number, to] : self.routes_)
      if (to == redirect::pipe())
        throw usage_error("rondo: nobody would serve a pipe during run; use spawn or capture");
    child_process child = co_await start(std::move(self));
    co_return co_await finally(child.wait(), detail::kill_and_reap(*child.state_));
  }

  static task<captured_output> run_and_capture(command self, capture_options options) {
    child_process child = co_await start(self);
    detail::output_collector collector(options, self.describe("run"));
    co_await finally(collector.collect(child), detail::kill_and_reap(*child.state_));
    collector.captured.status = co_await shield(child.wait());
    co_return std::move(collector.captured);
  }

  std::vector<std::string> arguments_;
  std::map<std::string, std::optional<std::string>, std::less<>> variables_;
  std::optional<std::string> directory_;
  std::map<int, redirect> routes_;
  detail::child_identity identity_;
  short grouping_ = 0;
  bool inherits_environment_ = true;
};

}  // namespace rondo
