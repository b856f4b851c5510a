// Quantized elementwise operators that the 8-bit kernels do not support, mainly int16. Most work in int64.
#include <cmath>

#include "backends/cpu/integer_types.h"
#include "backends/cpu/operators/elementwise.h"
#include "backends/cpu/operators/floats.h"
#include "backends/cpu/operators/kernel_table.h"
#include "backends/cpu/packing/add_term.h"
#include "backends/cpu/packing/int64_epilogue.h"
#include "ops/nn/quantized_prelu.h"
#include "ops/quant/binary.h"
#include "ops/quant/lookup.h"
#include "ops/quant/quantize.h"

namespace rq::cpu {
namespace {

using kernels::IntegerOperation;

/// Loads an operand as (x - zero point) * weight.
struct CentredOperand {
  CentredOperand(const KernelContext& context, size_t operand)
      : kernels(&context.kernels()),
        dtype(context.dtype(operand)),
        zero_point(context.type(operand).quantization.zero_point()) {}

  void load(const uint8_t* in, ElementBlock<int64_t>& out, int64_t count) const {
    kernels->load_integers(integers_at(in, dtype), zero_point, weight, out.data(), count);
  }
  /// Bounds the magnitude of what `load` gives. A 4-bit value sits in a byte that could hold anything.
  double bound() const {
    const IntegerRange range = bytes_of(dtype) == 1 ? IntegerRange{INT8_MIN, UINT8_MAX} : range_of(dtype);
    return std::abs(static_cast<double>(weight)) *
           static_cast<double>(std::max(range.max - zero_point, zero_point - range.min));
  }

  const kernels::Kernels* kernels;
  DType dtype;
  int32_t zero_point;
  int32_t weight = 1;
};

/// One operand of a `QuantizedAdd`. If its requantization is an integer multiplication, `load` does that too.
struct Int64AddTerm {
  static std::optional<Int64AddTerm> of(const KernelContext& context, size_t index, ops::Rescale rescale,
                                        int headroom) {
    CentredOperand operand(context, index);
    const double gain = std::ldexp(rescale.at(0).value(), headroom);
    const double bound = operand.bound() * std::abs(gain) + 1;
    if (headroom > 30 || bound > 0x1p60) return std::nullopt;
    const std::optional<int32_t> whole = whole_gain(rescale, headroom);
    operand.weight = whole.value_or(1 << headroom);
    return Int64AddTerm{
        operand, {context.kernels(), whole ? ops::Rescale() : std::move(rescale), operand.bound()}, bound};
  }

  void load(const uint8_t* in, ElementBlock<int64_t>& out, int64_t count) const {
    operand.load(in, out, count);
    epilogue.rescale(out.data(), count);
  }

  CentredOperand operand;
  Int64Epilogue epilogue;
  double bound;
};

template <class In, class Out>
OpKernel table_kernel(const KernelContext& context) {
  const auto flip = static_cast<In>(range_of(context.dtype(0)).min);
  return map_kernel<In, Out>("wide lookup", context, 1.5,
                             [flip, table = context.constant(1)](const In* in, Out* out, int64_t count) {
                               const auto* entries = reinterpret_cast<const Out*>(table.bytes().data());
                               for (int64_t i = 0; i < count; ++i) out[i] = entries[in[i] ^ flip];
                             });
}

std::optional<OpKernel> int16_add_kernel(const KernelContext& context, const ops::QuantizedAdd& op) {
  const std::optional<Int64AddTerm> left = Int64AddTerm::of(context, 0, op.lhs, op.headroom);
  const std::optional<Int64AddTerm> right = Int64AddTerm::of(context, 1, op.rhs, op.headroom);
  if (!left || !right || !storage_of(context.result().dtype)) return std::nullopt;
  return block_kernel(
      "wide add", context, 3,
      [a = *left, b = *right, operation = op.subtract ? IntegerOperation::sub : IntegerOperation::add,
       epilogue = Int64Epilogue(context.kernels(), op.rescale, left->bound + right->bound),
       form = integer_form(context.result(), op.clamp)](const BlockOperands& in, uint8_t* out,
                                                        int64_t count) {
        ElementBlock<int64_t> sums;
        ElementBlock<int64_t> terms;
        a.load(in[0], sums, count);
        b.load(in[1], terms, count);
        a.operand.kernels->combine_integers({sums.data()}, terms.data(), operation, sums.data(), count);
        epilogue.finish(sums.data(), count, form, out);
      });
}

std::optional<OpKernel> int16_mul_kernel(const KernelContext& context, const ops::QuantizedMul& op) {
  if (!storage_of(context.result().dtype)) return std::nullopt;
  const CentredOperand a(context, 0);
  const CentredOperand b(context, 1);
  return block_kernel("wide mul", context, 3,
                      [a, b, epilogue = Int64Epilogue(context.kernels(), op.rescale, a.bound() * b.bound()),
                       form = integer_form(context.result(), op.clamp)](const BlockOperands& in, uint8_t* out,
                                                                        int64_t count) {
                        ElementBlock<int64_t> products;
                        ElementBlock<int64_t> others;
                        a.load(in[0], products, count);
                        b.load(in[1], others, count);
                        a.kernels->combine_integers({products.data()}, others.data(), IntegerOperation::mul,
                                                    products.data(), count);
                        epilogue.finish(products.data(), count, form, out);
                      });
}

// Both branches are computed, and the sign picks one.
std::optional<OpKernel> int16_prelu_kernel(const KernelContext& context, const ops::QuantizedPrelu& op) {
  if (!storage_of(context.result().dtype)) return std::nullopt;
  const CentredOperand x(context, 0);
  const CentredOperand slope(context, 1);
  return block_kernel(
      "wide prelu", context, 6,
      [x, slope, positive = Int64Epilogue(context.kernels(), op.positive, x.bound()),
       negative = Int64Epilogue(context.kernels(), op.negative, x.bound() * slope.bound()),
       form = integer_form(context.result(), {})](const BlockOperands& in, uint8_t* out, int64_t count) {
        static constexpr ElementBlock<int64_t> zeros{};
        ElementBlock<int64_t> values;
        ElementBlock<int64_t> products;
        ElementBlock<uint8_t> is_negative;
        std::array<ElementBlock<int64_t>, 2> results;
        x.load(in[0], values, count);
        slope.load(in[1], products, count);
        x.kernels->compare_integers({values.data()}, zeros.data(), kernels::CompareOp::less,
                                    is_negative.data(), count);
        x.kernels->combine_integers({products.data()}, values.data(), IntegerOperation::mul, products.data(),
                                    count);
        negative.finish(products.data(), count, form, results[0].data());
        positive.finish(values.data(), count, form, results[1].data());
        x.kernels->select(is_negative.data(), results[0].data(), results[1].data(), form.bytes, out, count);
      });
}

std::optional<OpKernel> requantize_kernel(const KernelContext& context, const ops::Requantize& op) {
  if (context.node().operands.size() > 1 || context.type(0).quantization.size() > 1 || !op.rescale ||
      !storage_of(context.dtype(0)) || bits_of(context.dtype(0)) > 32 || !storage_of(context.result().dtype))
    return std::nullopt;
  const CentredOperand x(context, 0);
  return block_kernel("requantize", context, 2,
                      [x, epilogue = Int64Epilogue(context.kernels(), op.rescale, x.bound()),
                       form = integer_form(context.result(), op.clamp)](const BlockOperands& in, uint8_t* out,
                                                                        int64_t count) {
                        ElementBlock<int64_t> values;
                        x.load(in[0], values, count);
                        epilogue.finish(values.data(), count, form, out);
                      });
}

std::optional<OpKernel> int16_quantize_kernel(const KernelContext& context, const ops::Quantize& op) {
  const Type& result = context.result();
  if (context.dtype(0) != DType::f32 || context.node().operands.size() > 1 ||
      !is_narrow_integer(result.dtype) || !result.quantization.is_per_tensor())
    return std::nullopt;
  return block_kernel(
      "wide quantize", context, 1,
      [kernels = &context.kernels(), rounding = rounding_of(op), scale = result.quantization.scale(),
       form = integer_form(result, op.clamp)](const BlockOperands& in, uint8_t* out, int64_t count) {
        kernels->quantize_integers(reinterpret_cast<const float*>(in[0]), scale, rounding, form, out, count);
      });
}

std::optional<OpKernel> int16_dequantize_kernel(const KernelContext& context) {
  const Type& x = context.type(0);
  if (context.node().operands.size() > 1 || x.quantization.size() > 1 || !storage_of(x.dtype) ||
      (!is_narrow_integer(x.dtype) && x.quantization.zero_point() != 0))
    return std::nullopt;
  return block_kernel(
      "wide dequantize", context, 0.4,
      [kernels = &context.kernels(), x](const BlockOperands& in, uint8_t* out, int64_t count) {
        kernels->dequantize_integers(integers_at(in[0], x.dtype), x.quantization.scale(),
                                     x.quantization.zero_point(), reinterpret_cast<float*>(out), count);
      });
}

std::optional<OpKernel> int16_lookup_kernel(const KernelContext& context) {
  if (!context.is_constant(1)) return std::nullopt;
  const int from = bits_of(context.dtype(0));
  const int to = bits_of(context.result().dtype);
  if (from == 16 && to == 16) return table_kernel<uint16_t, uint16_t>(context);
  if (from == 16 && to == 8) return table_kernel<uint16_t, uint8_t>(context);
  if (from == 8 && to == 16) return table_kernel<uint8_t, uint16_t>(context);
  return std::nullopt;
}

}  // namespace

void register_int16_elementwise(KernelTable& table) {
  table.add(int16_add_kernel);
  table.add(int16_mul_kernel);
  table.add(int16_prelu_kernel);
  table.add<ops::Lookup>(int16_lookup_kernel);
  table.add(int16_quantize_kernel);
  table.add<ops::Dequantize>(int16_dequantize_kernel);
  table.add(requantize_kernel);
}

}  // namespace rq::cpu
