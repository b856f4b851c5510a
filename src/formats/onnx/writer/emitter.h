// Adding ONNX nodes to a draft, with the idioms that many operators need.
#pragma once

#include "formats/onnx/writer/draft.h"
#include "formats/unsupported.h"
#include "ir/arithmetic.h"
#include "ir/diagnostic.h"

namespace rq::onnx::writer {

/// The inputs and attributes that give a QuantizeLinear or DequantizeLinear its parameters.
struct ScaleTensors {
  TensorRef scale = TensorRef::none;
  TensorRef zero_point = TensorRef::none;
  AttributeList attributes{};
};

class Emitter {
 public:
  /// The names of what it adds are derived from `stem`, unless `origins` have a better one.
  Emitter(ModelDraft& draft, std::string_view stem, Origins origins = {});

  ModelDraft& draft() const { return draft_; }
  int opset() const { return draft_.opset; }
  void need_opset(int least) { draft_.need_opset(least); }

  /// A node that serves the principal one. Trailing omitted inputs are dropped.
  TensorRef add(std::string_view op, std::vector<TensorRef> inputs, AttributeList attributes = {});
  std::vector<TensorRef> add_multi(std::string_view op, std::vector<TensorRef> inputs,
                                   AttributeList attributes, size_t outputs);
  /// Gives the name of the principal origin to the node at this position in the draft.
  void name_principal(size_t position);
  /// The same for the node that made `wire`, if it was the last one added.
  TensorRef principal(TensorRef wire);
  TensorRef add_principal(std::string_view op, std::vector<TensorRef> inputs, AttributeList attributes = {}) {
    return principal(add(op, std::move(inputs), std::move(attributes)));
  }

  TensorRef constant(Constant constant, std::string_view role = "constant");
  TensorRef scalar(DType dtype, double value);
  TensorRef list(std::span<const int64_t> values, std::string_view role);

  TensorRef cast(TensorRef x, DType from, DType to);
  TensorRef transpose(TensorRef x, const Axes& order);
  TensorRef reshape(TensorRef x, const Extents& shape);
  /// Relu, Clip or nothing, for floats and for integers of any width.
  TensorRef clamp(TensorRef x, DType dtype, const ops::Clamp& bounds);

  /// For a type that DequantizeLinear takes. Plain integers have scale 1.
  ScaleTensors parameters(const Type& type);
  TensorRef apply(std::string_view op, TensorRef x, const ScaleTensors& parameters);
  /// QuantizeLinear, then DequantizeLinear.
  TensorRef rounded(TensorRef real, const ScaleTensors& parameters);
  /// The two operators in float arithmetic, for the types that they do not take.
  TensorRef dequantize_wide(TensorRef x, const Type& type);
  TensorRef quantize_wide(TensorRef x, const Type& type);

 private:
  Name name_for(std::string_view op);
  /// The scales or zero points, shaped to broadcast against the data.
  TensorRef broadcast_parameter(const Type& type, const std::vector<float>& values);

  ModelDraft& draft_;
  std::string stem_;
  /// Those whose names no node has taken yet, but the principal one always stays first.
  Origins origins_;
};

/// Whether QuantizeLinear gives the type, and whether DequantizeLinear takes it.
bool can_quantize_linear(const Type& type);
bool can_dequantize_linear(const Type& type);

/// With a quantization that follows its axis, also one in blocks.
Constant transposed(const Constant& constant, const Axes& order);
Type transposed_type(const Type& type, const Axes& order);

}  // namespace rq::onnx::writer
