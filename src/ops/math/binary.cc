#include "ops/math/binary.h"

#include "numerics/float_pow.h"
#include "ops/math/numbers.h"
#include "ops/tensor/strided.h"

namespace rq::ops {
namespace {

bool gives_boolean(BinaryFunction function) { return function >= BinaryFunction::equal; }
bool needs_only_order(BinaryFunction function) {
  return function >= BinaryFunction::min && !is_logical(function);
}

/// A quotient truncated toward zero, and its remainder.
template <class T>
struct Division {
  Division(T a, T b) {
    if constexpr (std::floating_point<T>) {
      quotient = a / b;
      remainder = std::fmod(a, b);
    } else if (b == 0) {
      fail("{} is divided by zero", a);
    } else if (std::cmp_equal(b, -1)) {  // The smallest integer over -1 would trap.
      quotient = wrapping_sub<T>(0, a);
    } else {
      quotient = a / b;
      remainder = a % b;
    }
    // The signs come first, since they are the easier to predict.
    rounded_up = (a < T{}) != (b < T{}) && remainder != 0;
  }

  T quotient{};
  T remainder{};
  bool rounded_up = false;
};

template <std::integral T>
T power_of(T base, T exponent) {
  // With a negative exponent the result is a fraction, which truncates to 0, unless the base is 1 or -1.
  if (std::cmp_less(exponent, 0) && base != 1 && std::cmp_not_equal(base, -1)) return 0;
  T result = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1U) {
    if ((bits & 1U) != 0) result = wrapping_mul(result, base);
    base = wrapping_mul(base, base);
  }
  return result;
}

float power_of(float base, float exponent) { return float_math::pow(base, exponent); }
double power_of(double base, double exponent) { return std::pow(base, exponent); }

template <class T>
T quotient_of(T a, T b, bool floored) {
  if constexpr (std::floating_point<T>) {
    return floored ? std::floor(a / b) : a / b;
  } else {
    const Division<T> division(a, b);
    return floored && division.rounded_up ? division.quotient - 1 : division.quotient;
  }
}

template <class T>
T binary_result(BinaryFunction function, T a, T b) {
  using enum BinaryFunction;
  switch (function) {
    case add: return wrapping_add(a, b);
    case sub: return wrapping_sub(a, b);
    case mul: return wrapping_mul(a, b);
    case div: return quotient_of(a, b, false);
    case floor_div: return quotient_of(a, b, true);
    case mod: return Division<T>(a, b).remainder;
    case floor_mod: {
      const Division<T> division(a, b);
      return division.rounded_up ? division.remainder + b : division.remainder;
    }
    case pow: return power_of(a, b);
    case prelu: return a < T{} ? wrapping_mul(a, b) : a;
    case min: return smaller_of(a, b);
    case max: return larger_of(a, b);
    case equal: return static_cast<T>(a == b);
    case not_equal: return static_cast<T>(a != b);
    case less: return static_cast<T>(a < b);
    case less_equal: return static_cast<T>(a <= b);
    case greater: return static_cast<T>(a > b);
    case greater_equal: return static_cast<T>(a >= b);
    case logical_and: return static_cast<T>(a != 0 && b != 0);
    case logical_or: return static_cast<T>(a != 0 || b != 0);
    case logical_xor: break;
  }
  return static_cast<T>((a != 0) != (b != 0));
}

Extents strides_into(const ConstView& operand, const View& result) {
  return broadcast_strides(operand.extents(), result.extents());
}

}  // namespace

float Binary::operator()(float a, float b) const { return binary_result(function, a, b); }

void Binary::infer_encoding(Relation& relation) const {
  const Type& a = relation.operand(0);
  const Type& b = relation.operand(1);
  require(a.encoding() == b.encoding(), "expected operands with one encoding, found {} and {}", a, b);
  if (needs_only_order(function)) {
    require(a.quantization.size() <= 1 && a.quantization.scale() > 0, "expected one positive scale, found {}",
            a);
  } else {
    require_unquantized(a);
    require((a.dtype == DType::boolean) == is_logical(function), "{} is not defined for {}", function,
            a.dtype);
  }
  relation.copy_encoding(gives_boolean(function) ? Type{DType::boolean} : a);
}

void Binary::evaluate(const Call& call) const {
  const ConstView& a = call.operand(0);
  const ConstView& b = call.operand(1);
  const View& out = call.result();
  const std::array strides{strides_into(a, out), strides_into(b, out)};
  with_number_type(a.dtype(), [&]<class T>(T) {
    for_each_offset(out.extents(), strides,
                    [function = function, left = numbers_of<T>(a), right = numbers_of<T>(b),
                     results = numbers_of<T>(out)](int64_t index, const std::array<int64_t, 2>& at) {
                      results.set(index, binary_result(function, left[at[0]], right[at[1]]));
                    });
  });
}

void Where::infer_encoding(Relation& relation) const {
  const Type& a = relation.operand(1);
  const Type& b = relation.operand(2);
  require(relation.operand(0).dtype == DType::boolean, "expected a condition of bool, found {}",
          relation.operand(0));
  require(a.encoding() == b.encoding() && a.quantization.size() <= 1,
          "expected choices with one encoding and at most one scale, found {} and {}", a, b);
  relation.copy_encoding(a);
}

void Where::evaluate(const Call& call) const {
  const View& out = call.result();
  const std::span<const uint8_t> condition = call.operand(0).as<uint8_t>();
  const std::array strides{strides_into(call.operand(0), out), strides_into(call.operand(1), out),
                           strides_into(call.operand(2), out)};
  for_each_offset(out.extents(), strides, [&](int64_t index, const std::array<int64_t, 3>& at) {
    const size_t choice = condition[at[0]] != 0 ? 1 : 2;
    out.copy(index, call.operands[choice], at[choice]);
  });
}

ValueUse Binary::value_use() const {
  return needs_only_order(function) ? ValueUse::compares : ValueUse::computes;
}

}  // namespace rq::ops
