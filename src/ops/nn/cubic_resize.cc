#include "ops/nn/cubic_resize.h"

#include <algorithm>
#include <cmath>

#include "numerics/rounding.h"
#include "ops/tensor/strided.h"

namespace rq::ops {
namespace {

struct CubicTaps {
  std::array<int64_t, 4> positions{};
  std::array<float, 4> weights{};
};

CubicTaps cubic_taps(const CubicResize& op, float position, int64_t extent) {
  const float a = op.coefficient;
  const IntegerRange inside{0, extent - 1};
  const float below = std::floor(position);
  CubicTaps taps;
  float total = 0;
  for (int k = 0; k < 4; ++k) {
    const int64_t source = whole_to_integer(below) + k - 1;
    const float d = std::abs(position - below - static_cast<float>(k - 1));
    // `cubic_weight`, with the roundings of ONNX Runtime.
    const float weight =
        d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
    taps.positions[k] = inside.clamp(source);
    taps.weights[k] = op.excludes_outside && !inside.contains(source) ? 0 : weight;
    total += taps.weights[k];
  }
  for (float& weight : taps.weights) weight /= op.excludes_outside ? total : 1;
  return taps;
}

/// Resamples `axis` of x, which has `extents`, to `length` positions.
std::vector<float> resampled(const CubicResize& op, const Extents& input, const std::vector<float>& x,
                             const Extents& extents, int axis, int64_t length) {
  const AxisSplit split(extents, axis);
  std::vector<float> y(split.lanes() * length);
  for (int64_t index = 0; index < length; ++index) {
    const CubicTaps taps = cubic_taps(op, *op.geometry.position(input, axis, index), split.length);
    for (int64_t outer = 0; outer < split.outer; ++outer) {
      float* const row = &y[(outer * length + index) * split.inner];
      for (int k = 0; k < 4; ++k) {
        const float* const source = &x[(outer * split.length + taps.positions[k]) * split.inner];
        for (int64_t i = 0; i < split.inner; ++i) row[i] += taps.weights[k] * source[i];
      }
    }
  }
  return y;
}

}  // namespace

void CubicResize::infer_encoding(Relation& relation) const {
  require(relation.operand(0).dtype == DType::f32, "expected f32, found {}", relation.operand(0).dtype);
  relation.assign_dtype(DType::f32);
}

void CubicResize::evaluate(const Call& call) const {
  if (call.result().size() == 0) return;
  const Extents& input = call.operand(0).extents();
  std::vector<float> values = call.operand(0).floats();
  Extents extents = input;
  for (int axis = 0; axis < input.size(); ++axis) {
    if (!geometry.position(input, axis, 0)) continue;
    const int64_t length = call.result().extents()[axis];
    // An axis may grow before another shrinks, and then neither the operand nor the result bounds the size.
    Extents next = extents;
    next[axis] = length;
    validated({DType::f32, next});
    values = resampled(*this, input, values, std::exchange(extents, next), axis, length);
  }
  std::ranges::copy(values, call.result().as<float>().begin());
}

}  // namespace rq::ops
