#pragma once

#include "ir/tensor.h"

namespace rq {

/// A caller's dense row-major data, aligned for its element type.
struct Input {
  Element element = Element::unknown;
  Extents extents{};
  const void* data = nullptr;

  static Input of(const Tensor& tensor) {
    return {tensor.type().element, tensor.type().extents(), tensor.bytes().data()};
  }
};

}  // namespace rq
