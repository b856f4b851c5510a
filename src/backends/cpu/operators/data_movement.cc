// Data-movement operators.
#include <cstring>

#include "backends/cpu/copy_plan.h"
#include "backends/cpu/integer_types.h"
#include "backends/cpu/operators/kernel_table.h"
#include "backends/cpu/tensor_parts.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/indices.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/strided.h"

namespace rq::cpu {
namespace {

std::optional<OpKernel> strided_copy_kernel(const KernelContext& context) {
  const auto& copy = context.op<ops::StridedCopy>();
  const int64_t element_bytes = bytes_of(context.dtype(0));
  const CopyPlan plan(copy, element_bytes);
  auto run = [kernels = &context.kernels(), plan, is_run = is_one_run(copy),
              start = copy.offset * element_bytes](const KernelCall& call, int64_t begin, int64_t end,
                                                   uint8_t*) {
    if (!is_run || call.in() + start != call.out()) plan.run(*kernels, call.in(), call.out(), begin, end);
  };
  return parallel_kernel("copy", context.split(plan.units(), plan.cycles(), 16), std::move(run));
}

std::optional<OpKernel> concat_kernel(const KernelContext& context) {
  const Extents extents = context.result().extents();
  const int64_t row_count =
      extents.slice(0, normalize_axis(context.op<ops::Concat>().axis, extents.size())).product();
  const int64_t row_bytes = context.result().byte_count() / row_count;
  std::vector<int64_t> widths(context.node().operands.size());
  for (size_t i = 0; i < widths.size(); ++i) widths[i] = context.type(i).byte_count() / row_count;
  // The result is written in blocks of rows that fit in L1, so that each cache line is loaded only once.
  const int64_t block = std::max<int64_t>((16 << 10) / row_bytes, 1);
  const WorkSplit rows =
      context.split(row_count, static_cast<double>(row_count) *
                                   static_cast<double>(row_bytes + 32 * std::ssize(widths)) / 16);
  auto run = [=, kernels = &context.kernels(), widths = std::move(widths)](
                 const KernelCall& call, int64_t begin, int64_t end, uint8_t*) {
    for (; begin < end; begin += block) {
      uint8_t* out = call.out() + begin * row_bytes;
      for (size_t i = 0; i < widths.size(); out += widths[i++]) {
        if (row_count == 1 && call.in(i) == out) continue;
        kernels->copy_rows(call.in(i) + begin * widths[i], widths[i], out, row_bytes,
                           std::min(block, end - begin), widths[i]);
      }
    }
  };
  OpKernel kernel = range_kernel("concat", rows, std::move(run));
  kernel.rows = {.axis = {.input = row_count, .output = row_count},
                 .operands = context.node().operands.size()};
  return kernel;
}

std::optional<OpKernel> gather_kernel(const KernelContext& context) {
  const Extents extents = context.extents(0);
  const ops::AxisSplit split(extents, normalize_axis(context.op<ops::Gather>().axis, extents.size()));
  const int64_t run_bytes = split.inner * bytes_of(context.dtype(0));
  if (!storage_of(context.dtype(1)) || split.length * run_bytes > INT32_MAX) return std::nullopt;
  auto run = [=, kernels = &context.kernels(), dtype = context.dtype(1),
              count = context.type(1).element_count(), place = context.place()](const KernelCall& call) {
    constexpr int64_t block = 512;
    std::array<int64_t, block> indices;
    std::array<int32_t, block> offsets;
    for (int64_t first = 0; first < count; first += block) {
      const int64_t length = std::min(block, count - first);
      kernels->load_integers(integers_at(call.in(1) + first * bytes_of(dtype), dtype), 0, 1, indices.data(),
                             length);
      in_context([&] { return *place; },
                 [&] {
                   for (int64_t i = 0; i < length; ++i)
                     offsets[i] =
                         static_cast<int32_t>(ops::position_of(indices[i], split.length) * run_bytes);
                 });
      for (int64_t outer = 0; outer < split.outer; ++outer) {
        kernels->gather_rows(call.in() + outer * split.length * run_bytes, offsets.data(),
                             call.out() + (outer * count + first) * run_bytes, length, run_bytes);
      }
    }
  };
  return OpKernel{.name = "gather", .run = std::move(run)};
}

std::optional<OpKernel> pad_kernel(const KernelContext& context, const ops::Pad& op) {
  const Extents in = context.extents(0);
  const auto [before, after] = op.border_for(in.size());
  const auto crops = [](const Extents& amounts) {
    return std::any_of(amounts.begin(), amounts.end(), [](int64_t amount) { return amount < 0; });
  };
  if (op.mode != ops::PadMode::constant || !context.is_constant_or_omitted(1) || crops(before) ||
      crops(after))
    return std::nullopt;

  const Tensor fill = context.has(1)
                          ? context.constant(1)
                          : Tensor::make({context.dtype(0), Shape::scalar()}, [&](const View& value) {
                              value.set_number(0, context.type(0).quantization.zero_point());
                            });
  const std::string_view pattern = fill.bytes().text();
  if (pattern.find_first_not_of(pattern[0]) != std::string_view::npos) return std::nullopt;
  const Extents strides = strides_of(context.result().extents());
  const CopyPlan plan(in, {0, strides_of(in)}, {offset_of(before, strides), strides},
                      bytes_of(context.dtype(0)));
  auto run = [kernels = &context.kernels(), plan, byte = pattern[0],
              bytes = context.result().byte_count()](const KernelCall& call) {
    std::memset(call.out(), byte, bytes);
    plan.run(*kernels, call.in(), call.out());
  };
  return OpKernel{.name = "pad", .run = std::move(run), .packed_from = 1};
}

}  // namespace

void register_data_movement(KernelTable& table) {
  table.add<ops::StridedCopy>(strided_copy_kernel);
  table.add<ops::Concat>(concat_kernel);
  table.add(pad_kernel);
  table.add<ops::Gather>(gather_kernel);
}

}  // namespace rq::cpu
