// The lossless step: storing each constant that has few distinct values as indices.
#pragma once

#include "formats/tflite/writer/compression/compression.h"
#include "tools/compress/compress.h"

namespace rq::compression {

struct Packed {
  std::string file;
  /// One for each of the constants.
  std::vector<TensorCompression> tensors;
};

/// The values that `document` now has for a constant without an obstacle.
Tensor values_of(const tflite::Document& document, const tflite::StoredConstant& constant);

/// What it adds to the file as it is: packed if that is smaller, and otherwise plain.
int64_t packed_size(const tflite::Document& document, const tflite::StoredConstant& constant);
/// The same once it is binned to this width, if it is then packed.
int64_t binned_size(const tflite::StoredConstant& constant, int bits);

Packed pack(tflite::Document document, std::span<const tflite::StoredConstant> constants,
            tflite::Container container);

}  // namespace rq::compression
