#include "kernels/loops/isa.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

constexpr int coded_row_bytes = coded_panel_vectors * vector_bytes;

/// Calls `use(k, v, weights)` for each vector of columns at each step along the depth, in order.
template <int Bits, class Use>
REQUANT_INLINE void for_each_coded_weight(const CodedPanel panel, const Use& use) {
  const uint8_t* data = panel.data + coded_row_bytes;
  for (int64_t k = 0; k < panel.depth;) {
    F32 scales[coded_panel_vectors];
    I32 zero_points[coded_panel_vectors];
    unroll<coded_panel_vectors>([&](int v) REQUANT_LAMBDA {
      scales[v] = load<F32>(data + v * vector_bytes);
      zero_points[v] = as<I32>(load<U32>(data + coded_row_bytes) >> 8 * v & 0xff);
    });
    data += coded_row_bytes + vector_bytes;
    for (const int64_t end = min(k + panel.block, panel.depth); k < end;
         k += 8 / Bits, data += vector_bytes) {
      const U32 codes = load<U32>(data);
      unroll<8 / Bits>([&](int step) REQUANT_LAMBDA {
        unroll<coded_panel_vectors>([&](int v) REQUANT_LAMBDA {
          const I32 code = as<I32>(codes >> (8 * v + Bits * step) & ((1U << Bits) - 1));
          use(k + step, v, scales[v] * to_float(code - zero_points[v]));
        });
      });
    }
  }
}

template <class Use>
REQUANT_INLINE void for_each_coded_weight(const CodedPanel& panel, const Use& use) {
  panel.nibbles ? for_each_coded_weight<4>(panel, use) : for_each_coded_weight<8>(panel, use);
}

}  // namespace

void multiply_coded_panel(const CodedPanel& panel, const float* row, float* out, int64_t columns) {
  F32 sums[coded_panel_vectors] = {};
  for_each_coded_weight(panel, [&](int64_t k, int v, F32 weights) REQUANT_LAMBDA {
    sums[v] = multiply_add(splat<F32>(row[k]), weights, sums[v]);
    pin(sums[v]);
  });
  unroll<coded_panel_vectors>([&](int v) REQUANT_LAMBDA {
    const int64_t left = columns - v * lanes;
    if (left > 0) store_up_to(out + v * lanes, sums[v] + load<F32>(panel.data + v * vector_bytes), 4 * left);
  });
}

void decode_panel(const CodedPanel& panel, float* out) {
  constexpr int width = float_tile_vectors * lanes;
  const int64_t panel_step = (1 + panel.depth) * width;
  const auto put = [=](int64_t k, int v, F32 weights) REQUANT_LAMBDA {
    store(out + v / float_tile_vectors * panel_step + (1 + k) * width + v % float_tile_vectors * lanes,
          weights);
  };
  unroll<coded_panel_vectors>([&](int v)
                                  REQUANT_LAMBDA { put(-1, v, load<F32>(panel.data + v * vector_bytes)); });
  for_each_coded_weight(panel, put);
}

}  // namespace rq::kernels::REQUANT_ISA
