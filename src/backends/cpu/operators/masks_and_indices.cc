// Comparisons, selects, casts and arithmetic on unquantized integers, as used for masks and indices.
#include "backends/cpu/integer_types.h"
#include "backends/cpu/operators/elementwise.h"
#include "backends/cpu/operators/kernel_table.h"
#include "ops/math/binary.h"
#include "ops/math/bitwise.h"
#include "ops/math/unary.h"

namespace rq::cpu {
namespace {

using ops::BinaryFunction;

struct OrderedComparison {
  kernels::CompareOp comparison;
  size_t first_operand = 0;
};

std::optional<OrderedComparison> comparison_of(BinaryFunction function) {
  using enum kernels::CompareOp;
  switch (function) {
    case BinaryFunction::equal: return OrderedComparison{equal};
    case BinaryFunction::not_equal: return OrderedComparison{not_equal};
    case BinaryFunction::less: return OrderedComparison{less};
    case BinaryFunction::less_equal: return OrderedComparison{less_equal};
    case BinaryFunction::greater: return OrderedComparison{less, 1};
    case BinaryFunction::greater_equal: return OrderedComparison{less_equal, 1};
    default: return std::nullopt;
  }
}

std::optional<kernels::IntegerOperation> integer_operation(BinaryFunction function) {
  using enum kernels::IntegerOperation;
  switch (function) {
    case BinaryFunction::add: return add;
    case BinaryFunction::sub: return sub;
    case BinaryFunction::mul: return mul;
    case BinaryFunction::min: return min;
    case BinaryFunction::max: return max;
    case BinaryFunction::logical_and: return logical_and;
    case BinaryFunction::logical_or: return logical_or;
    case BinaryFunction::logical_xor: return logical_xor;
    default: return std::nullopt;
  }
}

OpKernel clamp_kernel(std::string_view name, const KernelContext& context, const ops::Clamp& clamp) {
  const DType dtype = context.dtype(0);
  return block_kernel(name, context, 0.2,
                      [kernels = &context.kernels(), dtype, range = clamp.range(dtype)](
                          const BlockOperands& in, uint8_t* out, int64_t count) {
                        kernels->clamp_integers(integers_at(in[0], dtype), range.min, range.max, out, count);
                      });
}

OpKernel integer_cast_kernel(const KernelContext& context) {
  return block_kernel(
      "cast", context, 1,
      [kernels = &context.kernels(), dtype = context.dtype(0), bytes = bytes_of(context.result().dtype)](
          const BlockOperands& in, uint8_t* out, int64_t count) {
        ElementBlock<int64_t> values;
        kernels->load_integers(integers_at(in[0], dtype), 0, 1, values.data(), count);
        kernels->store_integers(values.data(), {bytes}, out, count);
      });
}

/// Whether the type is an integer that fills whole bytes, so that converting to it just keeps the low bytes.
bool fills_whole_bytes(DType dtype) { return is_integer(dtype) && bits_of(dtype) >= 8; }

std::optional<OpKernel> compare_kernel(const KernelContext& context) {
  const std::optional<OrderedComparison> found = comparison_of(context.op<ops::Binary>().function);
  if (!found) return std::nullopt;
  const kernels::Kernels* kernels = &context.kernels();
  const kernels::CompareOp comparison = found->comparison;
  const size_t first = found->first_operand;
  if (context.dtype(0) == DType::f32) {
    return block_kernel(
        "float compare", context, 0.4, [=](const BlockOperands& in, uint8_t* out, int64_t count) {
          kernels->compare_floats(reinterpret_cast<const float*>(in[first]),
                                  reinterpret_cast<const float*>(in[1 - first]), comparison, out, count);
        });
  }
  if (!storage_of(context.dtype(0))) return std::nullopt;
  return block_kernel("compare", context, 0.4,
                      [=, dtype = context.dtype(0)](const BlockOperands& in, uint8_t* out, int64_t count) {
                        kernels->compare_integers(integers_at(in[first], dtype), in[1 - first], comparison,
                                                  out, count);
                      });
}

OpKernel combining_kernel(std::string_view name, const KernelContext& context,
                          kernels::IntegerOperation operation) {
  return block_kernel(name, context, 0.4,
                      [kernels = &context.kernels(), operation, dtype = context.dtype(0)](
                          const BlockOperands& in, uint8_t* out, int64_t count) {
                        kernels->combine_integers(integers_at(in[0], dtype), in[1], operation, out, count);
                      });
}

std::optional<OpKernel> integer_binary_kernel(const KernelContext& context) {
  const BinaryFunction function = context.op<ops::Binary>().function;
  const std::optional<kernels::IntegerOperation> found = integer_operation(function);
  const DType dtype = context.dtype(0);
  const bool is_logical = ops::is_logical(function);
  if (!found || !storage_of(dtype) || !(is_logical || fills_whole_bytes(dtype))) return std::nullopt;
  const std::string name = "integer " + to_text(function);
  if (!is_logical || dtype != DType::boolean) return combining_kernel(name, context, *found);
  return block_kernel(name, context, 0.1,
                      [kernels = &context.kernels(), operation = *found](const BlockOperands& in,
                                                                         uint8_t* out, int64_t count) {
                        kernels->combine_flags(in[0], in[1], operation, out, count);
                      });
}

/// A block with a divisor that can fail or overflow is left to the definition.
std::optional<OpKernel> int32_division_kernel(const KernelContext& context, const ops::Binary& op) {
  if (op.function != BinaryFunction::div || context.dtype(0) != DType::i32) return std::nullopt;
  return block_kernel(
      "integer div", context, 1.5,
      [kernels = &context.kernels(), op, place = context.place(), scalar = Type{DType::i32, Shape::scalar()}](
          const BlockOperands& in, uint8_t* out, int64_t count) {
        const auto* a = reinterpret_cast<const int32_t*>(in[0]);
        const auto* b = reinterpret_cast<const int32_t*>(in[1]);
        auto* quotients = reinterpret_cast<int32_t*>(out);
        bool is_done = false;
        kernels->divide_int32(a, b, is_done, quotients, count);
        for (int64_t i = 0; !is_done && i < count; ++i) {
          const View result(scalar, quotients + i);
          in_context(
              [&] { return *place; },
              [&] {
                op.evaluate({std::array{ConstView(scalar, a + i), ConstView(scalar, b + i)}, {&result, 1}});
              });
        }
      });
}

std::optional<OpKernel> bitwise_kernel(const KernelContext& context, const ops::Bitwise& op) {
  using enum kernels::IntegerOperation;
  if (!storage_of(context.dtype(0)) || !fills_whole_bytes(context.dtype(0))) return std::nullopt;
  switch (op.function) {
    case ops::BitwiseFunction::bit_and: return combining_kernel("bitwise", context, bit_and);
    case ops::BitwiseFunction::bit_or: return combining_kernel("bitwise", context, bit_or);
    case ops::BitwiseFunction::bit_xor: return combining_kernel("bitwise", context, bit_xor);
    default: return std::nullopt;
  }
}

/// -x is 0 - x, and |x| the larger of that and x. A sign is x bounded to -1 and 1.
std::optional<OpKernel> integer_unary_kernel(const KernelContext& context, const ops::Unary& op) {
  using enum ops::UnaryFunction;
  const DType dtype = context.dtype(0);
  if (!storage_of(dtype) || !fills_whole_bytes(dtype) || context.type(0).quantization) return std::nullopt;
  if (op.function == sign) return clamp_kernel("integer sign", context, {-1, 1});
  if (op.function == abs && !is_signed(dtype)) return clamp_kernel("integer abs", context, {});
  if (op.function != neg && op.function != abs) return std::nullopt;
  return block_kernel("integer " + to_text(op.function), context, 0.5,
                      [kernels = &context.kernels(), dtype, is_abs = op.function == abs](
                          const BlockOperands& in, uint8_t* out, int64_t count) {
                        using enum kernels::IntegerOperation;
                        static constexpr ElementBlock<int64_t> zeros{};
                        kernels->combine_integers(integers_at(zeros.data(), dtype), in[0], sub, out, count);
                        if (is_abs)
                          kernels->combine_integers(integers_at(out, dtype), in[0], max, out, count);
                      });
}

std::optional<OpKernel> where_kernel(const KernelContext& context) {
  return block_kernel("where", context, 0.5,
                      [kernels = &context.kernels(), bytes = bytes_of(context.dtype(1))](
                          const BlockOperands& in, uint8_t* out, int64_t count) {
                        kernels->select(in[0], in[1], in[2], bytes, out, count);
                      });
}

std::optional<OpKernel> integer_clip_kernel(const KernelContext& context) {
  if (!storage_of(context.dtype(0))) return std::nullopt;
  return clamp_kernel("integer clip", context, context.op<ops::Clip>().clamp);
}

/// A block with a NaN or a huge number is rare, and is left to the definition.
OpKernel truncating_kernel(const KernelContext& context) {
  const DType to = context.result().dtype;
  return block_kernel(
      "cast", context, 0.5,
      [kernels = &context.kernels(), form = integer_form({to}, {}), block = Type{to, {block_elements}}](
          const BlockOperands& in, uint8_t* out, int64_t count) {
        const auto* x = reinterpret_cast<const float*>(in[0]);
        ElementBlock<int32_t> whole;
        ElementBlock<int64_t> wide;
        bool fits = false;
        const bool is_direct = block.dtype == DType::i32;
        kernels->truncate_floats(x, fits, is_direct ? reinterpret_cast<int32_t*>(out) : whole.data(), count);
        if (!is_direct) {
          kernels->load_integers({whole.data(), kernels::IntegerType::i32}, 0, 1, wide.data(), count);
          kernels->store_integers(wide.data(), form, out, count);
        }
        for (int64_t i = 0; !fits && i < count; ++i) View(block, out).set_number(i, x[i]);
      });
}

std::optional<OpKernel> cast_kernel(const KernelContext& context) {
  const DType from = context.dtype(0);
  const DType to = context.result().dtype;
  if (from == DType::f32 && fills_whole_bytes(to) && storage_of(to)) return truncating_kernel(context);
  if (!storage_of(from)) return std::nullopt;
  if (fills_whole_bytes(to)) return integer_cast_kernel(context);
  if (to != DType::f32) return std::nullopt;
  return block_kernel(
      "cast", context, 0.3,
      [kernels = &context.kernels(), from](const BlockOperands& in, uint8_t* out, int64_t count) {
        kernels->dequantize_integers(integers_at(in[0], from), 1, 0, reinterpret_cast<float*>(out), count);
      });
}

}  // namespace

void register_masks_and_indices(KernelTable& table) {
  table.add<ops::Clip>(integer_clip_kernel);
  table.add<ops::Binary>(compare_kernel);
  table.add<ops::Binary>(integer_binary_kernel);
  table.add(int32_division_kernel);
  table.add(bitwise_kernel);
  table.add(integer_unary_kernel);
  table.add<ops::Where>(where_kernel);
  table.add<ops::Cast>(cast_kernel);
}

}  // namespace rq::cpu
