// Whole files, in and out.
#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"

namespace rq {

/// Maps a regular file, and reads anything else (a pipe, say) to its end.
Bytes read_file(const std::string& path);

/// Writes the file whole or not at all: a failure leaves an existing one as it was.
void write_file(const std::string& path, std::string_view content);

}  // namespace rq
