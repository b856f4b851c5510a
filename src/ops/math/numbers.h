// Arithmetic on plain numbers is done in one of four C++ types, and stored back as the element it came from.
#pragma once

#include <cmath>
#include <concepts>

#include "ir/arithmetic.h"

namespace rq::ops {

/// Calls `visit` with a zero of the type that arithmetic on `dtype` is done in.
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

/// `load_number` and `store_number` for a long loop, which need not look at the view's type each time.
template <class T, class AnyView>
class Numbers {
 public:
  explicit Numbers(const AnyView& view)
      : view_(view),
        own_(view.dtype() == dtype_of<T> ? view.template as<T>().data() : nullptr),
        narrow_(std::integral<T> && view.dtype() == DType::i32 ? view.template as<int32_t>().data()
                                                               : nullptr) {}

  T operator[](int64_t index) const {
    if (own_ != nullptr) return own_[index];
    return std::integral<T> && narrow_ != nullptr ? static_cast<T>(narrow_[index])
                                                  : load_number<T>(view_, index);
  }
  void set(int64_t index, T value) const {
    if (own_ != nullptr) {
      own_[index] = value;
    } else if (std::integral<T> && narrow_ != nullptr) {
      narrow_[index] = static_cast<int32_t>(value);
    } else {
      store_number(view_, index, value);
    }
  }

 private:
  template <class Stored>
  using Pointer = std::conditional_t<std::same_as<AnyView, View>, Stored, const Stored>*;

  const AnyView& view_;
  Pointer<T> own_;
  Pointer<int32_t> narrow_;
};

/// The view must outlive the result.
template <class T, class AnyView>
Numbers<T, AnyView> numbers_of(const AnyView& view) {
  return Numbers<T, AnyView>(view);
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
