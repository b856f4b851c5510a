// The passes over a panel's weights that load time is spent in. backends/cpu/packing does the rest.
#pragma once

#include <cstdint>

namespace rq::kernels {

/// What the positive weights of one 16-bit sum may total, and the negative ones: see `Panel`.
inline constexpr int sum_budget = 128;

/// Weights as the file has them, in a panel's order. Each is (byte ^ flip) - zero point.
struct StoredPanel {
  const uint8_t* rows = nullptr;  ///< [word][column][4]
  int64_t words = 0;
  uint8_t flip = 0;
  const int16_t* zero_points = nullptr;  ///< For each pair of a row, so twice for each column.
};

/// Each array but `live` follows the order of the rows, a pair of weights at a time.
struct PanelSurvey {
  StoredPanel stored{};
  const int16_t* live = nullptr;  ///< For each pair of a row: -1 to keep it, 0 to make it zero.
  int8_t* weights = nullptr;
  /// The total of the positive weights and that of the negative ones. Only without a dot product.
  uint8_t* totals = nullptr;
  /// One bit, set if the pair needs a repair. Its weights and totals are then for the caller to write.
  uint8_t* unsafe = nullptr;
};

}  // namespace rq::kernels
