// Kernels that reduce a rectangle of pixels to one. The rectangle is a pool's window or a reduction's axes.
#pragma once

#include <cstdint>

namespace rq::kernels {

/// The pixels to reduce. Strides are in elements, and the channels of a pixel are adjacent.
struct Cells {
  const void* in = nullptr;
  int64_t rows = 1;
  int64_t row_stride = 0;
  int64_t columns = 0;
  int64_t column_stride = 0;
  int64_t channels = 1;
  /// So many such rectangles, `window_stride` apart. Their results are dense.
  int64_t windows = 1;
  int64_t window_stride = 0;
};

/// The same work, but windows that adjoin count as one with more channels.
[[gnu::always_inline]] inline Cells with_windows_joined(Cells cells) {
  if (cells.window_stride != cells.channels) return cells;
  cells.channels *= cells.windows;
  cells.windows = 1;
  return cells;
}

/// Whether each window is one run of elements, with one result.
[[gnu::always_inline]] inline bool is_one_run(const Cells& cells) {
  return cells.rows == 1 && cells.channels == 1 && cells.column_stride == 1;
}

/// Takes the maximum of x ^ flip as an unsigned number, clamps it and flips it back. So `flip` selects both
/// signed or unsigned and maximum or minimum: 0x80 gives the int8 maximum, and 0xff the u8 minimum.
struct IntegerExtreme {
  int64_t bytes = 1;  ///< 1 or 2.
  uint16_t flip = 0;
  uint16_t low = 0;
  uint16_t high = 0;
};

}  // namespace rq::kernels
