// Into, out of and between quantized types.
#pragma once

#include "ir/op.h"

namespace rq::ops {

/// The scale and zero point of these operators are normally in the types. Where the graph computes them they
/// are operands instead: one value each (of shape [] or [1]), one per position on `axis`, or one per block.
struct ParameterAxis {
  int64_t axis = 1;
  int64_t block = 0;

  void fields(Fields& visit) {
    visit("axis", axis);
    visit("block", block);
  }
};

/// Each element stands alone, unless operands give several scales.
AxisMap conversion_axis_map(const Relation& relation);

enum class Ties : uint8_t { even, away };
constexpr auto names_of(Ties /*tag*/) { return enum_names("even", "away"); }

/// zero point + round(x / scale), clamped; a true float32 division. NaN gives the zero point.
/// Operands: x, and optionally a scale and a zero point. The result's element type is declared.
struct Quantize {
  static constexpr Signature signature{.name = "quantize",
                                       .summary = "Float to quantized",
                                       .optional_operands = 2,
                                       .kind = Kind::conversion,
                                       .roles = {Role::data, Role::parameter, Role::parameter},
                                       .value_use = ValueUse::subtracts_zero_point};
  Ties ties = Ties::even;
  ParameterAxis parameters{};
  Clamp clamp{};

  void fields(Fields& visit) {
    visit("ties", ties);
    visit("", parameters);
    visit("", clamp);
  }
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  AxisMap axis_map(const Relation& relation) const { return conversion_axis_map(relation); }
};

/// scale * float32(x - zero point), as f32. Operands: x, and optionally a scale and a zero point.
struct Dequantize {
  static constexpr Signature signature{.name = "dequantize",
                                       .summary = "Quantized to float",
                                       .optional_operands = 2,
                                       .kind = Kind::conversion,
                                       .roles = {Role::data, Role::parameter, Role::parameter},
                                       .value_use = ValueUse::subtracts_zero_point};
  ParameterAxis parameters{};
  /// By ONNX's convention, its readers may work on x's integers instead. `normalize` marks the nodes whose
  /// parameters it moves into the type. Any other node is only ever rewritten exactly.
  bool opens_group = false;

  void fields(Fields& visit) {
    visit("", parameters);
    visit("opens_group", opens_group);
  }
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  AxisMap axis_map(const Relation& relation) const { return conversion_axis_map(relation); }
};

/// zero point + rescale(x - zero point), clamped, in the declared encoding. Several multipliers run along
/// x's quantization axis. Operands: x, and optionally the scale and zero point of x and of the result, whose
/// float32 ratio then takes the multipliers' place.
struct Requantize {
  static constexpr Signature signature{
      .name = "requantize",
      .summary = "From one quantization to another",
      .optional_operands = 4,
      .kind = Kind::conversion,
      .roles = {Role::data, Role::parameter, Role::parameter, Role::parameter, Role::parameter},
      .value_use = ValueUse::subtracts_zero_point};
  Rescale rescale{};
  ParameterAxis parameters{};
  Clamp clamp{};

  void fields(Fields& visit) {
    visit("", rescale);
    visit("", parameters);
    visit("", clamp);
  }
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  AxisMap axis_map(const Relation& relation) const { return conversion_axis_map(relation); }
};

/// The same stored values under the declared quantization, or under none.
struct Reinterpret {
  static constexpr Signature signature{
      .name = "reinterpret", .summary = "The same integers under another quantization", .kind = Kind::view};

  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  AxisMap axis_map(const Relation& relation) const { return AxisMap(relation).same_but(0, {}); }
};

}  // namespace rq::ops
