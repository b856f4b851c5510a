// A tile is a few rows by one panel. Its rows stay in the first-level cache while the panels stream by.
#include "kernels/loops/row_cursor.h"
#include "kernels/loops/stage.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

constexpr int word_row_bytes = 4 * panel_columns;

template <int Height>
struct GemmTile {
  const uint8_t* const (&rows)[Height];
  I32 sums[Height][tile_vectors];

  /// Adds `Count` words.
  template <int Count>
  REQUANT_INLINE void add_bytes(const int64_t (&at)[Count], const int8_t* weights) {
    I8 w[tile_vectors][Count];
    unroll<Count>([&](int i) REQUANT_LAMBDA {
      unroll<tile_vectors>(
          [&](int v) REQUANT_LAMBDA { w[v][i] = load<I8>(weights + i * word_row_bytes + v * vector_bytes); });
    });
    unroll<Height>([&](int r) REQUANT_LAMBDA {
      U8 a[Count];
      unroll<Count>([&](int i) REQUANT_LAMBDA { a[i] = as<U8>(splat<I32>(load<int32_t>(rows[r] + at[i]))); });
      unroll<tile_vectors>([&](int v) REQUANT_LAMBDA {
        sums[r][v] = add_dot4(sums[r][v], a, w[v]);
        pin(sums[r][v]);
      });
    });
  }

  REQUANT_INLINE void add_repair(int64_t offset, const int8_t* repair) {
    unroll<tile_vectors>([&](int v) REQUANT_LAMBDA {
      const U8 indices = load<U8>(repair + v * vector_bytes);
      const I8 w[] = {load<I8>(repair + word_row_bytes + v * vector_bytes)};
      unroll<Height>([&](int r) REQUANT_LAMBDA {
        const U8 a[] = {pick_bytes(rows[r] + offset, indices)};
        sums[r][v] = add_dot4(sums[r][v], a, w);
        pin(sums[r][v]);
      });
    });
  }

  REQUANT_INLINE void add_halves(int64_t offset, const int16_t* weights) {
    unroll<tile_vectors>([&](int v) REQUANT_LAMBDA {
      const I16 w = load<I16>(weights + 2 * v * lanes);
      unroll<Height>([&](int r) REQUANT_LAMBDA {
        sums[r][v] = add_dot2(sums[r][v], as<I16>(splat<I32>(load<int32_t>(rows[r] + offset))), w);
        pin(sums[r][v]);
      });
    });
  }

  REQUANT_INLINE void accumulate(const Gemm& gemm, int64_t index) {
    const Panel& panel = gemm.panels[index];
    const int32_t* offset = panel.offsets;
    const int8_t* weights = panel.weights;
    // The first offset of each round is fetched a round ahead, so that its loads do not wait for it.
    int64_t ahead = *offset;
    const auto add_until = [&](auto count, int32_t end) REQUANT_LAMBDA {
      for (const int32_t* stop = panel.offsets + end; offset != stop;
           offset += count, weights += count * word_row_bytes) {
        int64_t at[count.value];
        unroll<count.value>([&](int i) REQUANT_LAMBDA { at[i] = i == 0 ? ahead : offset[i]; });
        ahead = offset[count];
        add_bytes(at, weights);
      }
    };
    if constexpr (!has_dot_product) {
      add_until(Index<4>(), panel.fours_end);
      add_until(Index<2>(), panel.twos_end);
    }
    add_until(Index<1>(), panel.singles_end);
    for (const int32_t* stop = panel.offsets + panel.repairs_end; offset != stop;
         weights += 2 * word_row_bytes) {
      const int64_t at = ahead;
      ahead = *++offset;
      add_repair(at, weights);
    }
  }

  REQUANT_INLINE void accumulate(const WideGemm& gemm, int64_t index) {
    const int16_t* weights = gemm.weights + index * gemm.words * 2 * panel_columns;
#pragma GCC unroll 2
    for (int64_t word = 0; word < gemm.words; ++word)
      add_halves(4 * word, weights + word * 2 * panel_columns);
  }

  /// Writes the first `columns` results of each row of vector `v`.
  template <Stage Kind>
  REQUANT_INLINE void finish(int v, const int32_t* block, const Narrower& narrower, uint8_t* out,
                             int64_t step, int64_t columns) {
    const auto result = [&](int r)
                            REQUANT_LAMBDA { return apply_stage<Kind>(sums[r < Height ? r : 0][v], block); };
    if constexpr (result_bytes(Kind) == 4) {
      I32 results[Height];
      unroll<Height>([&](int r) REQUANT_LAMBDA { results[r] = result(r); });
      unroll<Height>([&](int r) REQUANT_LAMBDA { store_up_to(out + r * step, results[r], 4 * columns); });
    } else {
      const auto store_rows = [&](int64_t count) REQUANT_LAMBDA {
        unroll<(Height + 3) / 4>([&](auto group) REQUANT_LAMBDA {
          constexpr int first = 4 * group.value;
          const U8 bytes = narrower(result(first), result(first + 1), result(first + 2), result(first + 3));
          store_quarters<(Height - first < 4 ? Height - first : 4)>(out, step, bytes, count);
          if (first + 4 < Height) out += 4 * step;
        });
      };
      if (columns >= lanes) [[likely]]
        return store_rows(lanes);
      store_rows(columns);
    }
  }
};

/// Computes `tiles` tiles of rows, across all the columns.
template <Stage Kind, int Height, class Job>
[[gnu::noinline]] void gemm_tiles(const Job& shared_job, RowCursor& cursor, uint8_t* out, int64_t tiles) {
  constexpr int block_words = rows_of(Kind) * lanes;
  const Job job = shared_job;  // a local copy, which stores of bytes cannot alias
  const Narrower narrower(job.stage.range);
  for (int64_t t = 0; t < tiles; ++t) {
    const uint8_t* rows[Height];
    cursor.next(rows);
    uint8_t* const tile_out = out + t * Height * job.out_step;
    for (int64_t panel = 0; panel * panel_columns < job.columns; ++panel) {
      const int32_t* blocks = job.stage.blocks + panel * tile_vectors * block_words;
      GemmTile<Height> tile{rows, {}};
      unroll<Height>([&](int r) REQUANT_LAMBDA {
        unroll<tile_vectors>([&](int v) REQUANT_LAMBDA {
          tile.sums[r][v] = stage_values(blocks + v * block_words, stage_row::bias);
        });
      });
      tile.accumulate(job, panel);
      unroll<tile_vectors>([&](int v) REQUANT_LAMBDA {
        const int64_t column = panel * panel_columns + v * lanes;
        if (v > 0 && column >= job.columns) return;
        tile.template finish<Kind>(v, blocks + v * block_words, narrower,
                                   tile_out + column * result_bytes(Kind), job.out_step,
                                   job.columns - column);
      });
    }
  }
}

template <Stage Kind, class Job>
void gemm_rows(const Job& job) {
  RowCursor cursor(job.rows);
  int64_t done = 0;
  const auto take = [&](auto height) {
    const int64_t tiles = (job.rows.count - done) / height;
    if (tiles != 0) gemm_tiles<Kind, height.value>(job, cursor, job.out + done * job.out_step, tiles);
    done += tiles * height;
  };
  take(Index<tile_rows>());
  if constexpr (tile_rows > 4) take(Index<4>());
  take(Index<1>());
}

}  // namespace

void gemm(const Gemm& job) {
  if (job.stage.kind == Stage::sums) return gemm_rows<Stage::sums>(job);
  if (job.stage.kind == Stage::real) return gemm_rows<Stage::real>(job);
  with_byte_stage(job.stage.kind, [&](auto stage) { gemm_rows<stage.kind>(job); });
}

void wide_gemm(const WideGemm& job) {
  if (job.stage.kind == Stage::sums) return gemm_rows<Stage::sums>(job);
  with_byte_stage(job.stage.kind, [&](auto stage) { gemm_rows<stage.kind>(job); });
}

}  // namespace rq::kernels::REQUANT_ISA
