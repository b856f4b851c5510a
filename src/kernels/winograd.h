// Winograd's F(2x2, 3x3): four results of a 3x3 convolution from 16 products instead of 36.
//
// With the weights' transform doubled on each axis, every number is an integer and the result is exactly four
// times the sum. Inputs grow to 11 bits and weights to 13, so the 16 products run on `wide_gemm`.
#pragma once

#include <cstdint>

#include "kernels/output_stage.h"

namespace rq::kernels {

inline constexpr int winograd_positions = 16;

/// A line of tiles, two pixels apart. Channels are read and written in whole vectors of 16-bit values.
struct WinogradInput {
  const uint8_t* in = nullptr;
  int64_t in_row_bytes = 0;
  int64_t channels = 0;
  int64_t tiles = 0;
  int16_t* out = nullptr;  ///< [position][tile][channel]
  int64_t position_step = 0;
  int64_t tile_step = 0;
};

/// Some channels of one or two rows of the result.
struct WinogradOutput {
  const int32_t* in = nullptr;  ///< [position][tile][channel], in whole vectors.
  int64_t position_step = 0;
  int64_t tile_step = 0;
  int64_t channels = 0;
  OutputStage stage{};
  uint8_t* out = nullptr;
  int64_t rows = 0;
  int64_t width = 0;
  int64_t out_row_bytes = 0;
  int64_t out_pixel_bytes = 0;
};

}  // namespace rq::kernels
