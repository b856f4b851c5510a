// The geometry that convolutions and pools share.
#pragma once

#include "ops/arithmetic.h"

namespace rq::ops {

/// Where the channel axis is. Axis 0 is the batch, and the others are spatial.
enum class Layout : uint8_t { channels_last, channels_first };
constexpr auto names_of(Layout /*tag*/) { return enum_names("channels_last", "channels_first"); }

constexpr int channel_axis(Layout layout, int rank) { return layout == Layout::channels_last ? rank - 1 : 1; }
constexpr int first_spatial_axis(Layout layout) { return layout == Layout::channels_last ? 1 : 2; }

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

  void fields(Fields& visit) {
    visit("strides", strides);
    visit("dilations", dilations);
    visit("padding", padding);
    visit("before", before);
    visit("after", after);
    visit("ceil", ceil);
  }
};

}  // namespace rq::ops
