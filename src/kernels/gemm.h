// The matrix product behind convolutions and fully connected layers.
//
// A row of the left matrix is read in words of four bytes, each at its own offset from the row's start. So a
// convolution reads its windows straight from the image, and nothing is unfolded.
#pragma once

#include <cstdint>

#include "kernels/output_stage.h"

namespace rq::kernels {

/// Where successive rows start: `step` bytes apart within a line of `width` rows, and lines `line_step`
/// apart.
struct Rows {
  const uint8_t* first_line = nullptr;
  int64_t start = 0;  ///< The first row's position in its line.
  int64_t count = 0;
  int64_t width = INT64_MAX;
  int64_t step = 0;
  int64_t line_step = 0;
};

/// The weights of `Kernels::panel_columns` output channels: for each word of a row, one word per column.
///
/// Without a dot-product instruction, the fast u8 x i8 multiplication leaves two 16-bit sums per word, which
/// saturate. They cannot if the positive weights that meet in one sum total at most 128 and the negative ones
/// at least -128, since 255 * 128 < 2^15. Under the same bound the sums of 2 or 4 words may be added before
/// they are widened, which is faster still. The packer cuts weights down until the bound holds, and the
/// parts that it cut off become repairs. The same serves weights that exceed int8 once their zero point is
/// gone.
struct Panel {
  /// The words, then for each repair a row of byte indices and a row of weights.
  const int8_t* weights = nullptr;
  /// A repair multiplies, for each column, any four of the 16 bytes that start at this word.
  const int32_t* repair_words = nullptr;
  int32_t repairs = 0;
  /// The words before the first bound are summed in fours, those up to the second in twos, and the rest
  /// singly.
  int32_t fours_end = 0;
  int32_t twos_end = 0;
};

/// A kernel may read this far past the last byte of a row that has a weight.
inline constexpr int64_t gemm_overread = 16;
inline constexpr int repair_window = 16;

enum class Word : uint8_t {
  bytes,   ///< Four u8 against four i8.
  halves,  ///< Two i16 against two i16, with no repairs: for a right matrix that arrives at run time.
};

struct Gemm {
  Word word = Word::bytes;
  Rows rows{};
  const int32_t* offsets = nullptr;
  int32_t words = 0;
  const Panel* panels = nullptr;
  int64_t columns = 0;
  OutputStage stage{};
  uint8_t* out = nullptr;
  int64_t out_step = 0;  ///< Bytes between rows.
};

/// A word is one float. The right matrix is in panels of `Kernels::float_panel_columns`, padded with zeros.
struct FloatGemm {
  Rows rows{};
  const int32_t* offsets = nullptr;
  int32_t words = 0;
  const float* weights = nullptr;  ///< Each panel is a row of biases and then `words` rows.
  int64_t columns = 0;
  float min = 0;
  float max = 0;
  float* out = nullptr;
  int64_t out_step = 0;  ///< Elements between rows.
};

}  // namespace rq::kernels
