#include "ops/nn/resize.h"

#include "numerics/rounding.h"
#include "ops/integer_checks.h"

namespace rq::ops {
namespace {

/// Where in `sizes` or `scales` the axis is described, or -1.
int resize_entry(const Resize& op, int axis, int rank) {
  if (op.axes.empty()) return axis;
  for (int entry = 0; entry < op.axes.size(); ++entry) {
    if (op.axes[entry] == axis || op.axes[entry] == axis - rank) return entry;
  }
  return -1;
}

ResizeAxis resize_axis(const Resize& op, int entry, int64_t input) {
  if (entry < 0 || (op.sizes.empty() && op.scales[entry] == 1)) return {input, input, 1};
  const auto length = static_cast<float>(input);
  if (op.sizes.empty()) return {input, whole_to_integer(op.scales[entry] * length), op.scales[entry]};
  return {input, op.sizes[entry], input == 0 ? 1 : static_cast<float>(op.sizes[entry]) / length};
}

bool is_tflite_mapping(Coordinates coordinates) { return coordinates >= Coordinates::tflite_plain; }

/// TFLite's step through the input is the ratio of these two.
std::pair<int64_t, int64_t> tflite_step(const ResizeAxis& axis, Coordinates coordinates) {
  const int64_t corner = coordinates == Coordinates::tflite_align_corners && axis.output > 1 ? 1 : 0;
  return {axis.input - corner, axis.output - corner};
}

/// TFLite rounds the step itself to fixed point, so its error grows along the axis.
ResizeTap tflite_fixed_tap(const ResizeAxis& axis, Coordinates coordinates, int64_t one, int64_t index) {
  const auto [inputs, outputs] = tflite_step(axis, coordinates);
  const int64_t step = (one * inputs + outputs / 2) / outputs;
  const int64_t centre = coordinates == Coordinates::tflite_half_pixel ? step / 2 - one / 2 : 0;
  const int64_t position = std::clamp<int64_t>(index * step + centre, 0, (axis.input - 1) * one);
  return {.low = position / one,
          .high = (position + one - 1) / one,
          .weight = static_cast<int32_t>(position % one)};
}

/// The input elements that one output element blends: a corner for each choice of `low` or `high`.
struct Blend {
  int64_t start = 0;  ///< The offset that the unchanged axes contribute.
  int axis_count = 0;
  std::array<ResizeTap, limits::rank> taps{};  ///< With `low` and `high` as offsets.

  int corner_count() const { return 1 << axis_count; }
  static bool is_high(int corner, int axis) { return ((corner >> axis) & 1) != 0; }
  int64_t offset(int corner) const {
    int64_t sum = start;
    for (int i = 0; i < axis_count; ++i) sum += is_high(corner, i) ? taps[i].high : taps[i].low;
    return sum;
  }
};

float blend_floats(const Blend& blend, const ConstView& x, int64_t offset) {
  float sum = 0;
  for (int corner = 0; corner < blend.corner_count(); ++corner) {
    auto term = static_cast<float>(x.number(blend.offset(corner) + offset));
    for (int i = 0; i < blend.axis_count; ++i) {
      term *= Blend::is_high(corner, i) ? blend.taps[i].fraction : 1 - blend.taps[i].fraction;
    }
    sum += term;
  }
  return sum;
}

/// The weights add up to one * one, however many axes change.
int64_t blend_integers(const Blend& blend, const ConstView& x, int64_t offset, int64_t centre, int64_t one) {
  int64_t sum = 0;
  for (int corner = 0; corner < blend.corner_count(); ++corner) {
    int64_t term = x.integer(blend.offset(corner) + offset) - centre;
    for (int i = 0; i < blend.axis_count; ++i) {
      term *= Blend::is_high(corner, i) ? blend.taps[i].weight : one - blend.taps[i].weight;
    }
    sum += term;
  }
  for (int i = blend.axis_count; i < 2; ++i) sum *= one;
  return sum;
}

void write_blend(const Resize& op, const Blend& blend, const Call& call, int64_t index, int64_t count) {
  const ConstView& x = call.operand(0);
  const View& y = call.result();
  if (op.mode == ResizeMode::nearest && op.clamp.is_open()) {
    y.copy(index, x, blend.offset(0), count);
    return;
  }
  if (is_float(x.dtype())) {
    for (int64_t i = 0; i < count; ++i) {
      const double value =
          op.mode == ResizeMode::nearest ? x.number(blend.offset(0) + i) : blend_floats(blend, x, i);
      y.set_number(index + i, op.clamp(value));
    }
    return;
  }
  const int64_t one = int64_t{1} << op.fraction_bits;
  const auto blended = [&](int64_t i) -> int64_t {
    if (op.mode == ResizeMode::nearest) return x.integer(blend.offset(0) + i);
    if (op.mode == ResizeMode::linear) return whole_to_integer(std::trunc(blend_floats(blend, x, i) + 0.5F));
    if (op.rescale) {
      return y.quantization().zero_point() +
             op.rescale(blend_integers(blend, x, i, x.quantization().zero_point(), one));
    }
    return op.origin + shift_ties_away(blend_integers(blend, x, i, op.origin, one), 2 * op.fraction_bits);
  };
  const IntegerRange range = op.clamp.range(y.dtype());
  for (int64_t i = 0; i < count; ++i) y.set_integer(index + i, range.clamp(blended(i)));
}

}  // namespace

// Each step is in float32, in the order of the runtime that defines the mapping, because a nearest
// neighbour is decided by the last bit.
float source_position(const ResizeAxis& axis, Coordinates coordinates, ResizeMode mode, int64_t index) {
  const auto j = static_cast<float>(index);
  const auto in = static_cast<float>(axis.input);
  const auto out = static_cast<float>(axis.output);
  switch (coordinates) {
    case Coordinates::half_pixel: return (j + 0.5F) / axis.scale - 0.5F;
    case Coordinates::pytorch_half_pixel: return out > 1 ? (j + 0.5F) / axis.scale - 0.5F : 0;
    case Coordinates::half_pixel_symmetric: {
      const float offset = in / 2 * (1 - out / (axis.scale * in));
      return static_cast<float>(offset + (j + 0.5) / axis.scale - 0.5);
    }
    case Coordinates::align_corners: return out > 1 ? j * (in - 1) / (out - 1) : 0;
    case Coordinates::asymmetric: return j / axis.scale;
    case Coordinates::tf_half_pixel_for_nn: return (j + 0.5F) / axis.scale;
    case Coordinates::tflite_plain:
    case Coordinates::tflite_half_pixel:
    case Coordinates::tflite_align_corners: break;
  }
  const auto [inputs, outputs] = tflite_step(axis, coordinates);
  const float step = static_cast<float>(inputs) / static_cast<float>(outputs);
  if (coordinates != Coordinates::tflite_half_pixel) return j * step;
  return (j + 0.5F) * step - (mode == ResizeMode::nearest ? 0.0F : 0.5F);
}

int rows_of_image(int rank, const Axes& changed) {
  if (changed.empty()) return 0;
  return rank == 4 && !changed.contains(0) && !changed.contains(3) ? 1 : static_cast<int>(changed[0]);
}

Extents image_around(const Extents& extents, int rows) {
  const int rest = std::min(rows + 2, extents.size());
  return {extents.slice(0, rows).product(), extents[rows], extents.slice(rows + 1, rest).product(),
          extents.slice(rest, extents.size()).product()};
}

double nearest_position(double position, Coordinates coordinates, Nearest nearest) {
  if (is_tflite_mapping(coordinates)) {
    return coordinates == Coordinates::tflite_align_corners ? std::round(position) : std::floor(position);
  }
  // ONNX Runtime takes this much for a rounding error in what should have been a tie.
  constexpr double tie_width = 1e-6;
  switch (nearest) {
    case Nearest::round_prefer_floor: return std::ceil(position - 0.5 - tie_width);
    case Nearest::round_prefer_ceil: return std::floor(position + 0.5 + tie_width);
    case Nearest::floor: return std::floor(position);
    case Nearest::ceil: break;
  }
  return std::ceil(position);
}

std::optional<float> Resize::position(const Extents& input, int axis, int64_t index) const {
  const ResizeAxis along = resize_axis(*this, resize_entry(*this, axis, input.size()), input[axis]);
  return along.is_unchanged() ? std::nullopt
                              : std::optional(source_position(along, coordinates, mode, index));
}

ResizeTap Resize::tap(const Extents& input, int axis, int64_t index) const {
  const ResizeAxis along = resize_axis(*this, resize_entry(*this, axis, input.size()), input[axis]);
  if (along.is_unchanged()) return {.low = index, .high = index};
  const int64_t one = int64_t{1} << fraction_bits;
  if (mode == ResizeMode::linear_fixed && is_tflite_mapping(coordinates)) {
    return tflite_fixed_tap(along, coordinates, one, index);
  }
  const IntegerRange inside{0, along.input - 1};
  float position = source_position(along, coordinates, mode, index);
  if (mode == ResizeMode::nearest) {
    const int64_t source = inside.clamp(whole_to_integer(nearest_position(position, coordinates, nearest)));
    return {.low = source, .high = source};
  }
  // TFLite keeps the fraction of a position past either end, which shows in the rounding of its sums.
  if (!is_tflite_mapping(coordinates)) position = std::clamp(position, 0.0F, static_cast<float>(inside.max));
  const int64_t low = inside.clamp(whole_to_integer(std::floor(position)));
  const float fraction = position - static_cast<float>(low);
  const int64_t weight = round_ties_even(fraction * static_cast<float>(one));
  return {.low = low,
          .high = inside.clamp(whole_to_integer(std::ceil(position))),
          .fraction = fraction,
          .weight = static_cast<int32_t>(std::clamp<int64_t>(weight, 0, one))};
}

void Resize::infer_encoding(Relation& relation) const {
  const Type& x = relation.operand(0);
  require_one_scale(x, "the input");
  require(fraction_bits >= 1 && fraction_bits <= most_fraction_bits,
          "expected 1 to {} fraction bits, found {}", most_fraction_bits, fraction_bits);
  if (mode == ResizeMode::linear_fixed) {
    require_narrow_integer(x, "fixed-point resampling");
    require(range_of(x.dtype).contains(origin), "expected an origin that {} can hold, found {}", x.dtype,
            origin);
  } else {
    require(origin == 0, "only linear_fixed takes an origin, but the mode is {}", mode);
  }
  if (!rescale) {
    copy_first_encoding(relation);
    return;
  }
  require(mode == ResizeMode::linear_fixed, "only linear_fixed takes a multiplier, but the mode is {}", mode);
  require_multipliers(rescale);
  require_declared_integer_result(relation);
}

void Resize::infer_shape(Relation& relation) const {
  const Shape& x = relation.shape(0);
  const Axes listed = axes.empty() ? Axes::iota(x.rank()) : normalize_axes(axes, x.rank());
  const int64_t entries = sizes.empty() ? std::ssize(scales) : sizes.size();
  require(entries == listed.size(), "expected sizes or scales for {} axes, found {}", listed.size(), entries);

  Shape result = x;
  int changed = 0;
  for (int entry = 0; entry < listed.size(); ++entry) {
    const int64_t axis = listed[entry];
    if (sizes.empty()) {
      require(std::isfinite(scales[entry]) && scales[entry] > 0, "expected a positive scale, found {}",
              scales[entry]);
      if (scales[entry] == 1) continue;
    }
    if (!x[axis].known()) {
      result[axis] = sizes.empty() ? Dim() : Dim(sizes[entry]);
      continue;
    }
    const ResizeAxis along = resize_axis(*this, entry, x[axis].extent());
    require(along.input > 0 || along.output == 0, "cannot resize the empty axis {} to {}", axis,
            along.output);
    result[axis] = along.output;
    changed += along.is_unchanged() ? 0 : 1;
  }
  require(mode != ResizeMode::linear_fixed || changed <= 2,
          "fixed-point resampling changes at most 2 axes, found {}", changed);
  relation.assign_shape(result);
}

void Resize::evaluate(const Call& call) const {
  if (call.result().size() == 0) return;
  const Extents& input = call.operand(0).extents();
  const Extents& output = call.result().extents();
  const Extents strides = strides_of(input);
  Axes changed;
  for (int axis = 0; axis < input.size(); ++axis) {
    const int entry = resize_entry(*this, axis, input.size());
    if (!resize_axis(*this, entry, input[axis]).is_unchanged()) changed.push_back(axis);
  }
  // The elements behind the last changed axis, usually the channels, share their taps.
  const int64_t outer_rank = changed.empty() ? 0 : changed.back() + 1;
  const int64_t run = output.slice(outer_rank, output.size()).product();
  for_each_position(output.slice(0, outer_rank), [&](const Extents& position, int64_t index) {
    Blend blend;
    for (int axis = 0; axis < position.size(); ++axis) {
      if (!changed.contains(axis)) {
        blend.start += position[axis] * strides[axis];
        continue;
      }
      ResizeTap& each = blend.taps[blend.axis_count++] = tap(input, axis, position[axis]);
      each.low *= strides[axis];
      each.high *= strides[axis];
    }
    write_blend(*this, blend, call, index * run, run);
  });
}

ValueUse Resize::value_use() const {
  if (mode == ResizeMode::nearest) return ValueUse::copies;
  return mode == ResizeMode::linear_fixed ? ValueUse::subtracts_zero_point : ValueUse::computes;
}

// Floats are blended one axis after the other, so the axes that change must keep their order.
Permutes Resize::permute(const Relation& relation, const Axes& order) {
  Axes resampled;
  for (int axis = 0; axis < order.size(); ++axis) {
    // A scale near 1 keeps the extent, and blends all the same.
    const int entry = resize_entry(*this, axis, order.size());
    const bool is_scaled = entry >= 0 && entry < std::ssize(scales) && scales[entry] != 1;
    if (is_scaled || relation.shape(0)[axis] != relation.result().shape[axis])
      resampled.push_back(order[axis]);
  }
  permute_axes(axes, order, order.size());
  if (mode == ResizeMode::nearest) return Permutes::exactly;
  return std::ranges::is_sorted(resampled) ? Permutes::between_layouts : Permutes::no;
}

bool Resize::cut_batch(const Relation& relation, int64_t parts) {
  if (relation.shape(0)[0] != relation.result().shape[0]) return false;
  const Axes listed = normalize_axes(axes, relation.shape(0).rank());
  const int64_t index = std::ranges::find(listed, 0) - listed.begin();
  if (!listed.empty() && index == listed.size()) return true;
  if (sizes.empty()) return scales[index] == 1;
  sizes[index] /= parts;
  return true;
}

}  // namespace rq::ops
