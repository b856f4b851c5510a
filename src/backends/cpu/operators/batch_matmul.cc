// Matmuls of two activations. Each right-hand matrix is packed at run time, just before it is used.
#include <cstring>

#include "backends/cpu/operators/kernel_table.h"
#include "backends/cpu/packing/dynamic_panels.h"
#include "backends/cpu/packing/epilogue.h"
#include "ops/nn/matmul.h"

namespace rq::cpu {
namespace {

/// One pair of matrices, or some rows of the left one.
struct MatrixPair {
  const uint8_t* a;
  const uint8_t* b;
  int64_t rows;
  uint8_t* out;
};

class FloatMatrices {
 public:
  explicit FloatMatrices(const KernelContext& context)
      : op_(context.op<ops::MatMul>()),
        panels_(DynamicPanels::of_floats(context.kernels(), context.extents(0).back(),
                                         context.result().extents().back())) {}

  int64_t k_groups() const { return panels_.k_groups(); }
  int64_t scratch_bytes() const { return panels_.bytes(); }

  void multiply(const MatrixPair& pair, uint8_t* scratch) const {
    panels_.pack(pair.b, op_.transposed_b, scratch);
    panels_.multiply_floats(reinterpret_cast<const float*>(pair.a), pair.rows, scratch,
                            reinterpret_cast<float*>(pair.out), static_cast<float>(op_.clamp.min),
                            static_cast<float>(op_.clamp.max));
  }

 private:
  ops::MatMul op_;
  DynamicPanels panels_;
};

/// The state that both 8-bit implementations share. The right operand is stored transposed, as N x K.
struct ByteOperands {
  ByteOperands(const KernelContext& context, PackedEpilogue blocks)
      : kernels(&context.kernels()),
        epilogue(std::make_shared<const PackedEpilogue>(std::move(blocks))),
        a_zero_point(context.type(0).quantization.zero_point()),
        b_zero_point(context.type(1).quantization.zero_point()),
        depth(context.extents(0).back()),
        columns(context.result().extents().back()),
        out_row_bytes(columns * bytes_of(context.result().dtype)) {}

  static constexpr int64_t block_rows = 32;

  const kernels::Kernels* kernels;
  std::shared_ptr<const PackedEpilogue> epilogue;
  int32_t a_zero_point;
  int32_t b_zero_point;
  int64_t depth;
  int64_t columns;
  int64_t out_row_bytes;
};

/// Without a dot product, bytes are widened to int16, since finding corrections on each run would be slow.
class WidenedMatrices : ByteOperands {
 public:
  explicit WidenedMatrices(const ByteOperands& operands)
      : ByteOperands(operands), panels_(DynamicPanels::of_int16(*kernels, depth, columns)) {}

  int64_t k_groups() const { return panels_.k_groups(); }
  int64_t scratch_bytes() const { return panels_.bytes() + 4 * k_groups() * std::max(columns, block_rows); }

  void multiply(const MatrixPair& pair, uint8_t* packed) const {
    uint8_t* staging = packed + panels_.bytes();
    widen_rows(pair.b, b_zero_point, columns, staging);
    panels_.pack(staging, true, packed);
    for (int64_t first = 0; first < pair.rows; first += block_rows) {
      const int64_t count = std::min(block_rows, pair.rows - first);
      widen_rows(pair.a + first * depth, a_zero_point, count, staging);
      kernels->int16_gemm({kernels::dense_rows(staging, count, 4 * k_groups()), k_groups(),
                           reinterpret_cast<const int16_t*>(packed), columns, epilogue->view(),
                           pair.out + first * out_row_bytes, out_row_bytes});
    }
  }

 private:
  /// Widens rows of `depth` bytes to int16, and pads each to whole K-groups.
  void widen_rows(const uint8_t* from, int32_t zero_point, int64_t rows, uint8_t* staging) const {
    auto* to = reinterpret_cast<int16_t*>(staging);
    if (depth % 2 == 0) return kernels->widen(from, 0, zero_point, to, rows * depth);
    for (int64_t row = 0; row < rows; ++row, to += depth + 1) {
      kernels->widen(from + row * depth, 0, zero_point, to, depth);
      to[depth] = 0;
    }
  }

  DynamicPanels panels_;
};

/// Multiplies the bytes with a dot product. With w = b - 128 and o = `gemm_input_offset`, modulo 2^32,
///   sum (a - za)(b - zb) = sum (a - o) w + (o - za) sum w + (128 - zb) sum (a - za).
/// The GEMM computes the first term. The second is an initial value per column, and the third one per row.
class DotProductMatrices : ByteOperands {
 public:
  explicit DotProductMatrices(const ByteOperands& operands)
      : ByteOperands(operands), panels_(DynamicPanels::of_bytes(*kernels, depth, columns)) {}

  int64_t k_groups() const { return panels_.k_groups(); }
  int64_t scratch_bytes() const {
    return panels_.bytes() + epilogue->bytes() + list_bytes() + 4 * k_groups() * columns;
  }

  void multiply(const MatrixPair& pair, uint8_t* packed) const {
    auto* blocks = reinterpret_cast<int32_t*>(packed + panels_.bytes());
    auto* list = reinterpret_cast<kernels::Panel*>(packed + panels_.bytes() + epilogue->bytes());
    uint8_t* staging = reinterpret_cast<uint8_t*>(list) + list_bytes();
    centre_rows(pair.b, staging);
    panels_.pack(staging, true, packed);
    for (int64_t i = 0; i < panels_.panel_count(); ++i) list[i] = panels_.panel(packed, i);
    const kernels::Epilogue started = start_columns(pair.b, blocks);

    std::array<int32_t, block_rows> row_starts{};
    const int32_t row_factor = centre - b_zero_point;
    for (int64_t first = 0; first < pair.rows; first += block_rows) {
      const int64_t count = std::min(block_rows, pair.rows - first);
      const uint8_t* a = pair.a + first * depth;
      if (row_factor != 0) scale_row_sums(a, count, a_zero_point, row_factor, row_starts.data());
      kernels->gemm({kernels::dense_rows(a, count, depth), list, columns, started,
                     pair.out + first * out_row_bytes, out_row_bytes,
                     row_factor != 0 ? row_starts.data() : nullptr});
    }
  }

 private:
  static constexpr uint8_t centre = 128;

  int64_t list_bytes() const { return panels_.panel_count() * int64_t{sizeof(kernels::Panel)}; }

  /// Writes w = b - 128, with each row padded to whole K-groups.
  void centre_rows(const uint8_t* b, uint8_t* staging) const {
    if (depth % 4 == 0) return kernels->flip_and_clamp(b, centre, {}, 0, staging, columns * depth);
    for (int64_t row = 0; row < columns; ++row, staging += 4 * k_groups()) {
      std::memset(staging + 4 * k_groups() - 4, 0, 4);
      kernels->flip_and_clamp(b + row * depth, centre, {}, 0, staging, depth);
    }
  }

  /// Computes factor * sum (x - zero_point) for each row. The epilogue's bound ensures that it fits in int32.
  void scale_row_sums(const uint8_t* x, int64_t rows, int32_t zero_point, int32_t factor,
                      int32_t* out) const {
    kernels->sum_rows(x, rows, depth, out);
    for (int64_t row = 0; row < rows; ++row)
      out[row] = static_cast<int32_t>((out[row] - depth * zero_point) * factor);
  }

  kernels::Epilogue start_columns(const uint8_t* b, int32_t* blocks) const {
    kernels::Epilogue started = epilogue->view();
    std::memcpy(blocks, started.blocks, epilogue->bytes());
    started.blocks = blocks;
    for (int64_t first = 0; first < columns; first += kernels->lanes) {
      scale_row_sums(b + first * depth, std::min<int64_t>(kernels->lanes, columns - first), centre,
                     kernels->gemm_input_offset - a_zero_point,
                     blocks + first * kernels::rows_of(started.kind));
    }
    return started;
  }

  DynamicPanels panels_;
};

template <class Matrices>
OpKernel batch_kernel(const char* name, const KernelContext& context, const Matrices& matrices) {
  const Extents result = context.result().extents();
  const Extents batch = result.slice(0, result.size() - 2);
  const int64_t rows = result[result.size() - 2];
  const WorkSplit split =
      context.split(batch.product() * rows,
                    static_cast<double>(result.product()) * static_cast<double>(matrices.k_groups() + 3) / 10,
                    context.rows_per_packing(rows));
  auto run = [=, depth = context.extents(0).back(), element_bytes = bytes_of(context.dtype(0)),
              out_row_bytes = result.back() * bytes_of(context.result().dtype),
              a_offsets = MatrixOffsets(context.extents(0), batch),
              b_offsets = MatrixOffsets(context.extents(1), batch)](const KernelCall& call, int64_t begin,
                                                                    int64_t end, uint8_t* scratch) {
    for_each_line(begin, end, rows, [&](int64_t item, int64_t first, int64_t last) {
      matrices.multiply({call.in(0) + (a_offsets[item] + first * depth) * element_bytes,
                         call.in(1) + b_offsets[item] * element_bytes, last - first,
                         call.out() + (item * rows + first) * out_row_bytes},
                        scratch);
    });
  };
  return parallel_kernel(name, split, std::move(run), matrices.scratch_bytes());
}

std::optional<PackedEpilogue> batch_epilogue(const KernelContext& context) {
  const auto& op = context.op<ops::MatMul>();
  if (!op.transposed_b || context.dtype(0) != DType::u8 || context.dtype(1) != DType::u8 ||
      context.type(1).quantization.size() > 1)
    return std::nullopt;
  std::vector<Accumulator> accs;
  for (int64_t column = 0; column < context.result().extents().back(); ++column) {
    accs.push_back(bounded_accumulator(context.extents(0).back() * 255 * 255,
                                       op.rescale ? op.rescale.at(column) : Multiplier()));
  }
  if (!op.rescale)
    return op.clamp.is_open() && context.result().dtype == DType::i32
               ? PackedEpilogue::for_accumulators(accs, context.kernels().lanes)
               : std::nullopt;
  if (context.result().dtype != DType::u8) return std::nullopt;
  return PackedEpilogue::for_bytes(accs, op.rescale.rounding, byte_range(context.result(), op.clamp),
                                   context.kernels().lanes);
}

std::optional<OpKernel> batch_matmul_kernel(const KernelContext& context) {
  if (context.node().operands.size() > 2 || context.extents(0).size() < 2 || context.extents(1).size() < 2)
    return std::nullopt;
  if (context.extents(0).back() > longest_table || context.result().extents().back() > longest_table)
    return std::nullopt;
  if (context.dtype(0) == DType::f32) return batch_kernel("float gemm", context, FloatMatrices(context));
  std::optional<PackedEpilogue> blocks = batch_epilogue(context);
  if (!blocks) return std::nullopt;
  const ByteOperands operands(context, std::move(*blocks));
  const bool has_whole_k_groups = operands.depth % 4 == 0 || context.has_slack(0);
  if (context.kernels().has_dot_product && has_whole_k_groups)
    return batch_kernel("gemm", context, DotProductMatrices(operands));
  return batch_kernel("16-bit gemm", context, WidenedMatrices(operands));
}

}  // namespace

void register_batch_matmul(KernelTable& table) { table.add<ops::MatMul>(batch_matmul_kernel); }

}  // namespace rq::cpu
