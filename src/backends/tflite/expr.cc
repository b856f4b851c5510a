#include "backends/tflite/expr.h"

#include <cmath>

namespace rq::tflite {
namespace {

Expr add_node(const Op& op, const std::vector<Expr>& operands, const Type& type, const Type& held) {
  Builder& builder = operands.front().builder();
  std::vector<ValueId> ids;
  ids.reserve(operands.size());
  for (const Expr& operand : operands) ids.push_back(operand.id());
  const ValueId id = builder.add(op, std::move(ids), op.is<BuiltinCall>() ? held : held.encoding());
  return {builder, id, type.with_shape(builder.type(id).shape)};
}

}  // namespace

bool is_regular(const Type& type) {
  const Quantization& q = type.quantization;
  return q.is_per_tensor() && std::isnormal(q.scale()) && q.scale() > 0 &&
         (is_8_bit(type.dtype) || (type.dtype == DType::i16 && q.zero_point() == 0));
}

Type storage_type(const Type& type) { return is_regular(type) ? type : Type{type.dtype, type.shape}; }

Type declarable(const Type& type) {
  const bool has_negative_scale =
      type.quantization &&
      std::ranges::any_of(type.quantization.scales(), [](float scale) { return scale < 0; });
  return has_negative_scale ? Type{type.dtype, type.shape} : type;
}

Expr Expr::of(Builder& builder, const Constant& constant, std::string name) {
  const Type& type = constant.type();
  return {builder, builder.graph().add_constant(constant.retyped(storage_type(type)), std::move(name)), type};
}

Expr Expr::scalar(double stored) const {
  return constant(filled(
      {dtype(), Shape::scalar(), quantization().size() == 1 ? quantization() : Quantization()}, stored));
}

Tensor filled(const Type& type, double stored) {
  return Tensor::make(validated(type), [&](const View& view) {
    for (int64_t i = 0; i < view.size(); ++i) view.set_number(i, stored);
  });
}

Expr emit(const Op& op, const std::vector<Expr>& operands, const Type& encoding) {
  return add_node(op, operands, encoding, storage_type(encoding));
}

Expr emit(const Op& op, const std::vector<Expr>& operands) {
  return emit(op, operands, operands.front().type());
}

Expr emit_declared(const Op& op, const std::vector<Expr>& operands, const Type& encoding) {
  return add_node(op, operands, encoding, declarable(encoding));
}

Expr declared(const Expr& x) {
  if (!x.is_constant()) return x;
  const Constant constant = x.value().constant.retyped(declarable(x.type()));
  return {x.builder(), x.builder().graph().add_constant(constant, x.value().name), x.type()};
}

Expr unary(UnaryFunction function, const Expr& x) {
  return emit(ops::Unary{function, function == UnaryFunction::elu ? 1.0F : 0.0F}, {x});
}

Expr binary(BinaryFunction function, const Expr& a, const Expr& b) {
  // The operator infers the element of its result, which is boolean for a comparison.
  const Expr y = emit(ops::Binary{function}, {a, b}, {});
  return y.value().type.dtype == a.dtype() ? Expr(a.builder(), y.id(), a.type().with_shape(y.type().shape))
                                           : Expr(a.builder(), y.id(), y.value().type);
}

}  // namespace rq::tflite
