// Reductions over adjacent axes.
#include "ops/math/reduce.h"

#include <cstring>

#include "backends/cpu/integer_types.h"
#include "backends/cpu/operators/folds.h"
#include "backends/cpu/operators/kernel_table.h"
#include "ops/tensor/strided.h"

namespace rq::cpu {
namespace {

using ops::Reduction;

/// Views the operand as [outer, reduced, inner], if the reduced axes are adjacent.
std::optional<ops::AxisSplit> reduced_axes(const KernelContext& context) {
  const Extents extents = context.extents(0);
  const Axes axes = context.op<ops::Reduce>().axes_for(extents.size());
  if (axes.empty() || axes.back() - axes[0] + 1 != axes.size()) return std::nullopt;
  return ops::AxisSplit(extents, static_cast<int>(axes[0]), static_cast<int>(axes.back()) + 1);
}

/// Calls `reduce(in, begin, count, scratch, out)` for short ranges of the results.
template <class Reduce>
OpKernel results_kernel(std::string_view name, const KernelContext& context, const Reduce& reduce) {
  const WorkSplit results = context.split(context.result().element_count(),
                                          static_cast<double>(context.type(0).byte_count()) / 8, 16);
  auto run = [=, out_bytes = bytes_of(context.result().dtype)](const KernelCall& call, int64_t begin,
                                                               int64_t end, uint8_t* scratch) {
    for (; begin < end; begin += most_at_once)
      reduce(call.in(), begin, std::min(most_at_once, end - begin), scratch, call.out() + begin * out_bytes);
  };
  return parallel_kernel(name, results, std::move(run), SumFinisher::scratch_bytes(most_at_once));
}

/// Calls `fold(cells, scratch, out)` for each run of results whose inputs are adjacent in the operand.
template <class Fold>
OpKernel cells_kernel(std::string_view name, const KernelContext& context, const ops::AxisSplit& split,
                      Fold fold) {
  return results_kernel(
      name, context,
      [=, in_bytes = bytes_of(context.dtype(0)), out_bytes = bytes_of(context.result().dtype)](
          const uint8_t* in, int64_t begin, int64_t count, uint8_t* scratch, uint8_t* out) {
        if (split.inner == 1) {
          return fold({.in = in + begin * split.length * in_bytes,
                       .columns = split.length,
                       .column_stride = 1,
                       .windows = count,
                       .window_stride = split.length},
                      scratch, out);
        }
        for_each_line(begin, begin + count, split.inner, [&](int64_t outer, int64_t first, int64_t last) {
          const kernels::Cells cells{.in = in + (outer * split.length * split.inner + first) * in_bytes,
                                     .columns = split.length,
                                     .column_stride = split.inner,
                                     .channels = last - first};
          fold(cells, scratch, out + (outer * split.inner + first - begin) * out_bytes);
        });
      });
}

/// ArgMax of `key(x)`. The first of equal values wins, and a NaN wins only if it is the first element.
template <class T, class Key>
OpKernel scanning_arg_kernel(const KernelContext& context, const ops::AxisSplit& split, Key key) {
  return results_kernel("arg max", context,
                        [=, index_bytes = bytes_of(context.result().dtype)](
                            const uint8_t* in, int64_t begin, int64_t count, uint8_t*, uint8_t* out) {
                          for (int64_t lane = 0; lane < count; ++lane) {
                            const T* run = reinterpret_cast<const T*>(in) + split.at(begin + lane, 0);
                            int64_t best = 0;
                            auto largest = key(run[0]);
                            for (int64_t i = 1; i < split.length; ++i) {
                              const auto value = key(run[i * split.inner]);
                              best = value > largest ? i : best;
                              largest = value > largest ? value : largest;
                            }
                            std::memcpy(out + lane * index_bytes, &best, index_bytes);  // little-endian
                          }
                        });
}

std::optional<OpKernel> integer_sum_kernel(const KernelContext& context, const ops::Reduce& reduce) {
  const std::optional<ops::AxisSplit> split = reduced_axes(context);
  if (!reduce.rescale || !split || !SumFinisher::takes(context, split->length)) return std::nullopt;
  const SumFinisher finish(context, reduce.rescale, reduce.clamp, 0);
  const int64_t divisor = reduce.function == Reduction::mean ? split->length : 1;
  return cells_kernel(context.dtype(0) == DType::u8 ? "byte sum" : "wide sum", context, *split,
                      [=](const kernels::Cells& cells, uint8_t* scratch, uint8_t* out) {
                        finish(cells, divisor, scratch, out);
                      });
}

std::optional<OpKernel> float_sum_kernel(const KernelContext& context, const ops::Reduce& reduce) {
  const bool is_mean = reduce.function == Reduction::mean;
  const std::optional<ops::AxisSplit> split = reduced_axes(context);
  if (context.dtype(0) != DType::f32 || !reduce.clamp.is_open() || !split ||
      !(is_mean || reduce.function == Reduction::sum))
    return std::nullopt;
  const kernels::Kernels* kernels = &context.kernels();
  const int64_t length = split->length;
  const float divisor = is_mean ? static_cast<float>(length) : 1.0F;
  if (split->inner != 1) {
    return cells_kernel("float sum", context, *split,
                        [=](const kernels::Cells& cells, uint8_t*, uint8_t* out) {
                          kernels->float_means(cells, divisor, reinterpret_cast<float*>(out));
                        });
  }
  return results_kernel("float sum", context,
                        [=](const uint8_t* in, int64_t begin, int64_t count, uint8_t*, uint8_t* out) {
                          kernels->float_sum_rows(reinterpret_cast<const float*>(in) + begin * length, count,
                                                  length, divisor, reinterpret_cast<float*>(out));
                        });
}

std::optional<OpKernel> float_product_kernel(const KernelContext& context, const ops::Reduce& reduce) {
  const std::optional<ops::AxisSplit> split = reduced_axes(context);
  if (context.dtype(0) != DType::f32 || !reduce.clamp.is_open() || !split ||
      reduce.function != Reduction::product)
    return std::nullopt;
  return cells_kernel("float product", context, *split,
                      [kernels = &context.kernels()](const kernels::Cells& cells, uint8_t*, uint8_t* out) {
                        kernels->float_products(cells, reinterpret_cast<float*>(out));
                      });
}

std::optional<OpKernel> extreme_kernel(const KernelContext& context, const ops::Reduce& reduce) {
  const bool smallest = reduce.function == Reduction::min;
  const std::optional<ops::AxisSplit> split = reduced_axes(context);
  if (!split || !(smallest || reduce.function == Reduction::max)) return std::nullopt;
  const kernels::Kernels* kernels = &context.kernels();
  if (context.dtype(0) == DType::f32 && reduce.clamp.is_open()) {
    return cells_kernel("float extreme", context, *split,
                        [=](const kernels::Cells& cells, uint8_t*, uint8_t* out) {
                          kernels->float_extremes(cells, smallest, reinterpret_cast<float*>(out));
                        });
  }
  const std::optional<kernels::IntegerExtreme> found =
      integer_extreme(context.dtype(0), smallest, reduce.clamp);
  if (!found) return std::nullopt;
  return cells_kernel("extreme", context, *split,
                      [kernels, extreme = *found](const kernels::Cells& cells, uint8_t*, uint8_t* out) {
                        kernels->integer_extremes(cells, extreme, out);
                      });
}

std::optional<OpKernel> plain_integer_kernel(const KernelContext& context, const ops::Reduce& reduce) {
  using enum kernels::IntegerOperation;
  const std::optional<ops::AxisSplit> split = reduced_axes(context);
  const DType dtype = context.dtype(0);
  if ((dtype != DType::i32 && dtype != DType::i64) || reduce.rescale || !reduce.clamp.is_open() || !split ||
      reduce.function == Reduction::product)
    return std::nullopt;
  const auto operation = reduce.function == Reduction::max   ? max
                         : reduce.function == Reduction::min ? min
                                                             : add;
  return cells_kernel("integer reduce", context, *split,
                      [=, kernels = &context.kernels(), is_mean = reduce.function == Reduction::mean](
                          const kernels::Cells& cells, uint8_t* scratch, uint8_t* out) {
                        auto* totals = reinterpret_cast<int64_t*>(scratch);
                        kernels->fold_integers(cells, *storage_of(dtype), operation, totals);
                        const int64_t count = cells.windows * cells.channels;
                        for (int64_t i = 0; is_mean && i < count; ++i) totals[i] /= cells.columns;
                        kernels->store_integers(totals, {bytes_of(dtype)}, out, count);
                      });
}

std::optional<OpKernel> arg_extreme_kernel(const KernelContext& context, const ops::ArgExtreme& op) {
  if (op.last_of_equals) return std::nullopt;
  const Extents extents = context.extents(0);
  const ops::AxisSplit split(extents, normalize_axis(op.axis, extents.size()));
  if (context.dtype(0) == DType::f32 && split.inner == 1 && split.length >= context.kernels().lanes) {
    return results_kernel("arg max", context,
                          [kernels = &context.kernels(), smallest = op.smallest, length = split.length,
                           index_bytes = bytes_of(op.to)](const uint8_t* in, int64_t begin, int64_t count,
                                                          uint8_t* scratch, uint8_t* out) {
                            auto* positions = reinterpret_cast<int64_t*>(scratch);
                            kernels->float_arg_extreme(reinterpret_cast<const float*>(in) + begin * length,
                                                       count, length, smallest, positions);
                            kernels->store_integers(positions, {index_bytes}, out, count);
                          });
  }
  if (context.dtype(0) == DType::f32)
    return scanning_arg_kernel<float>(context, split,
                                      [sign = op.smallest ? -1.0F : 1.0F](float x) { return sign * x; });
  const auto ordered = [flip = op.smallest ? -1 : 0](auto x) { return x ^ flip; };
  if (context.dtype(0) == DType::i32) return scanning_arg_kernel<int32_t>(context, split, ordered);
  if (context.dtype(0) == DType::i64) return scanning_arg_kernel<int64_t>(context, split, ordered);

  const std::optional<kernels::IntegerExtreme> extreme = integer_extreme(context.dtype(0), op.smallest, {});
  if (!extreme) return std::nullopt;
  const auto key = [flip = extreme->flip](uint16_t x) { return x ^ flip; };
  if (extreme->bytes == 2) return scanning_arg_kernel<uint16_t>(context, split, key);
  if (split.inner != 1 || split.length > 256) return scanning_arg_kernel<uint8_t>(context, split, key);
  return results_kernel("arg max", context,
                        [kernels = &context.kernels(), flip = static_cast<uint8_t>(extreme->flip),
                         length = split.length, index_bytes = bytes_of(op.to)](
                            const uint8_t* in, int64_t begin, int64_t count, uint8_t*, uint8_t* out) {
                          kernels->arg_max(in + begin * length, flip, count, length, out, index_bytes);
                        });
}

}  // namespace

void register_reduce(KernelTable& table) {
  table.add(integer_sum_kernel);
  table.add(extreme_kernel);
  table.add(arg_extreme_kernel);
  table.add(float_sum_kernel);
  table.add(float_product_kernel);
  table.add(plain_integer_kernel);
}

}  // namespace rq::cpu
