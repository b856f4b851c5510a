// Products of two integer activations that the 8-bit kernels do not support. Both become int16.
#include "backends/cpu/integer_types.h"
#include "backends/cpu/operators/int16_rows.h"
#include "backends/cpu/operators/kernel_table.h"
#include "backends/cpu/packing/dynamic_panels.h"
#include "ops/nn/matmul.h"

namespace rq::cpu {
namespace {

std::optional<OpKernel> int16_batch_matmul_kernel(const KernelContext& context) {
  const Extents a = context.extents(0);
  const Extents b = context.extents(1);
  const bool dynamic_zero_point = context.has(ops::gemm::weights_zero_point);
  if (!context.op<ops::MatMul>().transposed_b || a.size() < 2 || b.size() < 2 ||
      !Int16Input::takes(context) || context.has(ops::gemm::bias) || !storage_of(context.result().dtype) ||
      a.back() > longest_table || context.result().extents().back() > longest_table ||
      (dynamic_zero_point &&
       (!is_8_bit(context.dtype(1)) || context.type(ops::gemm::weights_zero_point).element_count() != 1)))
    return std::nullopt;
  const Extents result = context.result().extents();
  const Extents batch = result.slice(0, result.size() - 2);
  const int64_t rows = a[a.size() - 2];
  const Int16RowBlock gemm(GemmLayer::of<ops::MatMul>(context), a.back(), result.back(), 1, 0);
  const WorkSplit split = context.split(batch.product() * rows,
                                        static_cast<double>(batch.product() * rows) * gemm.cycles_per_row(),
                                        context.rows_per_packing(rows));
  auto run = [=, depth = a.back(), right = context.type(1), a_offsets = MatrixOffsets(a, batch),
              b_offsets = MatrixOffsets(b, batch)](const KernelCall& call, int64_t begin, int64_t end,
                                                   uint8_t* scratch) {
    const auto zero_point = [&](int64_t column) {
      return dynamic_zero_point
                 ? Int16Input::read_zero_point(call, ops::gemm::weights_zero_point, right.dtype)
                 : right.quantization.zero_point(column);
    };
    uint8_t* packed = scratch + gemm.scratch_bytes();
    for_each_line(begin, end, rows, [&](int64_t item, int64_t first, int64_t last) {
      gemm.weights.pack(
          {call.in(1) + b_offsets[item] * bytes_of(right.dtype), zero_point, nullptr, gemm.left.offset()},
          packed);
      for (; first < last; first += gemm.block_rows()) {
        const int64_t count = std::min(gemm.block_rows(), last - first);
        gemm.left.load(call, a_offsets[item] + first * depth, count * depth, gemm.rows(scratch));
        gemm.weights.multiply(packed, gemm.rows(scratch), count, gemm.partial(scratch),
                              Int16RowBlock::accs(scratch));
        gemm.finish(call, item * rows + first, count, scratch);
      }
    });
  };
  return parallel_kernel("wide gemm", split, std::move(run), gemm.scratch_bytes() + gemm.weights.bytes());
}

}  // namespace

void register_int16_matmul(KernelTable& table) { table.add<ops::MatMul>(int16_batch_matmul_kernel); }

}  // namespace rq::cpu
