// The composites that back ends can choose from. Each gives its operands, in order, and its arithmetic: every
// step is one rounded float32 operation, so a kernel that follows the formula gives the body's bytes. A step
// whose operand is omitted is left out.
//
// GELU with erf needs no composite, because `normalize` makes it one `Unary`.
#pragma once

#include "passes/composites/merge.h"

namespace rq::composites {

/// y = float32(the exact sum of (a - a_zero_point) * (b - b_zero_point)) * (a_scale * b_scale) + bias
///
/// a is plain and 8-bit, with one scale and zero point. They usually come from a `DynamicQuantize`, which
/// stays outside because several products may share it. b is a plain 8-bit constant [depth, columns]. Its
/// scale, its zero point (optional) and the bias (optional) are constants of one value, or of one for each
/// column.
struct DynamicMatMul {
  static constexpr std::string_view name = "dynamic_matmul";
  enum Operand : uint8_t { a, a_scale, a_zero_point, b, b_scale, b_zero_point, bias };
  static CompositePattern pattern();
};

/// y = matmul(a, dequantize(b)) + bias
///
/// a is f32. b is a constant matrix of at most 8 bits, with one scale, one for each column, or one for each
/// block along the depth. The bias is an optional constant, and the product's own operand. Folding constants
/// would turn b into floats, so `normalize` merges this one, on request, and `all` leaves it out.
struct WeightOnlyMatMul {
  static constexpr std::string_view name = "weight_only_matmul";
  enum Operand : uint8_t { a, b, bias };
  static CompositePattern pattern();
};

/// d = x - mean(x);  y = d / sqrt(mean(d * d) + epsilon) * scale + bias
///
/// The means are `Reduce`'s, over the last axis. epsilon is one constant. The scale and the bias are optional
/// constants of one value, or of one for each position on that axis.
struct LayerNorm {
  static constexpr std::string_view name = "layer_norm";
  enum Operand : uint8_t { x, epsilon, scale, bias };
  static CompositePattern pattern();
};

/// cube = x * (x * (x * cube_before)) * cube_after;  gate = tanh((x + cube) * slope) + 1
/// y = ((x * x_factor) * (gate * gate_factor)) * result_factor
///
/// All but x are single constants, and all but x and the slope are optional: exporters differ in where they
/// put 0.044715 and 0.5.
struct GeluTanh {
  static constexpr std::string_view name = "gelu_tanh";
  enum Operand : uint8_t { x, slope, cube_before, cube_after, x_factor, gate_factor, result_factor };
  static CompositePattern pattern();
};

/// gate = clip(x + 3, 0, 6) / gate_divisor * gate_factor;  y = (x * gate) / result_divisor * result_factor
///
/// All but x are optional single constants: exporters differ in where they put the 6.
struct HardSwish {
  static constexpr std::string_view name = "hard_swish";
  enum Operand : uint8_t { x, gate_divisor, gate_factor, result_divisor, result_factor };
  static CompositePattern pattern();
};

/// y = matmul(softmax(matmul(query, key) / divisor * factor + mask), value)
///
/// On f32 matrices with any batch axes, which broadcast: the query is [rows, depth], the key [depth, keys]
/// and the value [keys, columns]. The softmax is `Softmax`'s, over the keys. The divisor and the factor are
/// optional single constants, and the mask is optional and broadcasts to the scores.
struct Attention {
  static constexpr std::string_view name = "attention";
  enum Operand : uint8_t { query, key, value, divisor, factor, mask };
  static CompositePattern pattern();
};

/// Those for a normalized graph, in an order in which none takes another's nodes.
std::span<const CompositePattern> all();

}  // namespace rq::composites
