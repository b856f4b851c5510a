// Plain loops, which the compiler vectorizes.
#include <type_traits>

#include "kernels/loops/plain_loops.h"
#include "numerics/float_math.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

/// out[i] = the low bytes of value(i)
template <class T, class Value>
REQUANT_INLINE void store_each(void* out, int64_t count, const Value& value) {
  T* __restrict to = static_cast<T*>(out);
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<T>(value(i));
}

/// Stores `round(scaled(i))`, in one or two bytes. Rounding is monotonic, so the clamp can come before it.
template <class Scaled, class Round>
REQUANT_INLINE void store_rounded(const IntegerForm& form, void* out, int64_t count, const Scaled& scaled,
                                  const Round& round) {
  const auto low = static_cast<float>(form.min - form.zero_point);
  const auto high = static_cast<float>(form.max - form.zero_point);
  const auto zero_point = static_cast<int32_t>(form.zero_point);
  const auto value = [&](int64_t i)
                         REQUANT_LAMBDA { return round(min(max(scaled(i), low), high)) + zero_point; };
  form.bytes == 1 ? store_each<uint8_t>(out, count, value) : store_each<uint16_t>(out, count, value);
}

/// For |x| < 2^22. Adding the constant leaves no fraction bits.
constexpr auto nearest_even = [](float x) REQUANT_LAMBDA {
  return as<int32_t>(x + 0x1.8p23F) - as<int32_t>(0x1.8p23F);
};

/// Adding the largest float below 0.5 and truncating rounds ties away from zero, and never rounds up less.
constexpr auto nearest_away = [](float x) REQUANT_LAMBDA {
  return static_cast<int32_t>(x + float_math::with_sign_of(0x1.fffffep-2F, x));
};

/// For |x| < 2^51, which a double holds exactly. AVX2 has no instruction that converts from 64 bits.
REQUANT_INLINE float int64_to_float(int64_t x) {
  return static_cast<float>(as<double>(x + as<int64_t>(0x1.8p52)) - 0x1.8p52);
}

template <class T>
REQUANT_INLINE void compare_each(const T* a, const T* b, CompareOp comparison, uint8_t* out, int64_t count) {
  if (comparison == CompareOp::less)
    return store_each<uint8_t>(out, count, [=](int64_t i) REQUANT_LAMBDA { return a[i] < b[i]; });
  if (comparison == CompareOp::less_equal)
    return store_each<uint8_t>(out, count, [=](int64_t i) REQUANT_LAMBDA { return a[i] <= b[i]; });
  const int inverted = comparison == CompareOp::not_equal ? 1 : 0;
  store_each<uint8_t>(out, count, [=](int64_t i) REQUANT_LAMBDA { return (a[i] == b[i]) ^ inverted; });
}

template <class T>
REQUANT_INLINE void select_each(const uint8_t* conditions, const void* a, const void* b, void* out,
                                int64_t count) {
  store_each<T>(out, count, [=](int64_t i) REQUANT_LAMBDA {
    const T if_true = load<T>(static_cast<const T*>(a) + i);
    const T if_false = load<T>(static_cast<const T*>(b) + i);
    return conditions[i] != 0 ? if_true : if_false;
  });
}

}  // namespace

void load_integers(Integers in, int32_t zero_point, int32_t weight, int64_t* out, int64_t count) {
  with_storage(in, [=](const auto* from) REQUANT_LAMBDA {
    store_each<int64_t>(out, count, [=](int64_t i) REQUANT_LAMBDA {
      if constexpr (sizeof *from <= 2) return int64_t{from[i] - zero_point} * weight;
      return int64_t{from[i]} - zero_point;
    });
  });
}

void load_int16(Integers in, int32_t centre, int16_t* out, int64_t count) {
  with_storage(in, [=](const auto* from) REQUANT_LAMBDA {
    if constexpr (sizeof *from <= 2)
      store_each<int16_t>(out, count, [=](int64_t i) REQUANT_LAMBDA { return from[i] - centre; });
  });
}

void dequantize_integers(Integers in, float scale, int32_t zero_point, float* out, int64_t count) {
  with_storage(in, [=](const auto* from) REQUANT_LAMBDA {
    store_each<float>(out, count, [=](int64_t i) REQUANT_LAMBDA {
      return scale * static_cast<float>(from[i] - zero_point);
    });
  });
}

void store_integers(const int64_t* values, IntegerForm form, void* out, int64_t count) {
  const auto value = [=](int64_t i)
                         REQUANT_LAMBDA { return min(max(values[i] + form.zero_point, form.min), form.max); };
  if (form.bytes == 1) return store_each<uint8_t>(out, count, value);
  if (form.bytes == 2) return store_each<uint16_t>(out, count, value);
  if (form.bytes == 4) return store_each<uint32_t>(out, count, value);
  store_each<int64_t>(out, count, value);
}

void store_rescaled(const int64_t* values, const float* multipliers, IntegerForm form, void* out,
                    int64_t count) {
  store_rounded(
      form, out, count, [=](int64_t i) REQUANT_LAMBDA { return int64_to_float(values[i]) * multipliers[i]; },
      nearest_even);
}

// A float product is the exact one rounded once, and a double holds the sum, which is below 2^49.
void combine_int16(const uint16_t* a, const uint16_t* b, const Int16Pair& shared_pair, uint16_t* out,
                   int64_t count) {
  const Int16Pair pair = shared_pair;
  const auto left = [=](int64_t i) REQUANT_LAMBDA { return (a[i] ^ pair.a.flip) - pair.a.zero_point; };
  const auto right = [=](int64_t i) REQUANT_LAMBDA { return (b[i] ^ pair.b.flip) - pair.b.zero_point; };
  const auto finish = [&](const auto& exact) REQUANT_LAMBDA {
    store_rounded(
        pair.form, out, count, [&](int64_t i) REQUANT_LAMBDA { return exact(i) * pair.multiplier; },
        nearest_even);
  };
  if (pair.multiplies)
    return finish([&](int64_t i)
                      REQUANT_LAMBDA { return static_cast<float>(left(i)) * static_cast<float>(right(i)); });
  finish([&, a_weight = static_cast<double>(pair.a.weight),
          b_weight = static_cast<double>(pair.b.weight)](int64_t i)
             REQUANT_LAMBDA { return static_cast<float>(left(i) * a_weight + right(i) * b_weight); });
}

void quantize_integers(const float* in, float scale, ToInteger rounding, IntegerForm form, void* out,
                       int64_t count) {
  const auto scaled = [=](int64_t i) REQUANT_LAMBDA {
    const float x = in[i] / scale;
    return __builtin_isnan(x) ? 0.0F : x;
  };
  if (rounding == ToInteger::ties_even) return store_rounded(form, out, count, scaled, nearest_even);
  store_rounded(form, out, count, scaled, nearest_away);
}

void quantize_each(const float* in, ElementPairs pairs, ToInteger rounding, IntegerForm form, void* out,
                   int64_t count) {
  const auto low = static_cast<int32_t>(form.min);
  const auto high = static_cast<int32_t>(form.max);
  const auto run = [&](const auto& round) REQUANT_LAMBDA {
    const auto value = [&](int64_t i) REQUANT_LAMBDA {
      // No zero point of 16 bits brings a value of this size back into range.
      constexpr float far = 0x1p20F;
      const float x = in[i] / pairs.scales[i];
      const float bounded = __builtin_isnan(x) ? 0.0F : min(max(x, -far), far);
      return min(max(round(bounded) + pairs.zero_points[i], low), high);
    };
    form.bytes == 1 ? store_each<uint8_t>(out, count, value) : store_each<uint16_t>(out, count, value);
  };
  rounding == ToInteger::ties_even ? run(nearest_even) : run(nearest_away);
}

void dequantize_each(Integers in, ElementPairs pairs, float* out, int64_t count) {
  with_storage(in, [=](const auto* from) REQUANT_LAMBDA {
    store_each<float>(out, count, [=](int64_t i) REQUANT_LAMBDA {
      return pairs.scales[i] * static_cast<float>(from[i] - pairs.zero_points[i]);
    });
  });
}

void rescale_integers(int64_t* __restrict values, FixedRescale rescale, int64_t count) {
  const auto half_of_unit = [](int64_t shift)
                                REQUANT_LAMBDA { return static_cast<int64_t>(uint64_t{1} << shift >> 1); };
  for (int64_t i = 0; i < count; ++i) {
    const int64_t shift = rescale.first_shifts[i];
    values[i] = (values[i] * rescale.multipliers[i] + half_of_unit(shift)) >> shift;
  }
  if (rescale.second_shifts == nullptr) return;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t shift = rescale.second_shifts[i];
    values[i] = (values[i] + half_of_unit(shift) -
                 (static_cast<int>(values[i] < 0) & static_cast<int>(shift != 0))) >>
                shift;
  }
}

void scale_to_fractions(const int32_t* in, int32_t multiplier, int shift, int64_t bytes, void* out,
                        int64_t count) {
  // The two roundings merge into one shift. A product is below 2^62, so any `shift` from 32 up gives 0.
  const int total_shift = 31 + min(shift, 32);
  const uint64_t halves = (uint64_t{1} << 30) + (uint64_t{1} << (total_shift - 1));
  const auto scaled = [=](int64_t i) REQUANT_LAMBDA {
    const uint64_t product = uint64_t{static_cast<uint32_t>(in[i])} * static_cast<uint32_t>(multiplier);
    return static_cast<uint32_t>((product + halves) >> total_shift);
  };
  if (bytes == 1)
    return store_each<uint8_t>(out, count,
                               [=](int64_t i) REQUANT_LAMBDA { return min<uint32_t>(scaled(i), UINT8_MAX); });
  store_each<uint16_t>(
      out, count, [=](int64_t i) REQUANT_LAMBDA { return min<uint32_t>(scaled(i), UINT16_MAX) ^ 0x8000; });
}

void combine_integers(Integers a, const void* b, IntegerOperation operation, void* out, int64_t count) {
  with_storage(a, [=]<class T>(const T* left) REQUANT_LAMBDA {
    const auto* right = static_cast<const T*>(b);
    auto* to = static_cast<T*>(out);
    const auto combine = [=](const auto& function) REQUANT_LAMBDA {
      for (int64_t i = 0; i < count; ++i) to[i] = static_cast<T>(function(left[i], right[i]));
    };
    using enum IntegerOperation;
    using Wrapping = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    switch (operation) {
      case add: return combine([](Wrapping x, Wrapping y) REQUANT_LAMBDA { return x + y; });
      case sub: return combine([](Wrapping x, Wrapping y) REQUANT_LAMBDA { return x - y; });
      case mul: return combine([](Wrapping x, Wrapping y) REQUANT_LAMBDA { return x * y; });
      case min: return combine([](T x, T y) REQUANT_LAMBDA { return y < x ? y : x; });
      case max: return combine([](T x, T y) REQUANT_LAMBDA { return y > x ? y : x; });
      case bit_and: return combine([](T x, T y) REQUANT_LAMBDA { return x & y; });
      case bit_or: return combine([](T x, T y) REQUANT_LAMBDA { return x | y; });
      case bit_xor: return combine([](T x, T y) REQUANT_LAMBDA { return x ^ y; });
      case logical_and: return combine([](T x, T y) REQUANT_LAMBDA { return (x != 0) & (y != 0); });
      case logical_or: return combine([](T x, T y) REQUANT_LAMBDA { return (x | y) != 0; });
      case logical_xor: return combine([](T x, T y) REQUANT_LAMBDA { return (x != 0) ^ (y != 0); });
    }
  });
}

// A quotient that is not whole is at least 2^-31 of itself from one that is, which a double resolves.
void divide_int32(const int32_t* a, const int32_t* b, bool& is_done, int32_t* __restrict out, int64_t count) {
  int32_t awkward = 0;
  for (int64_t i = 0; i < count; ++i) {
    const bool is_awkward = b[i] == 0 || b[i] == -1;
    awkward |= is_awkward ? 1 : 0;
    out[i] = static_cast<int32_t>(static_cast<double>(a[i]) / (is_awkward ? 1 : b[i]));
  }
  is_done = awkward == 0;
}

void clamp_integers(Integers in, int64_t low, int64_t high, void* out, int64_t count) {
  with_storage(in, [=]<class T>(const T* from) REQUANT_LAMBDA {
    store_each<T>(out, count, [=](int64_t i) REQUANT_LAMBDA {
      return min(max(from[i], static_cast<T>(low)), static_cast<T>(high));
    });
  });
}

void combine_flags(const uint8_t* a, const uint8_t* b, IntegerOperation operation, uint8_t* __restrict out,
                   int64_t count) {
  const auto combine = [&](const auto& function) REQUANT_LAMBDA {
    for (int64_t i = 0; i < count; ++i) out[i] = function(min<uint8_t>(a[i], 1), min<uint8_t>(b[i], 1));
  };
  if (operation == IntegerOperation::logical_and)
    return combine([](uint8_t x, uint8_t y) REQUANT_LAMBDA { return x & y; });
  if (operation == IntegerOperation::logical_or)
    return combine([](uint8_t x, uint8_t y) REQUANT_LAMBDA { return x | y; });
  combine([](uint8_t x, uint8_t y) REQUANT_LAMBDA { return x ^ y; });
}

void truncate_floats(const float* in, bool& fits, int32_t* __restrict out, int64_t count) {
  int32_t outside = 0;
  for (int64_t i = 0; i < count; ++i) {
    const bool is_inside = __builtin_fabsf(in[i]) < 0x1p31F;
    outside |= is_inside ? 0 : 1;
    out[i] = static_cast<int32_t>(is_inside ? in[i] : 0);
  }
  fits = outside == 0;
}

void compare_integers(Integers a, const void* b, CompareOp comparison, uint8_t* out, int64_t count) {
  with_storage(a, [=]<class T>(const T* left) REQUANT_LAMBDA {
    compare_each(left, static_cast<const T*>(b), comparison, out, count);
  });
}

void compare_floats(const float* a, const float* b, CompareOp comparison, uint8_t* out, int64_t count) {
  compare_each(a, b, comparison, out, count);
}

void select(const uint8_t* conditions, const void* if_true, const void* if_false, int64_t element_bytes,
            void* out, int64_t count) {
  if (element_bytes == 1) return select_each<uint8_t>(conditions, if_true, if_false, out, count);
  if (element_bytes == 2) return select_each<uint16_t>(conditions, if_true, if_false, out, count);
  if (element_bytes == 4) return select_each<uint32_t>(conditions, if_true, if_false, out, count);
  select_each<uint64_t>(conditions, if_true, if_false, out, count);
}

void add_partial_sums(const PartialSums& shared_job) {
  const PartialSums job = shared_job;
  for (int64_t row = 0; row < job.rows; ++row) {
    const int32_t* sums = job.sums + row * job.sums_stride;
    int64_t* __restrict out = job.out + row * job.columns;
    if (job.base != nullptr) {
      for (int64_t c = 0; c < job.columns; ++c) out[c] = job.base[c] + (int64_t{sums[c]} << job.shift);
    } else {
      for (int64_t c = 0; c < job.columns; ++c) out[c] += int64_t{sums[c]} << job.shift;
    }
  }
}

}  // namespace rq::kernels::REQUANT_ISA
