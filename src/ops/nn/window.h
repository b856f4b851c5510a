// The geometry that convolutions and pools share.
#pragma once

#include "ir/arithmetic.h"
#include "ir/axis_map.h"
#include "ir/relation.h"

namespace rq::ops {

enum class Padding : uint8_t {
  listed,
  same_upper,  ///< For an output of ceil(input / stride), with an odd cell at the end.
  same_lower,  ///< The same, with the odd cell at the start.
};
constexpr auto names_of(Padding /*tag*/) { return enum_names("listed", "same_upper", "same_lower"); }

/// One spatial axis with every number worked out.
/// Tap t of output position o reads input position o * stride + t * dilation - before.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;

  /// The taps from `first` up to, but without, `last`.
  struct Taps {
    int64_t first = 0;
    int64_t last = 0;

    int64_t count() const { return last - first; }
  };

  int64_t position(int64_t o, int64_t tap) const { return o * stride + tap * dilation - before; }
  /// The taps of output position `o` that read a position in [low, high).
  Taps taps_between(int64_t o, int64_t low, int64_t high) const;
  Taps taps_inside(int64_t o) const { return taps_between(o, 0, input); }
  /// The distance from the first tap to just past the last.
  int64_t reach() const { return (kernel - 1) * dilation + 1; }
  /// The input positions, padding included, that `outputs` successive windows cover.
  int64_t span(int64_t outputs) const { return (outputs - 1) * stride + reach(); }
};

/// Each list has one entry per spatial axis, or is empty for the neutral value.
struct Window {
  Extents strides{};
  Extents dilations{};
  Padding padding = Padding::listed;
  Extents before{};
  Extents after{};
  /// Rounds the output's extent up, so the last window may reach past the padding.
  bool ceil = false;

  /// Fails on a stride, dilation, kernel or padding that makes no sense.
  WindowAxis along(int spatial_axis, int64_t input, int64_t kernel) const;
  /// The checked attributes of one axis, before `padding` is applied or the output worked out.
  WindowAxis listed_along(int spatial_axis, int64_t input, int64_t kernel) const;
  /// The output's extent, as far as it is known.
  Dim output_along(int spatial_axis, const Dim& input, const Dim& kernel) const;
  /// That of an operator on the image in operand 0, with the channels read whole.
  AxisMap axis_map(const Relation& relation, Layout layout, const Shape& kernel) const;
  /// The number of spatial axes of `input`. Fails unless it is 1 to 3 and the lists agree with it.
  int spatial_rank_of(const Shape& input) const;

  void fields(Fields& visit) {
    visit("strides", strides);
    visit("dilations", dilations);
    visit("padding", padding);
    visit("before", before);
    visit("after", after);
    visit("ceil", ceil);
  }
};

/// Fails unless `list` is empty or has one entry for each spatial axis.
void require_spatial_list(const Extents& list, int spatial_rank, std::string_view name);

/// Any image seen as [batch, depth, height, width, channels], so that one loop serves every rank and layout.
/// The spatial axes that it lacks come first and have extent 1.
struct Volume {
  static constexpr int spatial_rank = 3;

  Volume(const Extents& image, Layout layout);

  int64_t batches() const { return extents[0]; }
  int64_t channels() const { return extents.back(); }

  Extents extents;
  Extents strides;  ///< In elements of the image as it lies in memory.
};

using VolumeWindow = std::array<WindowAxis, Volume::spatial_rank>;

/// The axes of `window`, a `Window` or anything else with `along`, lined up with those of a `Volume`.
template <class AnyWindow>
VolumeWindow volume_window(const AnyWindow& window, const Extents& image, Layout layout,
                           const Extents& kernel) {
  VolumeWindow axes;
  const int lacking = Volume::spatial_rank - kernel.size();
  for (int axis = 0; axis < kernel.size(); ++axis) {
    axes[lacking + axis] = window.along(axis, image[first_spatial_axis(layout) + axis], kernel[axis]);
  }
  return axes;
}

}  // namespace rq::ops
