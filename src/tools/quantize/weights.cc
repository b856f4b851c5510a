#include "tools/quantize/weights.h"

#include <cmath>

#include "ops/quant/quantize.h"
#include "tools/fitting/rounding.h"

namespace rq::quantizing {
namespace {

using compression::Rounded;
using compression::UniformGrid;

constexpr size_t weights_per_block = 32;

/// Without VNNI, x86 adds two neighbouring products of an unsigned and a signed byte in 16 bits, and ONNX
/// Runtime lets that saturate. It cannot if the two weights add up to at most 128. Neighbours are those of a
/// row with its channels last. A depthwise layer has a kernel that widens first.
std::vector<size_t> saturating_partners(const LinearLayer& layer) {
  const size_t channels = layer.depth / layer.taps();
  if (channels == 1 && layer.groups == layer.rows && layer.groups > 1) return {};
  const auto column_of = [&](size_t k) {
    return layer.has_channels_first() ? k % channels * layer.taps() + k / channels : k;
  };
  std::vector<size_t> partners(layer.depth);
  for (size_t k = 0; k < layer.depth; ++k)
    partners[column_of(k)] = column_of(std::min(k ^ 1U, layer.depth - 1));
  return partners;
}

struct Pair {
  float scale = 1;
  int zero_point = 0;
};

double rounding_error(std::span<const double> weights, std::span<const double> importance, const Pair& pair,
                      const UniformGrid& grid) {
  const double per_step = 1 / double{pair.scale};
  const auto low = static_cast<double>(grid.min - pair.zero_point);
  const auto high = static_cast<double>(grid.max - pair.zero_point);
  // Adding this and taking it away again rounds to an integer.
  constexpr double shifter = 0x1.8p52;
  double error = 0;
  for (size_t k = 0; k < weights.size(); ++k) {
    const double steps = weights[k] * per_step;
    const double miss = std::min(std::max(steps, low), high) + shifter - shifter - steps;
    error += importance[k] * miss * miss;
  }
  return error * pair.scale * pair.scale;
}

/// With few levels, it pays to clip the largest weights.
Pair searched_pair(std::span<const double> weights, std::span<const double> importance, const Pair& whole,
                   const UniformGrid& grid) {
  const int narrowings = weights.size() > weights_per_block ? 20 : 10;
  Pair best = whole;
  double least = rounding_error(weights, importance, whole, grid);
  for (int i = -1; i < narrowings; ++i) {
    const Pair pair{whole.scale * (1 - 0.03F * static_cast<float>(i)), whole.zero_point};
    const double error = rounding_error(weights, importance, pair, grid);
    if (error < least) best = pair;
    least = std::min(least, error);
  }
  return best;
}

float usable_scale(double scale) { return scale > 0x1p-60 ? static_cast<float>(scale) : 0x1p-16F; }

/// The pair whose levels reach all the weights. Only unsigned codes have a zero point.
Pair whole_pair(std::span<const double> weights, const UniformGrid& grid) {
  const auto [least, most] = std::ranges::minmax(weights);
  if (grid.min == 0) {
    const double low = std::min(least, 0.0);
    const float scale = usable_scale((std::max(most, 0.0) - low) / grid.max);
    return {scale, static_cast<int>(std::rint(-low / scale))};
  }
  double scale = std::max(-least, most) / grid.max;
  for (size_t k = 0; k < grid.partners.size(); ++k) {
    if (grid.partners[k] != k)
      scale = std::max(scale, std::abs(weights[k] + weights[grid.partners[k]]) / UniformGrid::pair_limit);
  }
  return {usable_scale(scale)};
}

}  // namespace

struct WeightRounder::Parts {
  const WeightRounder& of;
  const LinearLayer& layer = *of.layer_.linear;
  const Tensor* bias = of.graph_.constant(layer.bias);
  bool has_blocks = of.scheme_.activations == Activations::floating;

  /// A bias is counted in steps of the input's scale times the row's, and must fit 32 bits with the sum.
  float least_scale(size_t row) const {
    if (bias == nullptr || of.input_scale_ == 0) return 0;
    return static_cast<float>(std::abs(bias->view().as<float>()[row]) / of.input_scale_ * 0x1p-28);
  }

  UniformGrid grid(std::span<const double> importance, ThreadPool& pool) const {
    const size_t block = has_blocks ? weights_per_block : layer.depth;
    const size_t blocks = (layer.depth + block - 1) / block;
    const int most = (1 << (of.bits_ - (has_blocks ? 0 : 1))) - 1;
    UniformGrid grid{block, {layer.rows, blocks}, {layer.rows, blocks}, has_blocks ? 0 : -most, most};
    const bool meets_bytes = !of.scheme_.for_tflite && !has_blocks && of.scheme_.base_activation_bits == 8;
    if (of.bits_ == 8 && meets_bytes) grid.partners = saturating_partners(layer);
    pool.run(static_cast<int64_t>(layer.rows), [&](int64_t task, int /*thread*/) {
      const auto row = static_cast<size_t>(task);
      for (size_t i = 0; i < blocks; ++i) {
        const std::span weights =
            of.matrix_[row].subspan(i * block, std::min(block, layer.depth - i * block));
        Pair pair = whole_pair(weights, grid);
        if (of.bits_ < 8) pair = searched_pair(weights, importance.subspan(i * block), pair, grid);
        grid.scales[row][i] = std::max(pair.scale, least_scale(row));
        grid.zero_points[row][i] = static_cast<int16_t>(pair.zero_point);
      }
    });
    return grid;
  }

  Type type_of(const UniformGrid& grid) const {
    const Shape& shape = of.graph_.type(of.layer_.weights).shape;
    const size_t blocks = grid.scales.columns();
    std::vector<float> scales(layer.rows * blocks);
    std::vector<int32_t> zero_points(scales.size());
    for (size_t row = 0; row < layer.rows; ++row) {
      for (size_t i = 0; i < blocks; ++i) {
        const size_t at = layer.transposed ? i * layer.rows + row : row * blocks + i;
        scales[at] = grid.scales[row][i];
        zero_points[at] = grid.zero_points[row][i];
      }
    }
    if (has_blocks) {
      return validated(
          {of.bits_ == 4 ? DType::u4 : DType::u8, shape,
           Quantization::blocked(scales, zero_points, layer.transposed ? 0 : 1, weights_per_block)});
    }
    const int axis = layer.kernel.empty() ? shape.rank() - (layer.transposed ? 1 : 2) : 0;
    return validated(
        {of.bits_ == 4 ? DType::i4 : DType::i8, shape, Quantization::per_axis(scales, {0}, axis)});
  }

  IntegerWeights stored(const UniformGrid& grid, const Rounded& rounded) const {
    IntegerWeights weights{Tensor::make(type_of(grid), [&](const View& view) {
      const std::span<uint8_t> codes = view.as<uint8_t>();
      for (size_t row = 0; row < layer.rows; ++row) {
        for (size_t column = 0; column < layer.depth; ++column)
          codes[layer.weight_at(row, column)] = static_cast<uint8_t>(rounded.codes[row][column]);
      }
    })};
    if (bias == nullptr) return weights;
    std::vector<float> shifted = bias->view().floats();
    for (size_t row = 0; row < layer.rows; ++row)
      shifted[row] += static_cast<float>(rounded.bias_shifts[row]);
    weights.bias = Tensor::list(shifted);
    return weights;
  }
};

WeightRounder::WeightRounder(const Graph& graph, const Layer& layer, const Scheme& scheme, int bits,
                             double input_scale)
    : graph_(graph),
      layer_(layer),
      scheme_(scheme),
      bits_(bits),
      input_scale_(input_scale),
      matrix_(matrix_of(*layer.linear, *graph.constant(layer.weights))) {}

IntegerWeights WeightRounder::nearest(ThreadPool& pool) const {
  const Parts parts{*this};
  const UniformGrid grid = parts.grid(std::vector<double>(matrix_.columns(), 1), pool);
  return parts.stored(grid, compression::round_to_nearest(matrix_, grid));
}

IntegerWeights WeightRounder::fitted(const compression::Moments& moments, ThreadPool& pool) const {
  // A column counts by the root mean square of its input, since feedback makes up for part of a large one.
  std::vector<double> importance(matrix_.columns(), 0x1p-60);
  for (const compression::BlockMoments& block : moments.blocks) {
    for (size_t k = 0; k < block.columns(); ++k)
      importance[block.first_column + k] += std::sqrt(block.x_by_x[k][k]);
  }
  const Parts parts{*this};
  const UniformGrid grid = parts.grid(importance, pool);
  return parts.stored(grid,
                      compression::round_with_feedback(matrix_, grid, moments, parts.bias != nullptr, pool));
}

IntegerWeights rounded_table(const Tensor& table) {
  const std::span<const float> values = table.view().as<float>();
  const auto width = static_cast<size_t>(table.type().extents()[1]);
  std::vector<float> scales;
  std::vector<int8_t> codes;
  codes.reserve(values.size());
  for (size_t start = 0; start < values.size(); start += width) {
    const auto [least, most] = std::ranges::minmax(values.subspan(start, width));
    scales.push_back(usable_scale(std::max(-least, most) / 127.0));
    for (const float value : values.subspan(start, width))
      codes.push_back(static_cast<int8_t>(std::rint(value / scales.back())));
  }
  return {Tensor::of(codes, table.type().shape, Quantization::per_axis(scales, {0}, 0))};
}

Tensor real_values_of(const Tensor& codes) {
  const ConstView stored = codes.view();
  return Tensor::make({DType::f32, codes.type().shape},
                      [&](const View& real) { ops::Dequantize{}.evaluate({{&stored, 1}, {&real, 1}}); });
}

}  // namespace rq::quantizing
