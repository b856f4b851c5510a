// Laying out a layer's weights as kernels/filters.h reads them.
#pragma once

#include <string>

#include "backends/c/filters.h"
#include "backends/c/site.h"

namespace rq::c {

struct PackedWeights {
  /// As in the kernels' names: "i8", "offset", "i16", "lut" or "lut4".
  std::string format;
  /// Each from -128 to 127.
  std::vector<int64_t> bytes{};
  /// As in rq_filters.
  int64_t table_bytes = 0;
  int64_t first_row = 0;
  int64_t row_bytes = 0;
  int64_t bits = 0;
};

/// With `compresses`, as indices into tables wherever that is smaller. Empty if a weight needs over 16 bits.
std::optional<PackedWeights> pack_weights(const Filters& filters, bool compresses);

struct StoredWeights {
  std::string format;
  /// The address of the rq_filters, and the bytes.
  std::string filters;
  std::string weights;
};

/// Packs the weights into flash, under names that start with `prefix`. Refuses those that cannot be packed.
StoredWeights store_weights(Site& site, const std::string& prefix, const Filters& filters);

}  // namespace rq::c
