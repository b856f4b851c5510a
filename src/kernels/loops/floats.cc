#include "kernels/loops/plain_loops.h"
#include "kernels/loops/shuffles.h"
#include "numerics/float_math.h"
#include "numerics/float_sum.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

template <class Combine>
REQUANT_INLINE void combine_floats(const BinaryRows pairs, const Combine& combine) {
  for (int64_t row = 0; row < pairs.rows; ++row) {
    const float* a = static_cast<const float*>(pairs.a.data) + row * pairs.a.row_stride;
    const float* b = static_cast<const float*>(pairs.b.data) + row * pairs.b.row_stride;
    float* out = static_cast<float*>(pairs.out) + row * pairs.columns;
    const auto run = [&](const auto& read_a, const auto& read_b) REQUANT_LAMBDA {
      int64_t i = 0;
      for (; i + lanes <= pairs.columns; i += lanes)
        store(out + i, combine(read_a(i, vector_bytes), read_b(i, vector_bytes)));
      const int64_t rest = 4 * (pairs.columns - i);
      if (rest != 0) store_up_to(out + i, combine(read_a(i, rest), read_b(i, rest)), rest);
    };
    const auto varying = [](const float* from) REQUANT_LAMBDA {
      return [from](int64_t i, int64_t bytes) REQUANT_LAMBDA { return load_up_to<F32>(from + i, bytes); };
    };
    const auto fixed = [](const float* from) REQUANT_LAMBDA {
      return [value = splat<F32>(*from)](int64_t, int64_t) REQUANT_LAMBDA { return value; };
    };
    if (!pairs.b.varies) {
      run(varying(a), fixed(b));
    } else if (!pairs.a.varies) {
      run(fixed(a), varying(b));
    } else {
      run(varying(a), varying(b));
    }
  }
}

REQUANT_INLINE I32 is_nan(F32 x) { return x != x; }  // NOLINT(misc-redundant-expression)

/// Calls `body` with the operation as a function of two vectors.
template <class Body>
REQUANT_INLINE void with_operation(FloatOperation operation, const Body& body) {
  switch (operation) {
    case FloatOperation::add: return body([](F32 a, F32 b) REQUANT_LAMBDA { return a + b; });
    case FloatOperation::sub: return body([](F32 a, F32 b) REQUANT_LAMBDA { return a - b; });
    case FloatOperation::mul: return body([](F32 a, F32 b) REQUANT_LAMBDA { return a * b; });
    case FloatOperation::div: return body([](F32 a, F32 b) REQUANT_LAMBDA { return a / b; });
    case FloatOperation::min:
      return body([](F32 a, F32 b) REQUANT_LAMBDA { return is_nan(b) ? b : min(a, b); });
    case FloatOperation::max:
      return body([](F32 a, F32 b) REQUANT_LAMBDA { return is_nan(b) ? b : max(a, b); });
    case FloatOperation::prelu: return body([](F32 a, F32 b) REQUANT_LAMBDA { return a < 0 ? a * b : a; });
  }
}

/// Takes `Vectors` vectors from element `at` on through all the steps, so that choosing a step's code is paid
/// once for them all. Each has `bytes` bytes.
template <int Vectors>
REQUANT_INLINE void float_steps_tile(const FloatSteps& job, float* out, int64_t at, int64_t bytes) {
  F32 values[Vectors];
  const auto update = [&](int operand, const auto& function) REQUANT_LAMBDA {
    const auto with = [&](const auto& read) REQUANT_LAMBDA {
      unroll<Vectors>([&](int v) REQUANT_LAMBDA {
        values[v] = function(values[v], read(v));
        pin(values[v]);
      });
    };
    const auto* start = static_cast<const float*>(job.operands[operand]);
    if ((job.scalars >> operand & 1U) != 0)
      return with([x = as<F32>(splat<I32>(load<int32_t>(start)))](int) REQUANT_LAMBDA { return x; });
    with([&, in = opaque(start + at)](int v)
             REQUANT_LAMBDA { return load_up_to<F32>(in + v * lanes, bytes); });
  };
  unroll<Vectors>([&](int v) REQUANT_LAMBDA { values[v] = F32{}; });
  if (job.converts_first) {
    update(job.first, [](F32, F32 bits) REQUANT_LAMBDA { return to_float(as<I32>(bits)); });
  } else {
    update(job.first, [](F32, F32 x) REQUANT_LAMBDA { return x; });
  }
  for (const FloatStep* step = job.steps; step != job.steps + job.step_count; ++step) {
    if (step->kind == FloatStep::Kind::clamp) {
      unroll<Vectors>([&](int v)
                          REQUANT_LAMBDA { values[v] = clamp_floats(values[v], step->low, step->high); });
      continue;
    }
    with_operation(step->operation, [&](const auto& function) REQUANT_LAMBDA {
      if (step->kind == FloatStep::Kind::operate) return update(step->operand, function);
      update(step->operand, [&](F32 value, F32 x) REQUANT_LAMBDA { return function(x, value); });
    });
  }
  unroll<Vectors>([&](int v) REQUANT_LAMBDA { store_up_to(out + at + v * lanes, values[v], bytes); });
}

/// The sum of `term(x)` over a row, in 16 partial sums. A partial sum is never -0, so a lane of +0 past the
/// end changes nothing.
template <class Term>
REQUANT_INLINE float sum_of_row(const float* row, int64_t count, const Term& term) {
  constexpr int partial_count = sum_lanes;
  F32 partial[partial_count / lanes] = {};
  int64_t i = 0;
  for (; i + partial_count <= count; i += partial_count) {
    unroll<partial_count / lanes>([&](int v)
                                      REQUANT_LAMBDA { partial[v] += term(load<F32>(row + i + v * lanes)); });
  }
  const I32 lane = lane_numbers();
  unroll<partial_count / lanes>([&](int v) REQUANT_LAMBDA {
    const auto rest = static_cast<int32_t>(count - i - v * lanes);
    if (rest > 0)
      partial[v] += as<F32>(as<I32>(term(load_up_to<F32>(row + i + v * lanes, 4 * rest))) & (lane < rest));
  });
  using Quarter [[gnu::vector_size(16)]] = float;
  Quarter quarters[4];
  __builtin_memcpy(quarters, partial, sizeof quarters);
  const Quarter four = (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
  return (four[0] + four[2]) + (four[1] + four[3]);
}

REQUANT_INLINE float sum_of_row(const float* row, int64_t count) {
  return sum_of_row(row, count, [](F32 x) REQUANT_LAMBDA { return x; });
}

/// Folds a row into `start` with `pick`, which ignores NaN and does not care about order.
template <class Pick>
REQUANT_INLINE float extreme_of_row(const float* row, int64_t count, float start, const Pick& pick) {
  F32 best[4];
  unroll<4>([&](int v) REQUANT_LAMBDA { best[v] = splat<F32>(start); });
  int64_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    unroll<4>([&](int v) REQUANT_LAMBDA { best[v] = pick(best[v], load<F32>(row + i + v * lanes)); });
  }
  F32 all = pick(pick(best[0], best[1]), pick(best[2], best[3]));
  for (; i + lanes <= count; i += lanes) all = pick(all, load<F32>(row + i));
  if (i > 0) return fold_lanes(pick(all, load<F32>(row + count - lanes)), pick)[0];
  for (; i < count; ++i) start = pick(start, row[i]);
  return start;
}

constexpr auto larger = [](auto a, auto b) REQUANT_LAMBDA { return max(a, b); };
constexpr auto smaller = [](auto a, auto b) REQUANT_LAMBDA { return min(a, b); };

/// Writes a row's probabilities, in units of the result's scale.
REQUANT_INLINE void weigh_bytes(const uint8_t* __restrict in, int64_t count, TableSoftmaxParams softmax,
                                float* __restrict out) {
  uint8_t largest = 0;
  for (int64_t i = 0; i < count; ++i) largest = max(largest, in[i]);
  const int32_t* table = softmax.table + largest;
  int64_t sum = 0;
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    const int32_t exponential = *(table - in[i]);
    store(out + i, exponential);
    sum += exponential;
  }
  const float factor = softmax.multiplier / static_cast<float>(sum);
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<float>(load<int32_t>(out + i)) * factor;
}

/// The same with shuffles for the LUT, for a row of 1 to 2^15 vectors. The upper and lower 16 bits of the
/// exponentials are summed separately, so that no lane overflows.
[[maybe_unused]] REQUANT_INLINE void weigh_vectors(const uint8_t* __restrict in, int64_t count,
                                                   TableSoftmaxParams softmax, float* __restrict out) {
  U8 most{};
  for (int64_t i = 0; i < count; i += vector_bytes) most = max(most, load_up_to<U8>(in + i, count - i));
  const int32_t largest = UINT16_MAX - smallest(~max(as<U16>(most) >> 8, as<U16>(most) & 0xff));
  I32 table[256 / lanes];
  unroll<256 / lanes>([&](int v) REQUANT_LAMBDA { table[v] = load<I32>(softmax.table + v * lanes); });
  I32 upper{};
  I32 lower{};
  const auto weigh = [&](int64_t i, I32 counted) REQUANT_LAMBDA {
    const I32 exponentials = look_up_words(largest - load_bytes_as_i32(in + i), table);
    store(out + i, to_float(exponentials));
    upper += (exponentials & counted) >> 16;
    lower += exponentials & counted & 0xffff;
  };
  for (int64_t i = 0; i + lanes <= count; i += lanes) weigh(i, splat<I32>(-1));
  if (const auto rest = static_cast<int32_t>(count % lanes))
    weigh(count - lanes, lane_numbers() >= lanes - rest);
  int64_t sum = 0;
  for (int lane = 0; lane < lanes; ++lane) sum += int64_t{upper[lane]} * 0x10000 + lower[lane];
  const float factor = softmax.multiplier / static_cast<float>(sum);
  for (int64_t i = 0; i < count; i += lanes)
    store_up_to(out + i, load_up_to<F32>(out + i, 4 * (count - i)) * factor, 4 * (count - i));
}

}  // namespace

void float_binary(const BinaryRows& pairs, FloatOperation operation) {
  with_operation(operation, [&](const auto& function) REQUANT_LAMBDA { combine_floats(pairs, function); });
}

void float_steps(const FloatSteps& shared_job, float* out, int64_t count) {
  const FloatSteps job = shared_job;
  constexpr int vectors = 8;
  int64_t at = 0;
  for (; at + int64_t{vectors} * lanes <= count; at += int64_t{vectors} * lanes)
    float_steps_tile<vectors>(job, out, at, vector_bytes);
  for (; at < count; at += lanes) float_steps_tile<1>(job, out, at, 4 * (count - at));
}

void float_sum_rows(const float* in, int64_t rows, int64_t columns, float divisor, float* out) {
  for (int64_t row = 0; row < rows; ++row) out[row] = sum_of_row(in + row * columns, columns) / divisor;
}

void float_range(const float* in, int64_t count, float* low_and_high) {
  constexpr int64_t cached = 2048;
  for (int64_t i = 0; i < count; i += cached) {
    low_and_high[0] = extreme_of_row(in + i, min(cached, count - i), low_and_high[0], smaller);
    low_and_high[1] = extreme_of_row(in + i, min(cached, count - i), low_and_high[1], larger);
  }
}

void float_arg_extreme(const float* in, int64_t rows, int64_t columns, bool smallest, int64_t* out) {
  for (int64_t row = 0; row < rows; ++row, in += columns) {
    const float best =
        smallest ? extreme_of_row(in, columns, in[0], smaller) : extreme_of_row(in, columns, in[0], larger);
    // If the first is NaN, so is `best`, and nothing equals it.
    out[row] = 0;
    for (int64_t i = 0; i < columns; i += lanes) {
      const uint64_t found = top_bits(as<U8>(load_up_to<F32>(in + i, 4 * (columns - i)) == best));
      if (found == 0) continue;
      out[row] = i + __builtin_ctzll(found) / 4;
      break;
    }
  }
}

void float_softmax(const float* in, int64_t rows, int64_t columns, float beta, float* out) {
  // Short rows are taken in blocks, so that their exponentials are computed in one long loop.
  const auto block = max<int64_t>(1024 / columns, 1);
  for (int64_t first = 0; first < rows; first += block, in += block * columns, out += block * columns) {
    const int64_t count = min(block, rows - first) * columns;
    for (int64_t at = 0; at < count; at += columns) {
      const float largest = extreme_of_row(in + at, columns, -float_math::infinity, larger);
      map_each(in + at, out + at, columns, [=](float x) REQUANT_LAMBDA { return (x - largest) * beta; });
    }
    if (beta >= 0) {
      map_interleaved(out, out, count, [](float x) REQUANT_LAMBDA { return float_math::exp_of_negative(x); });
    } else {
      float_unary(out, {FloatFunction::exp}, out, count);
    }
    for (int64_t at = 0; at < count; at += columns) {
      const float inverse = 1 / sum_of_row(out + at, columns);
      map_each(out + at, out + at, columns, [=](float x) REQUANT_LAMBDA { return x * inverse; });
    }
  }
}

void layer_norm(const float* __restrict in, int64_t rows, LayerNormParams norm, float* __restrict out) {
  const auto count = static_cast<float>(norm.columns);
  for (int64_t row = 0; row < rows; ++row, in += norm.columns, out += norm.columns) {
    const float mean = sum_of_row(in, norm.columns) / count;
    const float variance =
        sum_of_row(in, norm.columns, [=](F32 x) REQUANT_LAMBDA { return (x - mean) * (x - mean); }) / count;
    const float deviation = float_math::sqrt(variance + norm.epsilon);
    for (int64_t i = 0; i < norm.columns; ++i)
      out[i] = (in[i] - mean) / deviation * norm.scales[i] + norm.biases[i];
  }
}

void table_softmax(const uint8_t* __restrict in, int64_t rows, TableSoftmaxParams softmax,
                   float* __restrict scratch, uint8_t* out) {
  const int64_t columns = softmax.columns;
  for (int64_t at = 0; at < rows * columns; at += columns) {
    if constexpr (has_word_shuffle) {
      if (columns >= lanes && columns <= lanes << 15) {
        weigh_vectors(in + at, columns, softmax, scratch + at);
        continue;
      }
    }
    // Two classes are common, and with a constant count the compiler removes the loops.
    columns == 2 ? weigh_bytes(in + at, 2, softmax, scratch + at)
                 : weigh_bytes(in + at, columns, softmax, scratch + at);
  }
  quantize(scratch, {.range = softmax.range}, out, rows * columns);
}

}  // namespace rq::kernels::REQUANT_ISA
