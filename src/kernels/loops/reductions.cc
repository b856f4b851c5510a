// Plain loops, which the compiler vectorizes across the channels, or along a row if there is only one.
#include "kernels/loops/plain_loops.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

/// out[c] = finish(fold(... fold(start, the first cell) ..., the last cell))
template <class T, class Total, class Fold, class Finish>
REQUANT_INLINE void fold_cells(const Cells& given, Total start, Total* __restrict out, const Fold& fold,
                               const Finish& finish) {
  const Cells cells = with_windows_joined(given);
  const int64_t results = cells.windows * cells.channels;
  const auto* in = static_cast<const T*>(cells.in);
  if (is_one_run(cells)) {
    for (int64_t w = 0; w < cells.windows; ++w) {
      Total total = start;
      for (int64_t i = 0; i < cells.columns; ++i) total = fold(total, in[w * cells.window_stride + i]);
      out[w] = finish(total);
    }
    return;
  }
  for (int64_t i = 0; i < results; ++i) out[i] = start;
  for (int64_t y = 0; y < cells.rows; ++y) {
    for (int64_t x = 0; x < cells.columns; ++x) {
      for (int64_t w = 0; w < cells.windows; ++w) {
        const T* pixel = in + w * cells.window_stride + y * cells.row_stride + x * cells.column_stride;
        Total* totals = out + w * cells.channels;
        for (int64_t c = 0; c < cells.channels; ++c) totals[c] = fold(totals[c], pixel[c]);
      }
    }
  }
  for (int64_t i = 0; i < results; ++i) out[i] = finish(out[i]);
}

template <class T>
void fold_extreme(const Cells& cells, IntegerExtreme extreme, T* out) {
  const auto flip = static_cast<T>(extreme.flip);
  const auto high = static_cast<T>(extreme.high);
  fold_cells<T>(
      cells, static_cast<T>(extreme.low), out,
      [=](T best, T x) REQUANT_LAMBDA { return max(best, static_cast<T>(x ^ flip)); },
      [=](T best) REQUANT_LAMBDA { return static_cast<T>(min(best, high) ^ flip); });
}

REQUANT_INLINE float with_sign_flipped(float x, int32_t flip) { return as<float>(as<int32_t>(x) ^ flip); }

/// Finds the maximum by comparing integers that sort as the floats do, which vectorizes. Returns false if
/// there is a NaN.
REQUANT_INLINE bool find_largest(const float* in, int64_t count, int32_t flip, float& largest) {
  const auto sortable = [](int32_t bits) REQUANT_LAMBDA { return bits ^ ((bits >> 31) & INT32_MAX); };
  int32_t best = INT32_MIN;
  int32_t magnitude = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = load<int32_t>(in + i);
    best = max(best, sortable(bits ^ flip));
    magnitude = max(magnitude, bits & INT32_MAX);
  }
  largest = as<float>(sortable(best) ^ flip);
  if (count == 0 || magnitude > as<int32_t>(__builtin_inff())) return false;
  if (largest != 0) return true;
  // The two zeros are equal, and the first counts.
  while (*in != 0) ++in;
  largest = *in;
  return true;
}

}  // namespace

void integer_extremes(const Cells& cells, IntegerExtreme extreme, void* out) {
  if (extreme.bytes == 1) return fold_extreme(cells, extreme, static_cast<uint8_t*>(out));
  fold_extreme(cells, extreme, static_cast<uint16_t*>(out));
}

void float_extremes(const Cells& cells, bool smallest, float* out) {
  const int32_t flip = smallest ? INT32_MIN : 0;
  bool is_done = is_one_run(cells);
  for (int64_t w = 0; is_done && w < cells.windows; ++w)
    is_done = find_largest(static_cast<const float*>(cells.in) + w * cells.window_stride, cells.columns, flip,
                           out[w]);
  if (is_done) return;
  fold_cells<float>(
      cells, -__builtin_inff(), out,
      [=](float best, float stored) REQUANT_LAMBDA {
        const float x = with_sign_flipped(stored, flip);
        return __builtin_isnan(x) ? x : max(best, x);
      },
      [=](float best) REQUANT_LAMBDA { return with_sign_flipped(best, flip); });
}

void float_means(const Cells& cells, float divisor, float* out) {
  fold_cells<float>(
      cells, 0.0F, out, [](float sum, float x) REQUANT_LAMBDA { return sum + x; },
      [=](float sum) REQUANT_LAMBDA { return sum / divisor; });
}

void float_products(const Cells& cells, float* out) {
  fold_cells<float>(
      cells, 1.0F, out, [](float product, float x) REQUANT_LAMBDA { return product * x; },
      [](float product) REQUANT_LAMBDA { return product; });
}

void fold_integers(const Cells& cells, IntegerType storage, IntegerOperation operation, int64_t* totals) {
  with_storage({cells.in, storage}, [&]<class T>(const T*) REQUANT_LAMBDA {
    const auto fold = [&](int64_t start, const auto& function) REQUANT_LAMBDA {
      fold_cells<T>(cells, start, totals, function, [](int64_t total) REQUANT_LAMBDA { return total; });
    };
    if constexpr (sizeof(T) >= 4) {
      if (operation == IntegerOperation::min)
        return fold(INT64_MAX, [](int64_t a, int64_t b) REQUANT_LAMBDA { return min(a, b); });
      if (operation == IntegerOperation::max)
        return fold(INT64_MIN, [](int64_t a, int64_t b) REQUANT_LAMBDA { return max(a, b); });
      fold(0, [](uint64_t a, uint64_t b) REQUANT_LAMBDA { return static_cast<int64_t>(a + b); });
    }
  });
}

void sum_int16(const Cells& cells, uint16_t flip, int64_t* sums) {
  fold_cells<uint16_t>(
      cells, int64_t{0}, sums,
      [=](int64_t sum, uint16_t x) REQUANT_LAMBDA { return sum + static_cast<uint16_t>(x ^ flip); },
      [](int64_t sum) REQUANT_LAMBDA { return sum; });
}

}  // namespace rq::kernels::REQUANT_ISA
