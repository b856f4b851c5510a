// Kernels that slide a window over each channel of a channels-last image on its own.
#pragma once

#include <cstdint>

#include "kernels/epilogue.h"

namespace rq::kernels {

struct WindowGeometry {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
};

/// Some rows of the result, and the part of the input that they read, with its padding already in place.
struct ImageBand {
  const uint8_t* in = nullptr;
  int64_t in_row_bytes = 0;
  int64_t channels = 0;
  WindowGeometry y{};
  WindowGeometry x{};
  uint8_t* out = nullptr;
  int64_t out_rows = 0;
  int64_t out_width = 0;
  int64_t top = 0;  ///< The row of the image at which the first window starts.
};

/// Kernels work on this many pixels at once, so they may read that many windows, and as many vectors, past
/// the band.
inline constexpr int band_tile = 4;
inline constexpr int64_t widest_vector = 64;

struct Tap {
  int y = 0;
  int x = 0;
};

/// Two taps that one instruction multiplies and adds. A leftover tap is paired with itself at weight 0.
struct TapPair {
  Tap first;
  Tap second;
};

[[gnu::always_inline]] constexpr int pair_count(int height, int width) { return (height * width + 1) / 2; }

/// Rows are paired vertically, so that neighbouring windows share the interleaved pixels. An odd last row is
/// paired along its length.
[[gnu::always_inline]] constexpr TapPair tap_pair(int height, int width, int index) {
  const int vertical = height / 2 * width;
  if (index < vertical) return {{index / width * 2, index % width}, {index / width * 2 + 1, index % width}};
  const int x = (index - vertical) * 2;
  return {{height - 1, x}, {height - 1, x + 1 < width ? x + 1 : x}};
}

/// Channels are taken two vectors at a time. Interleaving works within each 16 bytes of a register, so of
/// every eight channels the first four land in the first vector and the others in the second.
[[gnu::always_inline]] constexpr int64_t depthwise_channel(int lanes, int64_t vector, int lane) {
  return vector / 2 * 2 * lanes + lane / 4 * 8 + vector % 2 * 4 + lane % 4;
}

/// Whether `Kernels::stacks_rows` applies to such a window.
[[gnu::always_inline]] constexpr bool can_stack(int64_t height, int64_t width, int64_t joined_stride) {
  return height == width && (width == 3 || (width == 5 && joined_stride == 1));
}

/// How many K-groups of four rows cover a column of two windows, one under the other.
[[gnu::always_inline]] constexpr int stack_count(int height) { return height / 4 + 1; }

struct Depthwise {
  ImageBand band{};
  /// This many neighbouring pixels are treated as one with more channels, to fill the two vectors. More than
  /// one needs a horizontal stride and dilation of 1.
  int64_t joined = 1;
  /// Either i16, as [pair of vectors][tap pair][vector][lane][2].
  /// Or, if `stacked`, i8, as [pair of vectors][stack][column][upper or lower window][vector][lane][4 rows].
  const uint8_t* weights = nullptr;
  bool stacked = false;
  /// For each tap pair, the two taps' distances in bytes from the window's start.
  const int32_t* offsets = nullptr;
  Epilogue epilogue{};
};

/// It reads the image in place: `band.in` is the first pixel, and whatever lies outside counts as 0.
struct FloatDepthwise {
  ImageBand band{};
  /// The column at which the first window starts.
  int64_t left = 0;
  int64_t height = 0;
  int64_t width = 0;
  const float* weights = nullptr;  ///< A row of biases, then [tap][channel].
  float min = 0;
  float max = 0;
};

}  // namespace rq::kernels
