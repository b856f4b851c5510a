// A handle on a value of the graph that is being built, so that a formula reads like one.
#pragma once

#include <vector>

#include "formats/tflite/writer/builtins.h"
#include "formats/writing.h"
#include "ir/builder.h"
#include "ops/math/binary.h"
#include "ops/math/unary.h"

namespace rq::tflite {

using ops::BinaryFunction;
using ops::UnaryFunction;

/// Whether TFLite's integer kernels compute on this type: 8 bits, or 16 with a zero point of 0, and one
/// positive scale.
bool is_regular(const Type& type);
/// Any other quantized tensor is held as plain integers, which are only ever moved or converted.
Type storage_type(const Type& type);
/// The type without its quantization if a scale is negative, which the format does not allow.
Type declarable(const Type& type);

/// A value, and what its stored integers mean. In the graph it has the type `storage_type(type())`. An empty
/// handle stands for an omitted operand.
class Expr {
 public:
  Expr() = default;
  Expr(Builder& builder, ValueId id, Type type) : builder_(&builder), id_(id), type_(std::move(type)) {}
  static Expr of(Builder& builder, const Constant& constant, std::string name = {});

  explicit operator bool() const { return id_ != ValueId::none; }
  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }
  const Value& value() const { return builder_->graph()[id_]; }
  const Type& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  Extents extents() const { return type_.extents(); }
  int rank() const { return type_.shape.rank(); }
  int64_t size() const { return type_.element_count(); }
  const Quantization& quantization() const { return type_.quantization; }
  float scale() const { return quantization().scale(); }
  int32_t zero_point() const { return quantization().zero_point(); }

  bool is_constant() const { return static_cast<bool>(value().constant); }
  /// Only for a constant.
  Tensor tensor() const { return value().constant.tensor().retyped(type_); }

  /// Each adds a constant to the same graph. `with_values` gives it this value's name, and `scalar` its
  /// encoding.
  Expr constant(const Constant& values) const { return of(*builder_, values); }
  Expr with_values(const Constant& values) const { return of(*builder_, values, value().name); }
  Expr scalar(double stored) const;

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = ValueId::none;
  Type type_;
};

Tensor filled(const Type& type, double stored);

/// Adds a legal node. Its result has `encoding`, or else that of the first operand.
Expr emit(const Op& op, const std::vector<Expr>& operands, const Type& encoding);
Expr emit(const Op& op, const std::vector<Expr>& operands);
/// The same for a result that declares its quantization in the file although that is not regular.
Expr emit_declared(const Op& op, const std::vector<Expr>& operands, const Type& encoding);
/// A constant that declares all its quantization in the file, as weights and biases do. Any other value
/// stays.
Expr declared(const Expr& x);

Expr unary(UnaryFunction function, const Expr& x);
/// On plain numbers, except that `min` and `max` also take two tensors with one quantization.
Expr binary(BinaryFunction function, const Expr& a, const Expr& b);
inline Expr operator+(const Expr& a, const Expr& b) { return binary(BinaryFunction::add, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return binary(BinaryFunction::sub, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return binary(BinaryFunction::mul, a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return binary(BinaryFunction::div, a, b); }
inline Expr operator+(const Expr& a, double b) { return a + a.scalar(b); }
inline Expr operator-(const Expr& a, double b) { return a - a.scalar(b); }
inline Expr operator*(const Expr& a, double b) { return a * a.scalar(b); }
inline Expr operator-(const Expr& x) { return unary(UnaryFunction::neg, x); }
inline Expr is_negative(const Expr& x) { return binary(BinaryFunction::less, x, x.scalar(0)); }
inline Expr selected(const Expr& condition, const Expr& a, const Expr& b) {
  return emit(ops::Where{}, {condition, a, b}, a.type());
}

}  // namespace rq::tflite
