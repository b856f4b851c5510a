#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>

#include "base/error.h"
#include "base/limits.h"

namespace rq {
namespace {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int number() const { return number_; }

 private:
  int number_;
};

[[noreturn]] void fail_to(std::string_view verb, const std::string& path, int code = errno) {
  fail("cannot {} {}: {}", verb, quote(path), std::generic_category().message(code));
}

Bytes read_stream(const Descriptor& file, const std::string& path) {
  std::string content;
  std::array<char, 65536> chunk{};
  for (;;) {
    const ssize_t count = read(file.number(), chunk.data(), chunk.size());
    if (count == 0) return Bytes::copy_of(content);
    if (count < 0 && errno != EINTR) fail_to("read", path);
    if (count > 0) content.append(chunk.data(), static_cast<size_t>(count));
    if (std::ssize(content) > limits::tensor_bytes) fail_to("read", path, EFBIG);
  }
}

/// Writes what is to replace `path`, whose permissions it takes if there is such a file.
bool fill(const Descriptor& file, const std::string& path, std::string_view content) {
  if (struct stat old = {}; stat(path.c_str(), &old) == 0 && S_ISREG(old.st_mode))
    fchmod(file.number(), old.st_mode & 0777);
  while (!content.empty()) {
    const ssize_t count = write(file.number(), content.data(), content.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) content.remove_prefix(static_cast<size_t>(count));
  }
  return fsync(file.number()) == 0;
}

/// A file that vanishes with the process, however that ends. Negative where the system has none.
int open_nameless_beside([[maybe_unused]] const std::string& path) {
#ifdef O_TMPFILE
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
#else
  return -1;
#endif
}

bool link_nameless(const Descriptor& file, const std::string& path) {
  const std::string self = rq::format("/proc/self/fd/{}", file.number());
  return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

/// Delays the signals that would end the process, as far as they come to this thread.
class HeldSignals {
 public:
  HeldSignals() {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ}) sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

Bytes read_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status = {};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) fail_to("read", path);
  if (!S_ISREG(status.st_mode) || status.st_size == 0) return read_stream(file, path);

  const auto size = static_cast<size_t>(status.st_size);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (start == MAP_FAILED) fail_to("map", path);
  return Bytes::mapped({static_cast<const std::byte*>(start), size},
                       std::shared_ptr<void>(start, [size](void* mapping) { munmap(mapping, size); }));
}

void write_file(const std::string& path, std::string_view content) {
  static std::atomic<unsigned> serial;
  const std::string draft = rq::format("{}.{}-{}.part", path, getpid(), serial++);
  const Descriptor nameless(open_nameless_beside(path));
  const bool is_written = nameless.number() >= 0 && fill(nameless, path, content);
  if (nameless.number() >= 0 && !is_written) fail_to("write", path);

  // From here on the draft has a name, so a signal must wait until it is renamed or removed.
  const HeldSignals signals;
  bool is_ready = is_written && link_nameless(nameless, draft);
  if (!is_ready) {
    const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (file.number() < 0) fail_to("write", path);
    is_ready = fill(file, path, content);
  }
  if (!is_ready || std::rename(draft.c_str(), path.c_str()) != 0) {
    const int code = errno;
    unlink(draft.c_str());
    fail_to("write", path, code);
  }
}

}  // namespace rq
