// NumPy's file format.
#pragma once

#include <string>

#include "ir/tensor.h"

namespace rq {

bool is_npy(const Bytes& bytes);

/// Takes any version, byte order and axis order. The usual little-endian C order is read in place.
Tensor read_npy(const Bytes& bytes);

/// The stored values. 4-bit ones take a byte each.
std::string write_npy(const Tensor& tensor);

/// NumPy's code for an element without its byte order: "u1", "f4".
std::string numpy_code(Element element);

}  // namespace rq
