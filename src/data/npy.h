// NumPy's file format.
#pragma once

#include <string>

#include "data/array_source.h"

namespace rq {

bool is_npy(const Bytes& bytes);

/// Takes a file of `size` bytes in any version, byte order and axis order. Only the usual little-endian C
/// order is left in the file until it is asked for.
ArraySource read_npy(const ReadBytes& file, uint64_t size);

/// The stored values. 4-bit ones take a byte each.
std::string write_npy(const Tensor& tensor);

}  // namespace rq
