#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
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

bool write_all(const Descriptor& file, std::string_view content) {
  while (!content.empty()) {
    const ssize_t count = write(file.number(), content.data(), content.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) content.remove_prefix(static_cast<size_t>(count));
  }
  return fsync(file.number()) == 0;
}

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
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.number() < 0) fail_to("write", path);
  if (!write_all(file, content) || std::rename(draft.c_str(), path.c_str()) != 0) {
    const int code = errno;
    unlink(draft.c_str());
    fail_to("write", path, code);
  }
}

}  // namespace rq
