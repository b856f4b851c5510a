// Arithmetic on plain numbers is done in one of four C++ types, and stored back as the element it came from.
#pragma once

#include <cmath>
#include <concepts>

#include "ir/arithmetic.h"

namespace rq::ops {

/// Calls `visit` with a zero of the type that arithmetic on `element` is done in.
template <class Visit>
void with_number_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::f16:
    case DType::bf16:
    case DType::f32: visit(float{}); break;
    case DType::f64: visit(double{}); break;
    case DType::u64: visit(uint64_t{}); break;
    default: visit(int64_t{}); break;
  }
}

template <class T>
T load_number(const ConstView& view, int64_t index) {
  if (view.dtype() == dtype_of<T>) return view.as<T>()[index];
  if constexpr (std::floating_point<T>) {
    return static_cast<T>(view.number(index));
  } else {
    return static_cast<T>(view.dtype() == DType::i32 ? view.as<int32_t>()[index] : view.integer(index));
  }
}

/// An integer keeps its low bits.
template <class T>
void store_number(const View& view, int64_t index, T value) {
  if (view.dtype() == dtype_of<T>) {
    view.as<T>()[index] = value;
  } else if constexpr (std::floating_point<T>) {
    view.set_number(index, value);
  } else if (view.dtype() == DType::i32) {
    view.as<int32_t>()[index] = static_cast<int32_t>(value);
  } else {
    view.set_integer(index, static_cast<int64_t>(value));
  }
}

/// The type in which sums and products of T wrap instead of overflowing.
template <class T>
using Wrapping = std::conditional_t<std::floating_point<T>, T, uint64_t>;

template <class T>
T wrapping_add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <class T>
T wrapping_sub(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}

template <class T>
T wrapping_mul(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

/// NaN if either is; of two equal values, the first.
template <class T>
T smaller_of(T a, T b) {
  return b < a || std::isnan(b) ? b : a;
}

template <class T>
T larger_of(T a, T b) {
  return b > a || std::isnan(b) ? b : a;
}

/// A `Clamp` for the values of one element type.
template <class T>
class TypedClamp {
 public:
  TypedClamp(const Clamp& clamp, DType dtype) {
    if constexpr (std::floating_point<T>) {
      min_ = static_cast<T>(clamp.min);
      max_ = static_cast<T>(clamp.max);
    } else {
      const IntegerRange range = clamp.range(dtype);
      min_ = static_cast<T>(range.min);
      max_ = range.max == INT64_MAX ? std::numeric_limits<T>::max() : static_cast<T>(range.max);
    }
  }

  T operator()(T x) const { return std::min(std::max(x, min_), max_); }

 private:
  T min_{};
  T max_{};
};

inline void require_unquantized(const Type& type) {
  require(!type.quantization, "expected plain numbers, found {}", type);
}

inline void require_floats(const Type& type) {
  require(is_float(type.dtype), "expected floats, found {}", type);
}

}  // namespace rq::ops
