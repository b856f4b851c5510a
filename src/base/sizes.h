// Numbers of bytes, as people write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rq {

/// Takes 24576, 24k or 24KiB (both 1,024 bytes a unit), 24kB (1,000), and the same with M, G and T.
std::optional<int64_t> parse_size(std::string_view text);

/// A short text that `parse_size` reads as `bytes` or, from 10 MiB on, as a little more: 4GiB, 1500, 37MiB.
std::string size_as_text(int64_t bytes);

}  // namespace rq
