#include "kernels/loops/stage.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

/// One axis of each transform.
REQUANT_INLINE void spread_inputs(I16& a, I16& b, I16& c, I16& d) {
  const I16 sum = b + c;
  a -= c;
  d = b - d;
  c -= b;
  b = sum;
}

/// Unsigned, since only the finished sums are sure to fit.
REQUANT_INLINE void gather_products(U32 a, U32 b, U32 c, U32 d, U32& first, U32& second) {
  first = a + b + c;
  second = b - c - d;
}

}  // namespace

void winograd_input(const WinogradInput& shared_job) {
  const WinogradInput job = shared_job;
  for (int64_t tile = 0; tile < job.tiles; ++tile) {
    for (int64_t c = 0; c < job.channels; c += 2 * lanes) {
      I16 d[4][4];
      unroll<4>([&](int y) REQUANT_LAMBDA {
        unroll<4>([&](int x) REQUANT_LAMBDA {
          d[y][x] = load_bytes_as_i16(job.in + y * job.in_row_bytes + (2 * tile + x) * job.channels + c);
        });
        spread_inputs(d[y][0], d[y][1], d[y][2], d[y][3]);
      });
      unroll<4>([&](int x) REQUANT_LAMBDA {
        spread_inputs(d[0][x], d[1][x], d[2][x], d[3][x]);
        unroll<4>([&](int y) REQUANT_LAMBDA {
          store(job.out + (4 * y + x) * job.position_step + tile * job.tile_step + c, d[y][x]);
        });
      });
    }
  }
}

void winograd_output(const WinogradOutput& shared_job) {
  const WinogradOutput job = shared_job;
  const Narrower narrower(job.stage.range);
  with_byte_stage(job.stage.kind, [&](auto tag) REQUANT_LAMBDA {
    constexpr Stage kind = decltype(tag)::kind;
    for (int64_t x = 0; x < job.width; x += 2) {
      for (int64_t c = 0; c < job.channels; c += lanes) {
        U32 rows[4][2];
        unroll<4>([&](int y) REQUANT_LAMBDA {
          const auto product = [&](int i) REQUANT_LAMBDA {
            return load<U32>(job.in + (4 * y + i) * job.position_step + x / 2 * job.tile_step + c);
          };
          gather_products(product(0), product(1), product(2), product(3), rows[y][0], rows[y][1]);
        });
        U32 sums[4];
        unroll<2>([&](int i) REQUANT_LAMBDA {
          gather_products(rows[0][i], rows[1][i], rows[2][i], rows[3][i], sums[i], sums[2 + i]);
        });
        const int32_t* block = job.stage.blocks + c * rows_of(kind);
        const U8 bytes = narrower.of_quarters([&](int i) REQUANT_LAMBDA {
          return apply_stage<kind>(
              as<I32>(as<U32>(as<I32>(sums[i]) >> 2) + stage_values<U32>(block, stage_row::bias)), block);
        });
        unroll<4>([&](auto i) REQUANT_LAMBDA {
          if (i / 2 >= job.rows || x + i % 2 >= job.width) return;
          store_part<lanes, i.value>(
              job.out + i / 2 * job.out_row_bytes + (x + i % 2) * job.out_pixel_bytes + c, bytes,
              job.channels - c);
        });
      }
    }
  });
}

}  // namespace rq::kernels::REQUANT_ISA
