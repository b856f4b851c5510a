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
  REQUANT_INLINE void add_bytes(const int32_t* offsets, const int8_t* weights) {
    I8 w[tile_vectors][Count];
    int64_t at[Count];
    unroll<Count>([&](int i) REQUANT_LAMBDA {
      at[i] = offsets[i];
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

  REQUANT_INLINE void add_halves(int64_t offset, const int8_t* weights) {
    unroll<tile_vectors>([&](int v) REQUANT_LAMBDA {
      const I16 w = load<I16>(weights + v * vector_bytes);
      unroll<Height>([&](int r) REQUANT_LAMBDA {
        sums[r][v] = add_dot2(sums[r][v], as<I16>(splat<I32>(load<int32_t>(rows[r] + offset))), w);
        pin(sums[r][v]);
      });
    });
  }

  REQUANT_INLINE void accumulate(const Gemm& gemm, const Panel& panel) {
    const int32_t* offset = gemm.offsets;
    const int32_t* const end = offset + gemm.words;
    const int8_t* weights = panel.weights;
    if (gemm.word == Word::halves) {
      for (; offset != end; ++offset, weights += word_row_bytes) add_halves(*offset, weights);
      return;
    }
    const auto add_until = [&](auto count, const int32_t* stop) REQUANT_LAMBDA {
      for (; offset != stop; offset += count, weights += count * word_row_bytes)
        add_bytes<count.value>(offset, weights);
    };
    if constexpr (!has_dot_product) {
      add_until(Index<4>(), gemm.offsets + panel.fours_end);
      add_until(Index<2>(), gemm.offsets + panel.twos_end);
    }
    add_until(Index<1>(), end);
    for (int64_t i = 0; i != panel.repairs; ++i, weights += 2 * word_row_bytes) {
      add_repair(gemm.offsets[panel.repair_words[i]], weights);
    }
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
      constexpr int groups = (Height + 3) / 4;
      U8 bytes[groups];
      unroll<groups>([&](int g) REQUANT_LAMBDA {
        bytes[g] = narrower.of_quarters([&](int i) REQUANT_LAMBDA { return result(4 * g + i); });
      });
      const auto store_rows = [&](int64_t count) REQUANT_LAMBDA {
        unroll<Height>([&](auto r) REQUANT_LAMBDA {
          store_part<lanes, r.value % 4>(out, bytes[r / 4], count);
          if (r + 1 < Height) out += step;
        });
      };
      if (columns >= lanes) [[likely]]
        return store_rows(lanes);
      store_rows(columns);
    }
  }
};

/// Computes `tiles` tiles of rows, across all the columns.
template <Stage Kind, int Height>
[[gnu::noinline]] void gemm_tiles(const Gemm& gemm, RowCursor& cursor, uint8_t* out, int64_t tiles) {
  constexpr int block_words = rows_of(Kind) * lanes;
  const Narrower narrower(gemm.stage.range);
  for (int64_t t = 0; t < tiles; ++t) {
    const uint8_t* rows[Height];
    cursor.next(rows);
    const Panel* panel = gemm.panels;
    const int32_t* blocks = gemm.stage.blocks;
    uint8_t* const tile_out = out + t * Height * gemm.out_step;
    for (int64_t first = 0; first < gemm.columns;
         first += panel_columns, ++panel, blocks += tile_vectors * block_words) {
      GemmTile<Height> tile{rows, {}};
      unroll<Height>([&](int r) REQUANT_LAMBDA {
        unroll<tile_vectors>([&](int v) REQUANT_LAMBDA {
          tile.sums[r][v] = stage_values(blocks + v * block_words, stage_row::bias);
        });
      });
      tile.accumulate(gemm, *panel);
      unroll<tile_vectors>([&](int v) REQUANT_LAMBDA {
        const int64_t column = first + v * lanes;
        if (v > 0 && column >= gemm.columns) return;
        tile.template finish<Kind>(v, blocks + v * block_words, narrower,
                                   tile_out + column * result_bytes(Kind), gemm.out_step,
                                   gemm.columns - column);
      });
    }
  }
}

template <Stage Kind>
void gemm_rows(const Gemm& gemm) {
  RowCursor cursor(gemm.rows);
  int64_t done = 0;
  const auto take = [&](auto height) {
    const int64_t tiles = (gemm.rows.count - done) / height;
    if (tiles != 0) gemm_tiles<Kind, height.value>(gemm, cursor, gemm.out + done * gemm.out_step, tiles);
    done += tiles * height;
  };
  take(Index<tile_rows>());
  if constexpr (tile_rows > 4) take(Index<4>());
  take(Index<1>());
}

}  // namespace

void gemm(const Gemm& gemm) {
  if (gemm.stage.kind == Stage::sums) return gemm_rows<Stage::sums>(gemm);
  if (gemm.stage.kind == Stage::real) return gemm_rows<Stage::real>(gemm);
  with_byte_stage(gemm.stage.kind, [&](auto stage) { gemm_rows<stage.kind>(gemm); });
}

}  // namespace rq::kernels::REQUANT_ISA
