// Optimal clustering in one dimension.
#pragma once

#include <span>
#include <vector>

namespace rq::compression {

struct WeightedValue {
  double value = 0;
  double weight = 1;
};

/// At most `count` centres, ascending, with the least weighted sum of squared distances from each value to
/// its nearest. With `integers`, the values are rounded first, and the centres are the best among integers.
///
/// Values are finite and weights positive. Past 65,536 distinct values, which only floats have, neighbours
/// are first merged in that many cells of equal width.
std::vector<double> cluster(std::vector<WeightedValue> values, int count, bool integers);

/// The place of the nearest entry, in a table of any order.
size_t nearest_entry(std::span<const double> table, double value);

}  // namespace rq::compression
