// Whole files, in and out.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace rq {

enum class FileAccess : uint8_t {
  copy,  ///< Whatever becomes of the file afterwards, the bytes stay.
  /// Pages are read when they are needed, and the system can take them back. The bytes change with the file,
  /// and reading past the end of a file that was truncated kills the process.
  map,
};

/// Only a regular file can be mapped. Anything else, such as a pipe, is read to its end.
Bytes read_file(const std::string& path, FileAccess access = FileAccess::copy);

/// Writes several files, so that either all of them are new or all are as they were.
class FileSet {
 public:
  FileSet();
  FileSet(const FileSet&) = delete;
  FileSet& operator=(const FileSet&) = delete;
  ~FileSet();

  /// Puts the content on the disk, where nobody sees it yet.
  void add(const std::string& path, std::string_view content);
  void commit();

 private:
  class Draft;
  class HeldSignals;
  std::unique_ptr<HeldSignals> signals_;
  std::vector<std::unique_ptr<Draft>> drafts_;
};

/// Writes the file whole or not at all: a failure leaves an existing one as it was. A device, a pipe or a
/// file without a name is written in place, and a symbolic link is followed.
inline void write_file(const std::string& path, std::string_view content) {
  FileSet files;
  files.add(path, content);
  files.commit();
}

}  // namespace rq
