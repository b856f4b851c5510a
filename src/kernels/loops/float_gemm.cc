// Float GEMMs and convolutions. Like the reference kernels, they add the terms in order and the bias last.
#include "kernels/loops/row_cursor.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

constexpr int float_columns = float_tile_vectors * lanes;

/// `Height` rows by `Vectors` vectors of each panel, for the columns from `first` to `end`. A third vector is
/// the first of the next panel.
template <int Height, int Vectors>
[[gnu::noinline]] void float_tile(const FloatGemm& job, RowCursor& cursor, float* out, int64_t first,
                                  int64_t end) {
  const uint8_t* rows[Height];
  cursor.next(rows);
  const float* weights = job.weights + first * (1 + job.k_groups);
  const int64_t gap =
      int64_t{float_columns} * job.k_groups;  // from a row's end to that row of the next panel
  for (; first < end; first += Vectors * lanes) {
    F32 accs[Height][Vectors];
    const auto for_each_acc = [&](const auto& body) REQUANT_LAMBDA {
      unroll<Height>([&](int r) REQUANT_LAMBDA {
        unroll<Vectors>([&](int v) REQUANT_LAMBDA { body(accs[r][v], r, v * lanes); });
      });
    };
    for_each_acc([&](F32& acc, int, int) REQUANT_LAMBDA { acc = F32{}; });
    const float* biases = weights;
    weights += float_columns;
    const int32_t* const last = job.offsets + job.k_groups;
    for (const int32_t* offset = job.offsets; offset != last; ++offset, weights += float_columns) {
      for_each_acc([&](F32& acc, int r, int column) REQUANT_LAMBDA {
        acc = multiply_add(splat<F32>(load<float>(rows[r] + *offset)),
                           load<F32>(weights + column + column / float_columns * gap), acc);
        pin(acc);
      });
    }
    // The stores could alias the job, so what they need is read first.
    const int64_t stride = job.out_stride;
    const float low = job.min;
    const float high = job.max;
    const int64_t columns = end - first;
    for_each_acc([&](const F32& acc, int r, int column) REQUANT_LAMBDA {
      if (column == 0 || column < columns)
        store_up_to(out + r * stride + first + column,
                    clamp_floats(acc + load<F32>(biases + column + column / float_columns * gap), low, high),
                    4 * (columns - column));
    });
  }
}

/// Eight accumulators hide the multiplier's latency, so a tile of one vector is taller.
template <int Vectors>
void float_columns_of(const FloatGemm& job, int64_t first, int64_t end) {
  RowCursor cursor(job.rows);
  int64_t done = 0;
  const auto take = [&](auto height) {
    for (; job.rows.count - done >= height; done += height)
      float_tile<height.value, Vectors>(job, cursor, job.out + done * job.out_stride, first, end);
  };
  take(Fixed<Vectors == 1 ? 8 : 12 / Vectors>());
  if constexpr (unrolls_shapes && Vectors < 3) take(Fixed<4>());
  take(Fixed<2>());
  take(Fixed<1>());
}

}  // namespace

void float_gemm(const FloatGemm& job) {
  const int64_t rest = job.columns % float_columns;
  if (rest == 0 || rest > lanes) return float_columns_of<float_tile_vectors>(job, 0, job.columns);
  if (rest == job.columns) return float_columns_of<1>(job, 0, job.columns);
  // A last vector by itself would load as much as it multiplies, so it joins the panel before it.
  const int64_t last = job.columns - rest - float_columns;
  if (last > 0) float_columns_of<float_tile_vectors>(job, 0, last);
  float_columns_of<float_tile_vectors + 1>(job, last, job.columns);
}

}  // namespace rq::kernels::REQUANT_ISA
