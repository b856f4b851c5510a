#include "tools/report/filter_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "base/error.h"
#include "base/stopwatch.h"

namespace rq::report {
namespace {

/// A running program, with its standard input and output on one two-way pipe. That is a socket pair, because
/// a write to a plain pipe would kill this process if the program had ended.
class Child {
 public:
  Child() {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends_.data()) != 0)
      fail("cannot make a pipe: {}", std::generic_category().message(errno));
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    for (const int end : ends_) {
      if (end >= 0) close(end);
    }
    if (process_ == 0) return;
    kill(process_, SIGKILL);
    succeeded();
  }

  /// Returns 0 or the number of an error.
  int start(std::vector<std::string>& command) {
    std::vector<char*> arguments(command.size() + 1);
    for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends_[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends_[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    const int error = posix_spawnp(&process_, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(std::exchange(ends_[1], -1));
    if (error != 0) process_ = 0;
    return error;
  }

  /// Sends and receives what it can within a tenth of a second. Returns false once the output has ended.
  bool exchange(std::string_view& input, std::string& output) {
    if (input.empty()) shutdown(ends_[0], SHUT_WR);
    pollfd wait{ends_[0], static_cast<short>(input.empty() ? POLLIN : POLLIN | POLLOUT), 0};
    if (poll(&wait, 1, 100) <= 0) return true;
    if ((wait.revents & POLLOUT) != 0) {
      const ssize_t sent = send(ends_[0], input.data(), input.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent > 0) input.remove_prefix(sent);
      if (sent < 0 && !is_transient()) input = {};
    }
    std::array<char, 1 << 14> chunk{};
    const ssize_t received = recv(ends_[0], chunk.data(), chunk.size(), MSG_DONTWAIT);
    if (received > 0) output.append(chunk.data(), received);
    return received > 0 || (received < 0 && is_transient());
  }

  /// Waits for its end. Where the host ignores SIGCHLD there is no status, and the output has to tell.
  bool succeeded() {
    int status = 0;
    while (waitpid(process_, &status, 0) < 0 && errno == EINTR) continue;
    process_ = 0;
    return WIFEXITED(status) && WEXITSTATUS(status) == 0;
  }

 private:
  static bool is_transient() { return errno == EAGAIN || errno == EINTR; }

  std::array<int, 2> ends_{-1, -1};
  pid_t process_ = 0;
};

}  // namespace

std::optional<std::string> run_filter(std::vector<std::string> command, std::string_view input, int seconds) {
  Child child;
  const int error = child.start(command);
  if (error == ENOENT) return std::nullopt;
  if (error != 0) fail("cannot run {}: {}", command[0], std::generic_category().message(error));
  std::string output;
  Stopwatch stopwatch;
  for (double spent = 0; child.exchange(input, output);) {
    spent += stopwatch.lap();
    if (spent > seconds) fail("{} did not finish within {} seconds", command[0], seconds);
  }
  require(child.succeeded(), "{} failed", command[0]);
  return output;
}

}  // namespace rq::report
