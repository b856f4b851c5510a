// The table from an operator to the function that writes it, and what those functions share.
#pragma once

#include "formats/onnx/writer/node_writer.h"
#include "ir/op_table.h"
#include "ops/math/unary.h"
#include "ops/nn/resize.h"

namespace rq::onnx::writer {

/// An operator without an entry is written as its expansion.
using WriterTable = OpTable<void(NodeWriter&)>;
const WriterTable& writer_table();

/// A function of floats, or of the integers that it is defined for.
TensorRef add_unary(Emitter& emitter, const ops::Unary& op, TensorRef x);
/// For a node whose operands are x and its slopes.
TensorRef add_prelu(NodeWriter& node, TensorRef x, TensorRef slopes);
/// DequantizeLinear takes no int64, so such a bias becomes int32 if it fits, and otherwise float.
TensorRef real_bias(NodeWriter& node, size_t index, const Quantization& quantization);
/// Defines the result by an operator that moves the elements of operand 0, and has `others` as further
/// inputs.
void define_moved(NodeWriter& node, std::string_view op, std::vector<TensorRef> others,
                  AttributeList attributes = {});

/// The attribute as an i64 scalar, whether the graph computes it or it is `fixed`.
inline TensorRef scalar_attribute_input(NodeWriter& node, std::string_view name, int64_t fixed) {
  const TensorRef computed = node.attribute_input(name);
  return computed != TensorRef::none ? computed : node.constant(Tensor::scalar(fixed), name);
}

/// The attribute if it is computed or has any entry.
inline TensorRef optional_list(NodeWriter& node, std::string_view name, std::span<const int64_t> values) {
  return values.empty() ? node.attribute_input(name) : node.attribute_input_or(name, values);
}

/// ONNX's Resize with this geometry. `attributes` give the mode.
TensorRef add_resize(NodeWriter& node, const ops::Resize& given, TensorRef x, AttributeList attributes);

}  // namespace rq::onnx::writer
