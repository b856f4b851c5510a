#include "base/integers.h"
#include "kernels/loops/plain_loops.h"
#include "kernels/loops/shuffles.h"
#include "numerics/float_math.h"
#include "numerics/float_sum.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

constexpr int panel_keys = float_tile_vectors * lanes;
constexpr int query_tile = 6;
constexpr int partial_sums = sum_lanes;
/// A cache is read once for each token, from memory, so its rows are asked for this many ahead.
constexpr int prefetched_rows = 32;

/// Calls `body(height, first)` for tiles that cover `count` rows.
template <class Body>
REQUANT_INLINE void for_each_query_tile(int64_t count, const Body& body) {
  int64_t done = 0;
  const auto take = [&](auto height) REQUANT_LAMBDA {
    for (; count - done >= height; done += height) body(height, done);
  };
  take(Fixed<query_tile>());
  take(Fixed<4>());
  take(Fixed<3>());
  take(Fixed<2>());
  take(Fixed<1>());
}

/// Transposes `count` keys, at most a vector's worth, into half a panel. Missing keys and elements are 0.
REQUANT_INLINE void pack_half_panel(const AttentionKeys& keys, const float* first, int64_t count,
                                    float* out) {
  for (int64_t d = 0; d < keys.depth; d += lanes) {
    F32 square[lanes];
    if (count >= lanes && d + lanes <= keys.depth) {
      const float* from = first + d;
      unroll<lanes>([&](int j) REQUANT_LAMBDA {
        square[j] = load<F32>(from);
        __builtin_prefetch(from + prefetched_rows * keys.stride);
        from = opaque(from + keys.stride);
      });
    } else {
      F32 padded[lanes] = {};
      for (int64_t j = 0; j < min<int64_t>(count, lanes); ++j)
        padded[j] = load_up_to<F32>(first + j * keys.stride + d, 4 * (keys.depth - d));
      unroll<lanes>([&](int j) REQUANT_LAMBDA { square[j] = padded[j]; });
    }
    transpose_vectors(square);
    unroll<lanes>([&](int i) REQUANT_LAMBDA { store(out + (d + i) * panel_keys, square[i] * keys.factor); });
  }
}

[[gnu::noinline]] void pack_key_panel(const AttentionKeys keys, int64_t first, int64_t end, float* out) {
  for (int64_t j = 0; j < panel_keys; j += lanes)
    pack_half_panel(keys, keys.data + min(first + j, end) * keys.stride, end - first - j, out + j);
}

template <int Height>
[[gnu::noinline]] void score_tile(const AttentionRow* rows, const float* panel, int64_t depth, float* out,
                                  int64_t out_stride) {
  const float* queries[Height];
  unroll<Height>([&](int r) REQUANT_LAMBDA { queries[r] = rows[r].query; });
  F32 accs[Height][float_tile_vectors] = {};
  for (int64_t d = 0; d < depth; ++d, panel += panel_keys) {
    unroll<Height>([&](int r) REQUANT_LAMBDA {
      unroll<float_tile_vectors>([&](int v) REQUANT_LAMBDA {
        accs[r][v] = multiply_add(splat<F32>(queries[r][d]), load<F32>(panel + v * lanes), accs[r][v]);
        pin(accs[r][v]);
      });
    });
  }
  unroll<Height>([&](int r) REQUANT_LAMBDA {
    unroll<float_tile_vectors>([&](int v)
                                   REQUANT_LAMBDA { store(out + r * out_stride + v * lanes, accs[r][v]); });
  });
}

/// The keys that any of some rows sees, and those among them that all see.
struct SeenKeys {
  SeenKeys(const AttentionRow* rows, int64_t count)
      : begin(rows[0].begin), end(rows[0].end), common_begin(begin), common_end(end) {
    for (int64_t r = 1; r < count; ++r) {
      begin = min(begin, rows[r].begin);
      end = max(end, rows[r].end);
      common_begin = max(common_begin, rows[r].begin);
      common_end = min(common_end, rows[r].end);
    }
    common_end = max(common_end, common_begin);
  }

  int64_t begin;
  int64_t end;
  int64_t common_begin;
  int64_t common_end;
};

void score_rows(const AttentionRows& job) {
  const SeenKeys seen(job.rows, job.count);
  const int64_t padded_depth = round_up(job.keys.depth, lanes);
  for (int64_t first = seen.begin / panel_keys * panel_keys; first < seen.end; first += panel_keys) {
    if (!job.is_packed) pack_key_panel(job.keys, first, seen.end, job.panels);
    const float* panel = job.panels + (job.is_packed ? first * padded_depth : 0);
    for_each_query_tile(job.count, [&](auto height, int64_t row) REQUANT_LAMBDA {
      score_tile<height.value>(job.rows + row, panel, job.keys.depth,
                               job.scores + row * job.score_stride + first, job.score_stride);
    });
  }
}

/// A row's keys, widened to whole rounds of the partial sums.
struct ScoreSpan {
  explicit ScoreSpan(const AttentionRow& row)
      : first(row.begin / partial_sums * partial_sums), last(round_up(row.end, partial_sums)) {}
  int64_t first;
  int64_t last;
};

/// Finishes a row's scores, hides those of its span that it does not see, and returns the largest.
REQUANT_INLINE float finish_scores(const AttentionRow row, ScoreSteps steps, float* scores) {
  const auto [first, last] = ScoreSpan(row);
  if (steps.soft_cap != 0) {
    for (int64_t j = row.begin; j < row.end; ++j)
      scores[j] =
          float_math::tanh(scores[j] / steps.divisor * steps.factor / steps.soft_cap) * steps.soft_cap;
    steps.divisor = steps.factor = 1;
  }
  const F32 hidden = splat<F32>(-float_math::infinity);
  const I32 numbers = lane_numbers();
  F32 largest = row.sink != nullptr ? splat<F32>(*row.sink) : hidden;
  for (int64_t j = first; j < last; j += lanes) {
    F32 x = load<F32>(scores + j);
    if (steps.divisor != 1) x /= steps.divisor;
    x *= steps.factor;
    if (row.mask != nullptr && j < row.end)
      x += steps.mask_varies ? load_up_to<F32>(row.mask + j, 4 * (row.end - j)) : splat<F32>(*row.mask);
    if (j < row.begin) x = numbers < static_cast<int32_t>(row.begin - j) ? hidden : x;
    if (j + lanes > row.end) x = numbers < static_cast<int32_t>(row.end - j) ? x : hidden;
    largest = max(largest, x);
    store(scores + j, x);
  }
  return fold_lanes(largest, [](F32 a, F32 b) REQUANT_LAMBDA { return max(a, b); })[0];
}

REQUANT_INLINE float sum_of_span(const float* terms, ScoreSpan span) {
  constexpr int vectors = partial_sums / lanes;
  F32 partial[vectors] = {};
  for (int64_t j = span.first; j < span.last; j += partial_sums)
    unroll<vectors>([&](int v) REQUANT_LAMBDA { partial[v] += load<F32>(terms + j + v * lanes); });
  for (int half = vectors / 2; half > 0; half /= 2) {
    for (int v = 0; v < half; ++v) partial[v] += partial[v + half];
  }
  return fold_lanes(partial[0], [](F32 a, F32 b) REQUANT_LAMBDA { return a + b; })[0];
}

/// Turns the scores of a tile into weights. Each step runs on all its rows, so that short ones overlap.
[[gnu::noinline]] void weigh_tile(const AttentionRows& job, int64_t first_row, int64_t height) {
  const AttentionRow* rows = job.rows + first_row;
  const auto scores_of = [&](int64_t r)
                             REQUANT_LAMBDA { return job.scores + (first_row + r) * job.score_stride; };
  float shifts[query_tile];
  for (int64_t r = 0; r < height; ++r) {
    const float largest = finish_scores(rows[r], job.steps, scores_of(r));
    shifts[r] = job.steps.zeroes_hidden && largest == -float_math::infinity ? 0 : largest;
  }
  for (int64_t r = 0; r < height; ++r) {
    const ScoreSpan span(rows[r]);
    float* const terms = scores_of(r) + span.first;
    const float shift = shifts[r];
    const int64_t count = (span.last - span.first) / partial_sums * partial_sums;
    map_interleaved(terms, terms, count,
                    [=](float x) REQUANT_LAMBDA { return float_math::exp_of_negative(x - shift); });
  }
  for (int64_t r = 0; r < height; ++r) {
    const ScoreSpan span(rows[r]);
    float* const terms = scores_of(r);
    float total = sum_of_span(terms, span);
    if (rows[r].sink != nullptr) total += float_math::exp(*rows[r].sink - shifts[r]);
    // The largest score adds 1, so the total is 0 only if all are hidden.
    const bool gives_zeros = total == 0 || (job.steps.zeroes_nan && __builtin_isnan(total) != 0);
    const float inverse = 1 / total;
    for (int64_t j = span.first; j < span.last; j += lanes)
      store(terms + j, gives_zeros ? F32{} : load<F32>(terms + j) * inverse);
  }
}

/// `Vectors` vectors of the result from `column` on. Only a single one may be short.
template <int Height, int Vectors>
[[gnu::noinline]] void mix_tile(const AttentionRows& job, int64_t first_row, const SeenKeys& seen,
                                int64_t column) {
  const AttentionRow* rows = job.rows + first_row;
  const float* weights[Height];
  unroll<Height>([&](int r) REQUANT_LAMBDA { weights[r] = job.scores + (first_row + r) * job.score_stride; });
  const int64_t bytes = Vectors == 1 ? 4 * (job.columns - column) : vector_bytes;
  const int64_t stride = job.value_stride;
  F32 accs[Height][Vectors] = {};
  const auto add_keys = [&](int64_t begin, int64_t end, bool all_see_them) REQUANT_LAMBDA {
    const float* value = job.values + begin * stride + column;
    for (int64_t j = begin; j < end; ++j, value += stride) {
      F32 x[Vectors];
      unroll<Vectors>([&](int v) REQUANT_LAMBDA {
        x[v] = load_up_to<F32>(value + v * lanes, bytes);
        if (Height < query_tile) __builtin_prefetch(value + prefetched_rows * stride + v * lanes);
      });
      unroll<Height>([&](int r) REQUANT_LAMBDA {
        if (!all_see_them && (j < rows[r].begin || j >= rows[r].end)) return;
        unroll<Vectors>([&](int v) REQUANT_LAMBDA {
          accs[r][v] = multiply_add(splat<F32>(weights[r][j]), x[v], accs[r][v]);
          pin(accs[r][v]);
        });
      });
    }
  };
  add_keys(seen.begin, seen.common_begin, false);
  add_keys(seen.common_begin, seen.common_end, true);
  add_keys(seen.common_end, seen.end, false);
  unroll<Height>([&](int r) REQUANT_LAMBDA {
    unroll<Vectors>([&](int v)
                        REQUANT_LAMBDA { store_up_to(rows[r].out + column + v * lanes, accs[r][v], bytes); });
  });
}

template <int Height>
void mix_rows(const AttentionRows& job, int64_t first_row) {
  const SeenKeys seen(job.rows + first_row, Height);
  int64_t column = 0;
  // 16 registers hold 12 accumulators, and 32 hold 24.
  if constexpr (unrolls_shapes && (Height <= 3 || lanes != 8)) {
    for (; column + 4 * lanes <= job.columns; column += 4 * lanes)
      mix_tile<Height, 4>(job, first_row, seen, column);
  }
  for (; column + 2 * lanes <= job.columns; column += 2 * lanes)
    mix_tile<Height, 2>(job, first_row, seen, column);
  for (; column < job.columns; column += lanes) mix_tile<Height, 1>(job, first_row, seen, column);
}

template <int Step>
REQUANT_INLINE void rotate_row(const float* __restrict in, float* __restrict out, int64_t pairs,
                               const float* cosines, const float* sines, int64_t second) {
  const int64_t partner = Step == 2 ? 1 : pairs;
  for (int64_t i = 0; i < pairs; ++i) {
    const float a = in[Step * i];
    const float b = in[Step * i + partner];
    out[Step * i] = cosines[i] * a - sines[i] * b;
    out[Step * i + partner] = sines[second + i] * a + cosines[second + i] * b;
  }
}

}  // namespace

void pack_keys(const AttentionKeys& keys, int64_t count, float* panels) {
  for (int64_t first = 0; first < count; first += panel_keys)
    pack_key_panel(keys, first, count, panels + first * round_up(keys.depth, lanes));
}

void attend(const AttentionRows& job) {
  score_rows(job);
  for_each_query_tile(job.count, [&](auto height, int64_t row) REQUANT_LAMBDA {
    weigh_tile(job, row, height);
    mix_rows<height.value>(job, row);
  });
}

void rotate_pairs(const RotatedRows& shared_job) {
  const RotatedRows job = shared_job;
  for (int64_t row = 0; row < job.rows; ++row) {
    const float* in = job.in + row * job.size;
    float* out = job.out + row * job.size;
    const float* cosines = job.cosines + row * job.table_stride;
    const float* sines = job.sines + row * job.table_stride;
    job.interleaved ? rotate_row<2>(in, out, job.pairs, cosines, sines, job.second)
                    : rotate_row<1>(in, out, job.pairs, cosines, sines, job.second);
    for (int64_t i = 2 * job.pairs; i < job.size; ++i) out[i] = in[i];
  }
}

}  // namespace rq::kernels::REQUANT_ISA
