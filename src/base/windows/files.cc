#include "base/files.h"

#include <algorithm>
#include <atomic>

#include "base/memory.h"
#include "base/os.h"
#include "base/windows/win32.h"

namespace rq {
namespace {

using os::Handle;

constexpr DWORD share_all = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

[[noreturn]] void fail_to(std::string_view verb, const std::string& path, DWORD code = GetLastError()) {
  fail("cannot {} {}: {}", verb, quote(path), os::error_text(code));
}

Handle open_file(const std::wstring& path, DWORD access, DWORD disposition) {
  return Handle(CreateFileW(path.c_str(), access, share_all, nullptr, disposition, 0, nullptr));
}

Bytes read_whole(const Handle& file, size_t size, const std::string& path) {
  require_memory(static_cast<int64_t>(size), rq::format("a copy of {} (which could be mapped)", quote(path)));
  Buffer content(size);
  for (size_t done = 0; done < size;) {
    DWORD count = 0;
    const auto part = static_cast<DWORD>(std::min<size_t>(size - done, 1 << 30));
    if (ReadFile(file.get(), content.data() + done, part, &count, nullptr) == 0) fail_to("read", path);
    if (count == 0) fail("cannot read {}: expected {} bytes, but it ended after {}", quote(path), size, done);
    done += count;
  }
  return std::move(content).freeze();
}

/// Where a symbolic link leads, since moving over it would replace the link itself.
std::filesystem::path behind_links(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::is_symlink(path, error) ? std::filesystem::weakly_canonical(path, error) : path;
}

std::filesystem::path unique_name_beside(const std::filesystem::path& path, std::string_view ending) {
  static std::atomic<unsigned> serial;
  return path.parent_path() / rq::format(".requant-{}-{}.{}", os::process_id(), serial++, ending);
}

bool move_over(const std::filesystem::path& from, const std::filesystem::path& to) {
  return MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) != 0;
}

}  // namespace

/// Windows has no signals to hold back. A process that is ended while it writes may leave its drafts.
class FileSet::HeldSignals {};

/// One file on its way to its place. Whatever it has left on the disk by its end, it removes.
class FileSet::Draft {
 public:
  explicit Draft(const std::string& path)
      : shown_path_(path),
        path_(behind_links(os::wide(path))),
        draft_path_(unique_name_beside(path_, "part")),
        backup_path_(unique_name_beside(path_, "old")) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (has_draft_) DeleteFileW(draft_path_.c_str());
    if (has_backup_) DeleteFileW(backup_path_.c_str());
  }

  void write(std::string_view content) {
    const Handle file = open_file(draft_path_, GENERIC_WRITE, CREATE_NEW);
    check(has_draft_ = file.get() != nullptr);
    check(os::write_all(file.get(), content) && FlushFileBuffers(file.get()) != 0);
  }

  void back_up_old_file() {
    const DWORD attributes = GetFileAttributesW(path_.c_str());
    // A folder stays where it is, and `take_place` then fails.
    if (attributes == INVALID_FILE_ATTRIBUTES || (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0) return;
    check(has_backup_ = move_over(path_, backup_path_));
  }

  void take_place() {
    check(is_placed_ = move_over(draft_path_, path_));
    has_draft_ = false;
  }

  void restore_old_file() {
    if (!has_backup_) {
      if (is_placed_) DeleteFileW(path_.c_str());
    } else if (!move_over(backup_path_, path_)) {
      has_backup_ = false;  // It is now the only copy, so it stays.
    }
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) fail_to("write", shown_path_);
  }

  std::string shown_path_;
  std::filesystem::path path_;
  std::filesystem::path draft_path_;
  std::filesystem::path backup_path_;
  bool has_draft_ = false;
  bool has_backup_ = false;
  bool is_placed_ = false;
};

FileSet::FileSet() = default;

FileSet::~FileSet() = default;

void FileSet::add(const std::string& path, std::string_view content) {
  if (const Handle old = open_file(os::wide(path), GENERIC_WRITE, OPEN_EXISTING);
      old.get() != nullptr && GetFileType(old.get()) != FILE_TYPE_DISK) {
    if (!os::write_all(old.get(), content)) fail_to("write", path);
    return;
  }
  auto draft = std::make_unique<Draft>(path);
  draft->write(content);
  drafts_.push_back(std::move(draft));
}

void FileSet::commit() {
  try {
    for (const auto& draft : drafts_) {
      if (draft != drafts_.back()) draft->back_up_old_file();  // Nothing can fail after the last.
      draft->take_place();
    }
  } catch (...) {
    for (const auto& draft : drafts_) draft->restore_old_file();
    throw;
  }
  drafts_.clear();
}

Bytes read_file(const std::string& path, FileAccess access) {
  const std::wstring name = os::wide(path);
  const Handle file = open_file(name, GENERIC_READ, OPEN_EXISTING);
  if (file.get() == nullptr) fail_to("read", path);
  LARGE_INTEGER length{};
  if (GetFileType(file.get()) != FILE_TYPE_DISK || GetFileSizeEx(file.get(), &length) == 0 ||
      length.QuadPart == 0) {
    std::string content;
    if (!os::read_to_end(file.get(), content)) fail_to("read", path);
    return Bytes::copy_of(content);
  }
  const auto size = static_cast<size_t>(length.QuadPart);
  if (access == FileAccess::copy) return read_whole(file, size, path);
  const Handle mapping(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  void* start = mapping.get() != nullptr ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0) : nullptr;
  if (start == nullptr) fail_to("map", path);
  return Bytes::mapped({static_cast<const std::byte*>(start), size},
                       std::shared_ptr<void>(start, [](void* view) { UnmapViewOfFile(view); }));
}

}  // namespace rq
