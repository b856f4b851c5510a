// Whole files, in and out.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace rq {

/// Maps a regular file, and reads anything else (a pipe, say) to its end.
Bytes read_file(const std::string& path);

/// Writes the file whole or not at all: a failure leaves an existing one as it was. A device or a
/// pipe is written in place, and a symbolic link is followed.
void write_file(const std::string& path, std::string_view content);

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

}  // namespace rq
