#include "ops/math/unary.h"

#include <numbers>

#include "numerics/float_math.h"
#include "ops/math/numbers.h"

namespace rq::ops {
namespace {

bool takes_integers(UnaryFunction function) {
  using enum UnaryFunction;
  return function == abs || function == neg || function == sign;
}

template <std::integral T>
T unary_result(const Unary& op, T x) {
  const bool negative = std::cmp_less(x, 0);
  switch (op.function) {
    case UnaryFunction::abs: return negative ? wrapping_sub<T>(0, x) : x;
    case UnaryFunction::neg: return wrapping_sub<T>(0, x);
    case UnaryFunction::sign: return negative ? static_cast<T>(-1) : static_cast<T>(x != 0);
    default: return static_cast<T>(x == 0);
  }
}

float unary_result(const Unary& op, float x) { return op(x); }

double unary_result(const Unary& op, double x) {
  using enum UnaryFunction;
  switch (op.function) {
    case abs: return std::abs(x);
    case neg: return -x;
    case floor: return std::floor(x);
    case ceil: return std::ceil(x);
    case round: return std::nearbyint(x);
    case sqrt: return std::sqrt(x);
    case rsqrt: return 1 / std::sqrt(x);
    case reciprocal: return 1 / x;
    case exp: return std::exp(x);
    case log: return std::log(x);
    case sin: return std::sin(x);
    case cos: return std::cos(x);
    case erf: return std::erf(x);
    case tanh: return std::tanh(x);
    case sigmoid: return 1 / (1 + std::exp(-x));
    case hard_sigmoid: return Clamp{0, 1}(op.alpha * x + op.beta);
    case hard_swish: return x * Clamp{0, 1}(x / 6 + 0.5);
    case leaky_relu: return x < 0 ? op.alpha * x : x;
    case gelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case sign: return std::abs(x) > 0 ? std::copysign(1.0, x) : x;
    case softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case elu: return x < 0 ? op.alpha * std::expm1(x) : x;
    case logical_not: break;
  }
  return x == 0 ? 1 : 0;
}

}  // namespace

float Unary::operator()(float x) const {
  using enum UnaryFunction;
  switch (function) {
    case abs: return float_math::abs(x);
    case neg: return float_math::neg(x);
    case floor: return float_math::floor(x);
    case ceil: return float_math::ceil(x);
    case round: return float_math::round(x);
    case sqrt: return float_math::sqrt(x);
    case rsqrt: return float_math::rsqrt(x);
    case reciprocal: return float_math::reciprocal(x);
    case exp: return float_math::exp(x);
    case log: return float_math::log(x);
    case sin: return float_math::sin(x);
    case cos: return float_math::cos(x);
    case erf: return float_math::erf(x);
    case tanh: return float_math::tanh(x);
    case sigmoid: return float_math::sigmoid(x);
    case hard_sigmoid: return float_math::hard_sigmoid(x, alpha, beta);
    case hard_swish: return float_math::hard_swish(x);
    case leaky_relu: return float_math::leaky_relu(x, alpha);
    case gelu: return float_math::gelu(x);
    case gelu_tanh: return float_math::gelu_tanh(x);
    case sign: return float_math::sign(x);
    case softplus: return float_math::softplus(x);
    case elu: return float_math::elu(x, alpha);
    case logical_not: break;
  }
  return x == 0 ? 1 : 0;
}

void Unary::infer_encoding(Relation& relation) const {
  const Type& x = relation.operand(0);
  require_unquantized(x);
  require(function == UnaryFunction::logical_not
              ? x.dtype == DType::boolean
              : is_float(x.dtype) || (is_integer(x.dtype) && takes_integers(function)),
          "{} is not defined for {}", function, x.dtype);
  copy_first_encoding(relation);
}

void Unary::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  with_number_type(x.dtype(), [&]<class T>(T) {
    for (int64_t i = 0; i < x.size(); ++i) {
      store_number(call.result(), i, unary_result(*this, load_number<T>(x, i)));
    }
  });
}

void Clip::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  with_number_type(x.dtype(), [&]<class T>(T) {
    const TypedClamp<T> bounded(clamp, x.dtype());
    for (int64_t i = 0; i < x.size(); ++i) store_number(call.result(), i, bounded(load_number<T>(x, i)));
  });
}

void Cast::infer_encoding(Relation& relation) const {
  require(to != DType::unknown, "expected an element type to cast to");
  require_unquantized(relation.result());
  relation.assign_dtype(to);
}

void Cast::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const View& out = call.result();
  with_number_type(x.dtype(), [&]<class T>(T) {
    for (int64_t i = 0; i < x.size(); ++i) {
      const T value = load_number<T>(x, i);
      if (to == DType::f32) {  // By way of a double, a large integer would be rounded twice.
        store_number(out, i, static_cast<float>(value));
      } else if (is_float(to)) {
        store_number(out, i, static_cast<double>(value));
      } else {
        store_number(out, i, value);
      }
    }
  });
}

}  // namespace rq::ops
