#include "ops/nn/pool.h"

#include "numerics/rounding.h"
#include "ops/integer_checks.h"
#include "ops/math/numbers.h"

namespace rq::ops {
namespace {

template <class Pool>
void infer_pool_shape(const Pool& op, Relation& relation) {
  const Type& x = relation.operand(0);
  if (!is_float(x.dtype)) require_narrow_integer(x, "the input");
  require_one_scale(x, "the input");
  const int spatial_rank = op.window.spatial_rank_of(x.shape);
  require(op.kernel.size() == spatial_rank, "expected a kernel for {} spatial axes, found {}", spatial_rank,
          op.kernel);
  Shape result = x.shape;
  for (int i = 0; i < spatial_rank; ++i) {
    const int axis = first_spatial_axis(op.layout) + i;
    require(op.kernel[i] >= 1, "expected a kernel extent of at least 1, found {}", op.kernel[i]);
    result[axis] = op.window.output_along(i, x.shape[axis], op.kernel[i]);
  }
  require(op.kernel.product() <= INT32_MAX, "expected a window of at most {} cells, found {}", INT32_MAX,
          op.kernel);
  relation.assign_shape(result);
}

/// The cells of one window, in one channel.
struct PoolCells {
  int64_t start = 0;                                   ///< The index of the first inside the input.
  std::array<int64_t, Volume::spatial_rank> counts{};  ///< Of those inside the input.
  std::array<int64_t, Volume::spatial_rank> steps{};
  int64_t count_with_padding = 1;

  int64_t count() const { return counts[0] * counts[1] * counts[2]; }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (int64_t i = 0; i < counts[0]; ++i) {
      for (int64_t j = 0; j < counts[1]; ++j) {
        for (int64_t k = 0; k < counts[2]; ++k) visit(start + i * steps[0] + j * steps[1] + k * steps[2]);
      }
    }
  }
};

/// Calls `reduce(cells, index)` for each element of the result.
template <class Pool>
void for_each_pool_window(const Pool& op, const Call& call,
                          FunctionRef<void(const PoolCells&, int64_t)> reduce) {
  if (call.result().size() == 0) return;
  const Volume input(call.operand(0).extents(), op.layout);
  const Volume output(call.result().extents(), op.layout);
  const VolumeWindow window = volume_window(op.window, call.operand(0).extents(), op.layout, op.kernel);
  for_each_position(output.extents.slice(0, 1 + Volume::spatial_rank), [&](const Extents& pixel, int64_t) {
    PoolCells cells{.start = pixel[0] * input.strides[0]};
    for (int i = 0; i < Volume::spatial_rank; ++i) {
      const WindowAxis& axis = window[i];
      const int64_t o = pixel[1 + i];
      const WindowAxis::Taps taps = axis.taps_inside(o);
      cells.counts[i] = taps.count();
      // Only a tap inside the input has an offset that is sure to be in range.
      if (taps.count() > 0) cells.start += axis.position(o, taps.first) * input.strides[1 + i];
      if (taps.count() > 1) cells.steps[i] = axis.dilation * input.strides[1 + i];
      cells.count_with_padding *= axis.taps_between(o, -axis.before, axis.input + axis.after).count();
    }
    for (int64_t channel = 0; channel < output.channels(); ++channel) {
      reduce(cells, offset_of(pixel, output.strides) + channel * output.strides.back());
      cells.start += input.strides.back();
    }
  });
}

}  // namespace

void MaxPool::infer_shape(Relation& relation) const { infer_pool_shape(*this, relation); }

void MaxPool::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const View& y = call.result();
  if (is_float(x.dtype())) {
    for_each_pool_window(*this, call, [&](const PoolCells& cells, int64_t index) {
      double largest = -std::numeric_limits<double>::infinity();
      cells.for_each([&](int64_t cell) { largest = std::max(largest, x.number(cell)); });
      y.set_number(index, clamp(largest));
    });
    return;
  }
  const IntegerRange range = clamp.range(y.dtype());
  for_each_pool_window(*this, call, [&](const PoolCells& cells, int64_t index) {
    int64_t largest = range.min;
    cells.for_each([&](int64_t cell) { largest = std::max(largest, x.integer(cell)); });
    y.set_integer(index, range.clamp(largest));
  });
}

void AveragePool::infer_encoding(Relation& relation) const {
  const DType dtype = relation.operand(0).dtype;
  require(range_of(dtype).contains(origin), "expected an origin that {} can hold, found {}", dtype, origin);
  if (!rescale) {
    copy_first_encoding(relation);
    return;
  }
  require_narrow_integer(relation.operand(0), "an input that is rescaled");
  require_multipliers(rescale);
  require_declared_integer_result(relation);
}

void AveragePool::infer_shape(Relation& relation) const { infer_pool_shape(*this, relation); }

void AveragePool::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const View& y = call.result();
  // A window that lies wholly in the padding has the mean 0.
  const auto divisor = [&](const PoolCells& cells) {
    return std::max<int64_t>(counts_padding ? cells.count_with_padding : cells.count(), 1);
  };
  if (is_float(x.dtype())) {
    const auto average_in = [&]<class T>(T) {
      const TypedClamp<T> bound(clamp, x.dtype());
      for_each_pool_window(*this, call, [&](const PoolCells& cells, int64_t index) {
        T sum = 0;
        cells.for_each([&](int64_t cell) { sum += load_number<T>(x, cell); });
        store_number(y, index, bound(sum / static_cast<T>(divisor(cells))));
      });
    };
    return x.dtype() == DType::f64 ? average_in(double{}) : average_in(float{});
  }
  const IntegerRange range = clamp.range(y.dtype());
  const int64_t zero_point = x.quantization().zero_point();
  for_each_pool_window(*this, call, [&](const PoolCells& cells, int64_t index) {
    int64_t sum = 0;
    cells.for_each([&](int64_t cell) { sum += x.integer(cell) - zero_point; });
    const int64_t n = divisor(cells);
    const int64_t mean =
        rescale ? y.quantization().zero_point() + rescale_mean(sum, n, rescale.at(0), rescale.rounding)
                : origin + divide_ties_away(sum + n * (zero_point - origin), n);
    y.set_integer(index, range.clamp(mean));
  });
}

double cells_in_windows(const Relation& relation, Layout layout, const Extents& kernel) {
  const Extents image = relation.operand(0).extents();
  auto cells = static_cast<double>(relation.result().element_count());
  for (int axis = 0; axis < kernel.size(); ++axis)
    cells *= static_cast<double>(std::min(kernel[axis], image[first_spatial_axis(layout) + axis]));
  return cells;
}

}  // namespace rq::ops
