// The table from an operator to the function that writes it. Each family has a file that ends in its part.
#pragma once

#include "formats/onnx/writer/node_writer.h"
#include "ops/math/unary.h"

namespace rq::onnx::writer {

struct Translator {
  const Signature* signature;
  void (*write)(NodeWriter&);
};
using Translators = std::vector<Translator>;

template <Operator T, void (*Write)(NodeWriter&, const T&)>
Translator translator() {
  return {&T::signature, [](NodeWriter& node) { Write(node, *node.node().op.as<T>()); }};
}

/// Null if there is none.
const Translator* find_translator(const Op& op);

Translators detection_translators();
Translators elementwise_translators();
Translators grid_sample_translators();
Translators indexing_translators();
Translators lstm_translators();
Translators movement_translators();
Translators pool_translators();
Translators product_translators();
Translators quantized_translators();
Translators recurrence_translators();
Translators reduction_translators();
Translators resize_translators();
Translators table_translators();

/// A function of floats, or of the integers that it is defined for.
Wire add_unary(Emitter& emitter, const ops::Unary& op, Wire x);
/// For a node whose operands are x and its slopes.
Wire add_prelu(NodeWriter& node, Wire x, Wire slopes);
/// DequantizeLinear takes no int64, so such a bias becomes int32 if it fits, and otherwise float.
Wire real_bias(NodeWriter& node, size_t index, const Quantization& quantization);
/// Defines the result by an operator that moves the elements of operand 0, and has `others` as further
/// inputs.
void define_moved(NodeWriter& node, std::string_view op, std::vector<Wire> others,
                  AttributeList attributes = {});

}  // namespace rq::onnx::writer
