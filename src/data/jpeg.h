// The segments of a JPEG file, outside its coded pixels.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/function_ref.h"

namespace rq {

/// Calls `visit(marker, content)` for each segment up to the end of the picture, passing over whatever lies
/// between them, as a decoder does. Where the file is truncated, so is the content.
void for_each_jpeg_segment(std::string_view file, FunctionRef<void(uint8_t, std::string_view)> visit);

/// Fails on a Huffman table that has too many symbols or overruns its segment. Before version 2.28, stb_image
/// writes such a table past the end of its array.
void check_huffman_tables(std::string_view file);

}  // namespace rq
