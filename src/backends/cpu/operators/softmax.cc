// Softmax in float, by LUT, and in TFLite's fixed point.
#include "ops/math/softmax.h"

#include "backends/cpu/integer_types.h"
#include "backends/cpu/operators/kernel_table.h"
#include "numerics/float_math.h"
#include "ops/nn/fixed_point_softmax.h"
#include "ops/quant/table_softmax.h"
#include "ops/tensor/strided.h"

namespace rq::cpu {
namespace {

using kernels::FloatOperation;

template <class Softmax>
ops::AxisSplit softmax_axes(const KernelContext& context) {
  const auto& op = context.op<Softmax>();
  const Extents extents = context.extents(0);
  const int axis = normalize_axis(op.axis, extents.size());
  return {extents, axis, op.through_last ? extents.size() : axis + 1};
}

WorkSplit softmax_lanes(const KernelContext& context, int64_t length, int64_t granule = 1) {
  const int64_t count = context.result().element_count();
  return context.split(count / length, 3 * static_cast<double>(count), granule);
}

/// Calls `normalize(call, start, scratch)` for each row.
template <class Normalize>
OpKernel row_kernel(std::string_view name, const KernelContext& context, int64_t length,
                    int64_t scratch_bytes, const Normalize& normalize) {
  auto run = [=](const KernelCall& call, int64_t begin, int64_t end, uint8_t* scratch) {
    for (int64_t row = begin; row < end; ++row) normalize(call, row * length, scratch);
  };
  return parallel_kernel(name, softmax_lanes(context, length), std::move(run), scratch_bytes);
}

/// Takes 1 from the term of the first largest input in each column of a strip. It overwrites `largest`.
void remove_peaks(const float* in, const ops::AxisSplit& split, float* __restrict largest, int64_t width,
                  float* __restrict terms) {
  for (int64_t i = 0; i < split.length; ++i, in += split.inner, terms += width) {
    for (int64_t c = 0; c < width; ++c) {
      const bool is_peak = in[c] == largest[c];
      terms[c] -= is_peak ? 1.0F : 0.0F;
      largest[c] = is_peak ? float_math::not_a_number : largest[c];
    }
  }
}

/// Softmax over an inner axis. It applies the reference kernel's operations to a strip of columns at a time.
OpKernel strided_softmax_kernel(const KernelContext& context, const ops::AxisSplit& split, float beta,
                                bool logarithm) {
  const int64_t widest = std::min(round_up(ceil_div(4096, split.length), 16), split.inner);
  auto run = [=, kernels = &context.kernels()](const KernelCall& call, int64_t begin, int64_t end,
                                               uint8_t* scratch) {
    const auto normalize = [&](int64_t start, int64_t width, float* row) {
      float* strip = row + width;
      const auto apply = [&](kernels::RowOperand a, FloatOperation operation, kernels::RowOperand b) {
        kernels->float_binary({a, b, strip, split.length, width}, operation);
      };
      kernels->float_extremes({call.in<float>() + start, 1, 0, split.length, split.inner, width}, false, row);
      apply({call.in<float>() + start, split.inner}, FloatOperation::sub, {row});
      if (beta != 1) apply({strip, width}, FloatOperation::mul, {&beta, 0, false});
      float* terms = logarithm ? strip + split.length * width : strip;
      kernels->float_unary(strip, {kernels::FloatFunction::exp}, terms, split.length * width);
      if (logarithm) remove_peaks(call.in<float>() + start, split, row, width, terms);
      kernels->float_means({terms, 1, 0, split.length, width, width}, 1, row);
      kernels->float_unary(
          row, {logarithm ? kernels::FloatFunction::log1p : kernels::FloatFunction::reciprocal}, row, width);
      apply({strip, width}, logarithm ? FloatOperation::sub : FloatOperation::mul, {row});
      kernels->copy_rows(strip, 4 * width, call.out<float>() + start, 4 * split.inner, split.length,
                         4 * width);
    };
    for_each_line(begin, end, split.inner, [&](int64_t outer, int64_t first, int64_t last) {
      for (; first < last; first += widest)
        normalize(split.at(outer * split.inner + first, 0), std::min(widest, last - first),
                  reinterpret_cast<float*>(scratch));
    });
  };
  return parallel_kernel("float softmax", softmax_lanes(context, split.length, 16), std::move(run),
                         4 * (1 + (logarithm ? 2 : 1) * split.length) * widest);
}

OpKernel log_softmax_kernel(const KernelContext& context, int64_t length, float beta) {
  const int64_t block = std::max<int64_t>(1024 / length, 1);
  auto run = [=, kernels = &context.kernels()](const KernelCall& call, int64_t begin, int64_t end,
                                               uint8_t* scratch) {
    auto* peaks = reinterpret_cast<int64_t*>(scratch);
    auto* each_row = reinterpret_cast<float*>(peaks + block);
    float* terms = each_row + block;
    for (; begin < end; begin += block) {
      const int64_t rows = std::min(block, end - begin);
      const float* in = call.in<float>() + begin * length;
      float* out = call.out<float>() + begin * length;
      const auto apply = [&](const float* from, FloatOperation operation, kernels::RowOperand values) {
        kernels->float_binary({{from, length}, values, out, rows, length}, operation);
      };
      kernels->float_arg_extreme(in, rows, length, false, peaks);
      for (int64_t r = 0; r < rows; ++r) each_row[r] = in[r * length + peaks[r]];
      apply(in, FloatOperation::sub, {each_row, 1, false});
      if (beta != 1) apply(out, FloatOperation::mul, {&beta, 0, false});
      kernels->float_unary(out, {kernels::FloatFunction::exp}, terms, rows * length);
      // This takes the largest input's term, 1, out of the sum. If any input is NaN, so is every result.
      for (int64_t r = 0; r < rows; ++r) terms[r * length + peaks[r]] -= 1;
      kernels->float_sum_rows(terms, rows, length, 1, each_row);
      kernels->float_unary(each_row, {kernels::FloatFunction::log1p}, each_row, rows);
      apply(out, FloatOperation::sub, {each_row, 1, false});
    }
  };
  return parallel_kernel("log softmax", softmax_lanes(context, length), std::move(run),
                         4 * block * (3 + length));
}

OpKernel int16_table_softmax_kernel(const KernelContext& context, int64_t length) {
  const auto& op = context.op<ops::TableSoftmax>();
  return row_kernel(
      "wide table softmax", context, length, 10 * length,
      [=, kernels = &context.kernels(), dtype = context.dtype(0),
       form = integer_form(context.result(), op.clamp)](const KernelCall& call, int64_t start,
                                                        uint8_t* scratch) {
        auto* weights = reinterpret_cast<int32_t*>(scratch);
        auto* scaled = reinterpret_cast<float*>(weights + length);
        auto* values = reinterpret_cast<int16_t*>(scaled + length);
        kernels->load_int16(integers_at(call.in() + start * bytes_of(dtype), dtype),
                            dtype == DType::u16 ? 0x8000 : 0, values, length);
        int16_t largest = 0;
        kernels->integer_extremes({values, 1, 0, length, 1, 1}, {2, 0x8000, 0, UINT16_MAX}, &largest);
        const auto* table = call.in<int32_t>(1);
        int64_t sum = 0;
        for (int64_t i = 0; i < length; ++i) sum += weights[i] = table[largest - values[i]];
        kernels->dequantize_integers({weights, kernels::IntegerType::i32},
                                     op.multiplier / static_cast<float>(sum), 0, scaled, length);
        kernels->quantize_integers(scaled, 1, kernels::ToInteger::ties_even, form,
                                   call.out() + start * form.bytes, length);
      });
}

std::optional<OpKernel> float_softmax_kernel(const KernelContext& context, const ops::Softmax& op) {
  const ops::AxisSplit split = softmax_axes<ops::Softmax>(context);
  if (context.dtype(0) != DType::f32) return std::nullopt;
  if (split.inner != 1) return strided_softmax_kernel(context, split, op.beta, op.logarithm);
  if (op.logarithm) return log_softmax_kernel(context, split.length, op.beta);
  auto run = [kernels = &context.kernels(), columns = split.length, beta = op.beta](
                 const KernelCall& call, int64_t begin, int64_t end, uint8_t*) {
    kernels->float_softmax(call.in<float>() + begin * columns, end - begin, columns, beta,
                           call.out<float>() + begin * columns);
  };
  return parallel_kernel("float softmax", softmax_lanes(context, split.length), std::move(run));
}

std::optional<OpKernel> table_softmax_kernel(const KernelContext& context, const ops::TableSoftmax& op) {
  const auto [outer, length, inner] = softmax_axes<ops::TableSoftmax>(context);
  if (inner != 1 || bits_of(context.dtype(0)) < 8 || !is_narrow_integer(context.result().dtype))
    return std::nullopt;
  if (!context.maps(DType::u8, DType::u8)) return int16_table_softmax_kernel(context, length);
  const int64_t block = std::max<int64_t>(2048 / length, 1);
  auto run = [kernels = &context.kernels(), block,
              softmax = kernels::TableSoftmaxParams{length, nullptr, op.multiplier,
                                                    byte_range(context.result(), op.clamp)}](
                 const KernelCall& call, int64_t begin, int64_t end, uint8_t* scratch) {
    kernels::TableSoftmaxParams job = softmax;
    job.table = call.in<int32_t>(1);
    for (; begin < end; begin += block) {
      kernels->table_softmax(call.in() + begin * job.columns, std::min(block, end - begin), job,
                             reinterpret_cast<float*>(scratch), call.out() + begin * job.columns);
    }
  };
  return parallel_kernel("table softmax", softmax_lanes(context, length), std::move(run), 4 * block * length);
}

std::optional<OpKernel> fixed_point_softmax_kernel(const KernelContext& context) {
  const DType from = context.dtype(0);
  const DType to = context.result().dtype;
  if (!is_8_bit(from) || to == DType::i8) return std::nullopt;
  const ops::FixedPointSoftmax::Row empty(context.op<ops::FixedPointSoftmax>(), from, to);
  const uint8_t flip = from == DType::i8 ? 0x80 : 0;
  std::vector<int32_t> table(256);
  for (size_t distance = 0; distance < table.size(); ++distance)
    table[distance] = empty.weight(static_cast<int64_t>(distance));
  const int64_t length = context.extents(0).back();
  return row_kernel(
      "fixed-point softmax", context, length, 4 * length,
      [=, kernels = &context.kernels()](const KernelCall& call, int64_t start, uint8_t* scratch) {
        const uint8_t* in = call.in() + start;
        auto* weights = reinterpret_cast<int32_t*>(scratch);
        uint8_t largest = 0;
        kernels->integer_extremes({in, 1, 0, length, 1, 1}, {.flip = flip, .high = UINT8_MAX}, &largest);
        const int32_t* weight_of = table.data() + (largest ^ flip);
        ops::FixedPointSoftmax::Row row = empty;
        for (int64_t i = 0; i < length; ++i) row.add(weights[i] = *(weight_of - (in[i] ^ flip)));
        row.finish();
        const Multiplier inverse = row.inverse_total();
        const int64_t bytes = bytes_of(to);
        kernels->scale_to_fractions(weights, inverse.mantissa, -inverse.exponent, bytes,
                                    call.out() + start * bytes, length);
      });
}

}  // namespace

void register_softmax(KernelTable& table) {
  table.add(float_softmax_kernel);
  table.add(table_softmax_kernel);
  table.add<ops::FixedPointSoftmax>(fixed_point_softmax_kernel);
}

}  // namespace rq::cpu
