#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace rq {

/// The lines of a UTF-8 file, or of a UTF-16 one that starts with a byte-order mark. LF, CRLF or CR ends one.
std::vector<std::string> text_lines(const Bytes& bytes);

/// Without the spaces, tabs and no-break spaces at either end.
std::string_view trimmed(std::string_view text);

}  // namespace rq
