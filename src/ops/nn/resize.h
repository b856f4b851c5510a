// Resampling along any axes.
#pragma once

#include "ir/op.h"

namespace rq::ops {

enum class ResizeMode : uint8_t {
  nearest,
  /// In float32, as TFLite does for floats and uint8. An integer result adds one half and truncates.
  linear,
  /// In integers, on at most two axes, with weights of `fraction_bits` bits each. With a rescale the result
  /// is zero point + rescale(sum of weights * (x - zero point)). Without one, as in TFLite's int8, it is
  /// origin + the sum of weights * (x - origin), shifted down with ties away from zero.
  linear_fixed,
};
constexpr auto names_of(ResizeMode /*tag*/) { return enum_names("nearest", "linear", "linear_fixed"); }

/// How an output position maps to the input. TFLite's three differ from ONNX's in how they round.
enum class Coordinates : uint8_t {
  half_pixel,
  pytorch_half_pixel,
  half_pixel_symmetric,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tflite_plain,
  tflite_half_pixel,
  tflite_align_corners,
};
constexpr auto names_of(Coordinates /*tag*/) {
  return enum_names("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric",
                    "tf_half_pixel_for_nn", "tflite_plain", "tflite_half_pixel", "tflite_align_corners");
}

enum class Nearest : uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil };
constexpr auto names_of(Nearest /*tag*/) {
  return enum_names("round_prefer_floor", "round_prefer_ceil", "floor", "ceil");
}

/// One axis, with both its output extent and its scale worked out.
struct ResizeAxis {
  int64_t input = 0;
  int64_t output = 0;
  float scale = 1;

  bool is_unchanged() const { return input == output && scale == 1; }
};

/// Where in the input output position `index` lies.
float source_position(const ResizeAxis& axis, Coordinates coordinates, ResizeMode mode, int64_t index);
double nearest_position(double position, Coordinates coordinates, Nearest nearest);

/// The axis that is the rows, if a tensor whose `changed` axes are resized is seen as a channels-last image.
int rows_of_image(int rank, const Axes& changed);
/// With the axes in front of `rows` as the batch, and those behind the columns as the channels.
Extents image_around(const Extents& extents, int rows);

/// The two input positions that one output position blends. For `nearest` they are the same.
struct ResizeTap {
  int64_t low = 0;
  int64_t high = 0;
  float fraction = 0;  ///< The weight of `high`, for `linear`.
  int32_t weight = 0;  ///< The weight of `high` out of 2^fraction_bits, for `linear_fixed`.
};

struct Resize {
  static constexpr Signature signature{.name = "resize", .summary = "Nearest or linear resampling"};
  /// Two such weights times a 16-bit value stay below 2^61.
  static constexpr int32_t most_fraction_bits = 22;

  ResizeMode mode = ResizeMode::nearest;
  Axes axes{};  ///< Those that `sizes` or `scales` describe; empty for all.
  Extents sizes{};
  std::vector<float> scales{};  ///< Used if `sizes` is empty.
  Coordinates coordinates = Coordinates::half_pixel;
  Nearest nearest = Nearest::round_prefer_floor;
  int32_t fraction_bits = 10;
  /// 128 where int8 values were shifted to uint8, so that ties still go the same way.
  int32_t origin = 0;
  /// It includes the weights' factor 2^(-2 * fraction_bits), however many axes change.
  Rescale rescale{};
  Clamp clamp{};

  /// Where in the input an output position lies. Empty on an axis that stays as it is.
  std::optional<float> position(const Extents& input, int axis, int64_t index) const;
  /// For output position `index` on `axis` of an operand with extents `input`.
  ResizeTap tap(const Extents& input, int axis, int64_t index) const;

  void fields(Fields& visit) {
    visit("mode", mode);
    visit("axes", axes);
    visit("sizes", sizes);
    visit("scales", scales);
    visit("coordinates", coordinates);
    visit("nearest", nearest);
    visit("fraction_bits", fraction_bits);
    visit("origin", origin);
    visit("", rescale);
    visit("", clamp);
  }
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  ValueUse value_use() const;
  Permutes permute(const Relation& relation, const Axes& order);
  bool cut_batch(const Relation& relation, int64_t parts);
};

}  // namespace rq::ops
