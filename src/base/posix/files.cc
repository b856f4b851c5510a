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
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/memory.h"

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
  std::array<char, 16384> chunk{};
  for (;;) {
    const ssize_t count = read(file.number(), chunk.data(), chunk.size());
    if (count == 0) return Bytes::copy_of(content);
    if (count < 0 && errno != EINTR) fail_to("read", path);
    if (count > 0) content.append(chunk.data(), static_cast<size_t>(count));
    require_memory(2 * std::ssize(content), "a file that is read from a stream");
  }
}

Bytes read_whole(const Descriptor& file, size_t size, const std::string& path) {
  require_memory(static_cast<int64_t>(size), rq::format("a copy of {} (which could be mapped)", quote(path)));
  Buffer content(size);
  for (size_t done = 0; done < size;) {
    const ssize_t count = read(file.number(), content.data() + done, size - done);
    if (count == 0) fail("cannot read {}: expected {} bytes, but it ended after {}", quote(path), size, done);
    if (count < 0 && errno != EINTR) fail_to("read", path);
    if (count > 0) done += static_cast<size_t>(count);
  }
  return std::move(content).freeze();
}

bool write_all(const Descriptor& file, std::string_view content) {
  while (!content.empty()) {
    const ssize_t count = write(file.number(), content.data(), content.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) content.remove_prefix(static_cast<size_t>(count));
  }
  return true;
}

/// Where a symbolic link leads, even if nothing is there yet. Renaming over it would replace the link itself.
std::string behind_links(const std::string& path) {
  constexpr int most_links = 40;
  std::filesystem::path place = path;
  for (int links = 0; links < most_links; ++links) {
    std::error_code is_no_link;
    const std::filesystem::path target = std::filesystem::read_symlink(place, is_no_link);
    if (is_no_link) return place.string();
    place = place.parent_path() / target;
  }
  fail_to("write", path, ELOOP);
}

std::string unique_name_beside(const std::string& path, std::string_view ending) {
  static std::atomic<unsigned> serial;
  return rq::format("{}.requant-{}-{}.{}", path.substr(0, path.rfind('/') + 1), getpid(), serial++, ending);
}

/// A file that vanishes with the process, however that ends. Negative where the system has none.
int open_nameless_beside([[maybe_unused]] const std::string& path) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) != 0) return -1;  // It gets its name through there.
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
#else
  return -1;
#endif
}

}  // namespace

/// Delays the signals that would end the process, as far as they come to this thread.
class FileSet::HeldSignals {
 public:
  HeldSignals() {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : {SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGXFSZ}) sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// One file on its way to its place. Whatever it has left on the disk by its end, it removes. Its names are
/// all made at the start, so that undoing needs no memory.
class FileSet::Draft {
 public:
  explicit Draft(const std::string& path)
      : shown_path_(path),
        path_(behind_links(path)),
        draft_path_(unique_name_beside(path_, "part")),
        backup_path_(unique_name_beside(path_, "old")) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (is_named_) unlink(draft_path_.c_str());
    if (has_backup_) unlink(backup_path_.c_str());
  }

  /// False if the system has no nameless files.
  bool write_nameless(std::string_view content) {
    if (nameless_.emplace(open_nameless_beside(path_)).number() < 0) return false;
    fill(*nameless_, content);
    return true;
  }

  void write_named(std::string_view content) {
    const Descriptor file(open(draft_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    check(is_named_ = file.number() >= 0);
    fill(file, content);
  }

  void take_name() {
    if (is_named_) return;
    const std::string self = rq::format("/proc/self/fd/{}", nameless_->number());
    check(is_named_ = linkat(AT_FDCWD, self.c_str(), AT_FDCWD, draft_path_.c_str(), AT_SYMLINK_FOLLOW) == 0);
  }

  void back_up_old_file() {
    if (access(path_.c_str(), F_OK) != 0) return;
    check(has_backup_ = link(path_.c_str(), backup_path_.c_str()) == 0 ||
                        std::rename(path_.c_str(), backup_path_.c_str()) == 0);
  }

  void take_place() {
    check(is_placed_ = std::rename(draft_path_.c_str(), path_.c_str()) == 0);
    is_named_ = false;
  }

  void restore_old_file() {
    if (!has_backup_) {
      if (is_placed_) unlink(path_.c_str());
    } else if (std::rename(backup_path_.c_str(), path_.c_str()) != 0) {
      has_backup_ = false;  // It is now the only copy, so it stays.
    }
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) fail_to("write", shown_path_);
  }

  /// The file takes the permissions of the one that it replaces.
  void fill(const Descriptor& file, std::string_view content) const {
    if (struct stat old = {}; stat(path_.c_str(), &old) == 0) fchmod(file.number(), old.st_mode & 0777);
    check(write_all(file, content) && fsync(file.number()) == 0);
  }

  std::string shown_path_;
  std::string path_;
  std::string draft_path_;
  std::string backup_path_;
  std::optional<Descriptor> nameless_;
  bool is_named_ = false;
  bool has_backup_ = false;
  bool is_placed_ = false;
};

FileSet::FileSet() = default;

FileSet::~FileSet() = default;

void FileSet::add(const std::string& path, std::string_view content) {
  // A file without a name is one that /dev/stdout leads to.
  if (struct stat old = {}; stat(path.c_str(), &old) == 0 && (!S_ISREG(old.st_mode) || old.st_nlink == 0)) {
    const Descriptor device(open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
    if (device.number() < 0 || !write_all(device, content)) fail_to("write", path);
    return;
  }
  // Each nameless draft holds a descriptor, and a process has only so many.
  constexpr size_t most_nameless = 64;
  auto draft = std::make_unique<Draft>(path);
  if (drafts_.size() >= most_nameless || !draft->write_nameless(content)) {
    // While a draft has a name, a signal must wait until it is renamed or removed.
    if (!signals_) signals_ = std::make_unique<HeldSignals>();
    draft->write_named(content);
  }
  drafts_.push_back(std::move(draft));
}

void FileSet::commit() {
  if (!signals_) signals_ = std::make_unique<HeldSignals>();
  try {
    for (const auto& draft : drafts_) draft->take_name();
    for (const auto& draft : drafts_) {
      if (draft != drafts_.back()) draft->back_up_old_file();  // Nothing can fail after the last.
      draft->take_place();
    }
  } catch (...) {
    for (const auto& draft : drafts_) draft->restore_old_file();
    throw;
  }
  drafts_.clear();
  signals_.reset();
}

Bytes read_file(const std::string& path, FileAccess access) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status = {};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) fail_to("read", path);
  if (!S_ISREG(status.st_mode) || status.st_size == 0) return read_stream(file, path);

  if (!std::in_range<ptrdiff_t>(status.st_size)) fail_to("read", path, EFBIG);
  const auto size = static_cast<size_t>(status.st_size);
  if (access == FileAccess::copy) return read_whole(file, size, path);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (start == MAP_FAILED) fail_to("map", path);
  return Bytes::mapped({static_cast<const std::byte*>(start), size},
                       std::shared_ptr<void>(start, [size](void* mapping) { munmap(mapping, size); }));
}

}  // namespace rq
