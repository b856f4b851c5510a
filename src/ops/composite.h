// Groups of operators that are one node, so that a back end can run them in one kernel.
//
// Each of the named groups below gives its operands, in order, and its arithmetic. Every step is one rounded
// float32 operation, so a kernel that follows the formula gives the body's bytes. A step whose operand is
// omitted is left out.
#pragma once

#include <memory>

#include "ir/op.h"

namespace rq::ops {

/// What all composites share. Operand k is input k of the body, and the results are its outputs. An operand
/// may be omitted if the body does not read that input. The body alone defines the result.
struct Nested {
  static constexpr Signature signature_of(std::string_view name, std::string_view summary) {
    return {.name = name,
            .summary = summary,
            .required_operands = 0,
            .optional_operands = 16,
            .results = Signature::any};
  }

  /// Sorted. Its types are usually incomplete, and each use of it completes them.
  std::shared_ptr<const Graph> body{};

  /// Infers the shapes too, as far as the body's own relations can decide them.
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& /*relation*/) const {}
  void evaluate(const Call& call) const;
  int64_t macs(const Relation& relation) const;
  AxisMap axis_map(const Relation& relation) const;
  std::vector<ValueId> expand(const Node& node, Builder& builder) const;
};

/// A group that no back end knows.
struct Composite : Nested {
  static constexpr Signature signature = signature_of("composite", "A named group of operators");

  std::string name{};

  void fields(Fields& visit) { visit("name", name); }
};

/// y = float32(the exact sum of (a - a_zero_point) * (b - b_zero_point)) * (a_scale * b_scale) + bias
///
/// a is plain and 8-bit, with one scale and zero point. They usually come from a `DynamicQuantize`, which
/// stays outside because several products may share it. b is a plain 8-bit constant [depth, columns]. Its
/// scale, its zero point (optional) and the bias (optional) are constants of one value, or of one for each
/// column.
struct DynamicMatMul : Nested {
  static constexpr Signature signature =
      signature_of("dynamic_matmul", "A matrix product of bytes, scaled to float");
  enum Operand : uint8_t { a, a_scale, a_zero_point, b, b_scale, b_zero_point, bias };
};

/// y = matmul(a, dequantize(b)) + bias
///
/// a is f32. b is a constant matrix of at most 8 bits, with one scale, one for each column, or one for each
/// block along the depth. The bias is an optional constant, and the product's own operand.
struct WeightOnlyMatMul : Nested {
  static constexpr Signature signature =
      signature_of("weight_only_matmul", "A float matrix product with quantized weights");
  enum Operand : uint8_t { a, b, bias };

  /// As on the product in the body.
  bool transposed_b = false;

  void fields(Fields& visit) { visit("transposed_b", transposed_b); }
  AxisMap axis_map(const Relation& relation) const { return AxisMap(relation).same_but(a, {-1}); }
};

/// d = x - mean(x);  y = d / sqrt(mean(d * d) + epsilon) * scale + bias
///
/// The means are `Reduce`'s, over the last axis. epsilon is one constant. The scale and the bias are optional
/// constants of one value, or of one for each position on that axis.
struct LayerNorm : Nested {
  static constexpr Signature signature = signature_of("layer_norm", "Layer normalization over the last axis");
  enum Operand : uint8_t { x, epsilon, scale, bias };
};

/// root = sqrt(mean(x * x) + epsilon);  y = x / root * scale, or x * (1 / root) * scale
///
/// The mean is `Reduce`'s, over the last axis. epsilon is one constant, and the scale is a constant with a
/// value for each position on that axis.
struct RmsNorm : Nested {
  static constexpr Signature signature =
      signature_of("rms_norm", "Division by the root mean square of the last axis");
  enum Operand : uint8_t { x, epsilon, scale };

  bool by_reciprocal = false;

  void fields(Fields& visit) { visit("by_reciprocal", by_reciprocal); }
};

/// y = (gate * sigmoid(gate)) * x, on f32 tensors of one shape.
struct SwishGate : Nested {
  static constexpr Signature signature = signature_of("swish_gate", "The gate of a SwiGLU layer");
  enum Operand : uint8_t { gate, x };
};

/// cube = x * (x * (x * cube_before)) * cube_after;  gate = tanh((x + cube) * slope) + 1
/// y = ((x * x_factor) * (gate * gate_factor)) * result_factor
///
/// All but x are single constants, and all but x and the slope are optional: exporters differ in where they
/// put 0.044715 and 0.5.
struct GeluTanh : Nested {
  static constexpr Signature signature = signature_of("gelu_tanh", "GELU by its tanh approximation");
  enum Operand : uint8_t { x, slope, cube_before, cube_after, x_factor, gate_factor, result_factor };
};

}  // namespace rq::ops
