// The transforms interpolate at 0, 1, -1 and infinity, and for the larger tile at 2 and -2 as well.
#include "kernels/loops/epilogue.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

/// The input transform along one axis, in place.
[[maybe_unused]] REQUANT_INLINE void spread_inputs(I16 (&d)[4]) {
  const I16 acc = d[1] + d[2];
  d[0] -= d[2];
  d[3] = d[1] - d[3];
  d[2] -= d[1];
  d[1] = acc;
}

/// The magnitudes in a row of this matrix total at most 10, so over two axes a byte grows to at most 25,500.
[[maybe_unused]] REQUANT_INLINE void spread_inputs(I16 (&d)[6]) {
  const I16 even = d[4] - d[2];
  const I16 odd = d[3] - d[1];
  const I16 steep_even = d[4] - 4 * d[2];
  const I16 steep_odd = d[3] - 4 * d[1];
  d[0] = 4 * (d[0] - d[2]) + even;
  d[5] = d[5] - d[3] - 4 * odd;
  d[1] = steep_even + steep_odd;
  d[2] = steep_even - steep_odd;
  d[3] = even + 2 * odd;
  d[4] = even - 2 * odd;
}

/// The output transform along one axis. It is unsigned because only the final values are sure not to wrap.
[[maybe_unused]] REQUANT_INLINE void gather_products(const U32 (&m)[4], U32 (&y)[2]) {
  y[0] = m[0] + m[1] + m[2];
  y[1] = m[1] - m[2] - m[3];
}

/// The weights at infinity are scaled by 6, not 24, to fit in 16 bits. The factor 4 on m[5] restores that.
[[maybe_unused]] REQUANT_INLINE void gather_products(const U32 (&m)[6], U32 (&y)[4]) {
  const U32 near_sum = m[1] + m[2];
  const U32 near_difference = m[1] - m[2];
  const U32 far_sum = m[3] + m[4];
  const U32 far_difference = 2 * (m[3] - m[4]);
  y[0] = m[0] + near_sum + far_sum;
  y[1] = near_difference + far_difference;
  y[2] = near_sum + 4 * far_sum;
  y[3] = near_difference + 4 * (far_difference + m[5]);
}

template <int Tile>
void transform_inputs(const WinogradInput job) {
  constexpr int side = Tile + 2;
  for (int64_t tile = 0; tile < job.tiles; ++tile) {
    for (int64_t c = 0; c < job.channels; c += 2 * lanes) {
      I16 rows[side][side];
      for (int y = 0; y < side; ++y) {
        const uint8_t* in = job.in + y * job.in_row_bytes + Tile * tile * job.channels + c;
        unroll<side>([&](int x) REQUANT_LAMBDA { rows[y][x] = load_bytes_as_i16(in + x * job.channels); });
        spread_inputs(rows[y]);
      }
      for (int x = 0; x < side; ++x) {
        I16 column[side];
        unroll<side>([&](int y) REQUANT_LAMBDA { column[y] = rows[y][x]; });
        spread_inputs(column);
        int16_t* out = job.out + x * job.position_stride + tile * job.tile_stride + c;
        unroll<side>([&](int y) REQUANT_LAMBDA { store(out + y * side * job.position_stride, column[y]); });
      }
    }
  }
}

/// Computes the accumulators of one tile, which are still scaled by 4 or 576.
template <int Tile>
REQUANT_INLINE void gather_tile(const int32_t* in, int64_t position_stride, U32 (&accs)[Tile][Tile]) {
  constexpr int side = Tile + 2;
  U32 columns[side][Tile];
  for (int x = 0; x < side; ++x) {
    U32 products[side];
    unroll<side>([&](int y)
                     REQUANT_LAMBDA { products[y] = load<U32>(in + (side * y + x) * position_stride); });
    gather_products(products, columns[x]);
  }
  for (int y = 0; y < Tile; ++y) {
    U32 row[side];
    unroll<side>([&](int x) REQUANT_LAMBDA { row[x] = columns[x][y]; });
    gather_products(row, accs[y]);
  }
}

/// Stores `result(row, column)` for at most `width` columns and `channels` channels of a tile.
template <int Tile, class Result>
REQUANT_INLINE void store_winograd_sums(const WinogradOutput& job, const Result& result, uint8_t* out,
                                        int64_t width, int64_t channels) {
  for (int y = 0; y < job.rows; ++y, out += job.out_row_bytes) {
    unroll<Tile>([&](int x) REQUANT_LAMBDA {
      if (x < width) store_up_to(out + x * job.out_pixel_bytes, result(y, x), 4 * channels);
    });
  }
}

/// The same as bytes, of which four pixels make one vector.
template <int Tile, class Result>
REQUANT_INLINE void store_winograd_bytes(const WinogradOutput& job, const Narrower& narrower,
                                         const Result& result, uint8_t* out, int64_t width,
                                         int64_t channels) {
  for (int y = 0; y < job.rows; y += 4 / Tile, out += 4 / Tile * job.out_row_bytes) {
    const U8 bytes =
        narrower.of_quarters([&](int i) REQUANT_LAMBDA { return result(y + i / Tile, i % Tile); });
    unroll<4>([&](auto i) REQUANT_LAMBDA {
      if (y + i / Tile >= job.rows || i % Tile >= width) return;
      store_part<lanes, i.value>(out + i / Tile * job.out_row_bytes + i % Tile * job.out_pixel_bytes, bytes,
                                 channels);
    });
  }
}

template <int Tile, EpilogueKind Kind>
void transform_outputs(const WinogradOutput job) {
  constexpr uint32_t inverse_of_odd_factor = Tile == 2 ? 1 : 0x38e38e39;
  const Narrower narrower(job.epilogue.range);
  for (int64_t x = 0; x < job.width; x += Tile) {
    for (int64_t c = 0; c < job.channels; c += lanes) {
      U32 accs[Tile][Tile];
      gather_tile(job.in + x / Tile * job.tile_stride + c, job.position_stride, accs);
      const int32_t* block = job.epilogue.blocks + c * rows_of(Kind);
      const auto result = [&](int row, int column) REQUANT_LAMBDA {
        const I32 acc = as<I32>(accs[row][column] * inverse_of_odd_factor) >> winograd_lost_bits(Tile);
        return apply_epilogue<Kind>(as<I32>(as<U32>(acc) + block_row<U32>(block, epilogue_row::bias)), block);
      };
      uint8_t* const out = job.out + x * job.out_pixel_bytes + c * result_bytes(Kind);
      if constexpr (Kind == EpilogueKind::accumulators) {
        store_winograd_sums<Tile>(job, result, out, job.width - x, job.channels - c);
      } else {
        store_winograd_bytes<Tile>(job, narrower, result, out, job.width - x, job.channels - c);
      }
    }
  }
}

template <class Body>
void with_tile([[maybe_unused]] int tile, [[maybe_unused]] const Body& body) {
  if constexpr (has_winograd(2, int16_cost)) {
    if (tile == 2) return body(Fixed<2>());
  }
  if constexpr (has_winograd(4, int16_cost)) body(Fixed<4>());
}

}  // namespace

void winograd_input(const WinogradInput& job) {
  with_tile(job.tile, [&](auto tile) { transform_inputs<tile.value>(job); });
}

void winograd_output(const WinogradOutput& job) {
  with_tile(job.tile, [&](auto tile) {
    if (job.epilogue.kind == EpilogueKind::accumulators)
      return transform_outputs<decltype(tile)::value, EpilogueKind::accumulators>(job);
    with_byte_epilogue(job.epilogue.kind,
                       [&](auto epilogue) { transform_outputs<decltype(tile)::value, epilogue.kind>(job); });
  });
}

}  // namespace rq::kernels::REQUANT_ISA
