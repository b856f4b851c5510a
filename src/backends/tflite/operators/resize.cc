// Resampling. A builtin is used where its positions are the node's, and gathering where they are not.
#include "ops/nn/resize.h"

#include <cmath>

#include "backends/tflite/node_legalizer.h"

namespace rq::tflite {
namespace {

using ops::Coordinates;
using ops::ResizeMode;

/// Where in the input each position of the output lies, along one axis.
std::vector<double> source_positions(const ops::Resize& op, const Extents& input, int axis, int64_t count) {
  std::vector<double> positions(listable(count));
  for (int64_t i = 0; i < count; ++i) positions[i] = source_position(op, input, axis, i);
  return positions;
}

class Resampling {
 public:
  explicit Resampling(const NodeLegalizer& node)
      : input_(node.source_operand().type.extents()), output_(node.result().extents()) {
    // ONNX defines the positions in float. Only TFLite's are defined by their fixed-point weights.
    ops::Resize op = node.op<ops::Resize>();
    if (op.mode == ResizeMode::linear_fixed && op.coordinates < Coordinates::tflite_plain)
      op.mode = ResizeMode::linear;
    for (int axis = 0; axis < input_.size(); ++axis) {
      positions_.push_back(source_positions(op, input_, axis, output_[axis]));
      bool stays = input_[axis] == output_[axis];
      for (int64_t i = 0; stays && i < output_[axis]; ++i)
        stays = positions(axis)[static_cast<size_t>(i)] == static_cast<double>(i);
      if (!stays) changed_.push_back(axis);
    }
    rows_ = ops::rows_of_image(input_.size(), changed_);
  }

  /// The mapping of the builtin in `mode` whose positions are off by at most `tolerance`, over both axes.
  std::optional<Coordinates> mapping(ResizeMode mode, double tolerance) const {
    if (changed_.empty() || changed_.back() > rows_ + 1) return std::nullopt;
    std::optional<Coordinates> best;
    for (const Coordinates coordinates :
         {Coordinates::tflite_align_corners, Coordinates::tflite_half_pixel, Coordinates::tflite_plain}) {
      const ops::Resize builtin{.mode = mode, .sizes = output_, .coordinates = coordinates};
      double error = 0;
      for (const int64_t axis : changed_) {
        const std::vector<double> theirs =
            source_positions(builtin, input_, static_cast<int>(axis), output_[axis]);
        double largest = 0;
        for (size_t i = 0; i < theirs.size(); ++i)
          largest = std::max(largest, std::abs(theirs[i] - positions(axis)[i]));
        error += largest;
      }
      if (error > tolerance) continue;
      best = coordinates;
      tolerance = error;
    }
    return best;
  }

  Expr by_builtin(const Expr& x, ResizeMode mode, Coordinates coordinates) const {
    const ops::Resize op{
        .mode = mode, .axes = {1, 2}, .sizes = as_image(output_).slice(1, 3), .coordinates = coordinates};
    return reshaped(emit(op, {reshaped(x, as_image(input_))}), output_);
  }

  /// With the builtin if it has the positions.
  Expr resampled(const Expr& x, ResizeMode mode, double tolerance) const {
    const std::optional<Coordinates> found = mapping(mode, tolerance);
    return found ? by_builtin(x, mode, *found) : by_gathering(x);
  }

  /// One axis after the other. Where a position lies between two elements, `x` must be float.
  Expr by_gathering(Expr x) const {
    for (const int64_t each : changed_) {
      const auto axis = static_cast<int>(each);
      const std::vector<double>& at = positions(axis);
      const auto taken = [&](double (*whole)(double)) {
        return gathered(x, axis, std::ssize(at),
                        [&](int64_t i) { return static_cast<int64_t>(whole(at[i])); });
      };
      std::vector<float> shares(at.size());
      std::ranges::transform(at, shares.begin(),
                             [](double p) { return static_cast<float>(p - std::floor(p)); });
      const Expr below = taken(std::floor);
      const bool blends = std::ranges::any_of(shares, [](float share) { return share != 0; });
      x = blends ? below + (taken(std::ceil) - below) *
                               along_axis(x.constant(Tensor::list(shares)), axis, x.rank())
                 : below;
    }
    return x;
  }

 private:
  const std::vector<double>& positions(int64_t axis) const { return positions_[static_cast<size_t>(axis)]; }

  Extents as_image(const Extents& extents) const { return ops::image_around(extents, rows_); }

  Extents input_;
  Extents output_;
  std::vector<std::vector<double>> positions_;
  Axes changed_;
  int rows_ = 0;
};

void legalize_resize(const NodeLegalizer& node) {
  const auto& op = node.op<ops::Resize>();
  const Resampling resampling(node);
  const Expr x = node.operand();
  if (op.mode == ResizeMode::nearest) {
    const bool has_kernel = is_float(x.dtype()) || bits_of(x.dtype()) <= 16;
    return node.define(
        viewed(has_kernel ? resampling.resampled(x, op.mode, 0) : resampling.by_gathering(x), node.result()));
  }
  if (node.must_be_exact() && op.mode == ResizeMode::linear && !is_float(x.dtype())) {
    // The uint8 kernel blends in float, adds a half and truncates.
    node.depart(departure::float_island,
                "Computed in float, as the uint8 kernel does. The int8 kernel is less precise.");
    const Expr blended = resampling.resampled(cast(x, DType::f32) + -node.result_offset(), op.mode, 0);
    const Expr whole = unary(UnaryFunction::floor, blended + 0.5) + node.result_offset();
    return node.define(emit(BuiltinCall{Builtin::CAST}, {whole}, node.result()));
  }
  const bool is_from_tflite = op.coordinates >= Coordinates::tflite_plain && !op.rescale;
  // TFLite Micro has no kernel for int16, and its positions have too few bits for one.
  // The kernel keeps its operand's scale, and a QUANTIZE after it would round a second time.
  if (node.is_all_regular(1) && x.scale() == node.result().quantization.scale() &&
      (is_8_bit(x.dtype()) || is_from_tflite)) {
    const ResizeMode mode = x.dtype() == DType::u8 ? ResizeMode::linear : ResizeMode::linear_fixed;
    // Positions that are this far off keep the result within one step.
    const double tolerance = std::ldexp(0.9, -bits_of(x.dtype()));
    if (const auto mapping = resampling.mapping(mode, tolerance)) {
      if (!is_from_tflite || mode != op.mode)
        node.depart(departure::rounding,
                    "RESIZE_BILINEAR rounds its weights its own way, so a result can be one step off.");
      if (x.type().encoding() != node.result().encoding())
        node.depart(departure::rescale,
                    "RESIZE_BILINEAR keeps its input's zero point, so a QUANTIZE follows it.");
      return node.define(resampling.by_builtin(x, mode, *mapping));
    }
  }
  if (!is_float(x.dtype()))
    node.note_float_island("RESIZE_BILINEAR on integers would be biased, or more than one step off");
  // Positions are float32, so two ways to the same one differ in the last bits.
  const Extents extents = x.extents();
  const double last_bits = 0x1p-21 * static_cast<double>(*std::max_element(extents.begin(), extents.end()));
  node.define(resampling.resampled(dequantized(x), ResizeMode::linear, last_bits));
}

}  // namespace

void register_resize(LegalizerTable& table) { table.add<ops::Resize>(legalize_resize); }

}  // namespace rq::tflite
