// The TFLite builtin that each node of a legal graph stands for. backends/tflite makes a graph legal.
//
// A legal node is an ordinary operator in a form that one builtin has, such as a `Conv` on two axes with SAME
// or VALID padding, a bias, and a clamp that is a fused activation. Its multipliers are not written, because
// TFLite derives its own from the scales.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "formats/tflite/writer/document/document.h"
#include "ir/graph.h"

namespace rq::tflite {

using schema::Builtin;

/// A builtin for which the IR has no single operator, such as DEPTHWISE_CONV_2D with its own order of
/// weights. The types of its results are declared in full, and a RESHAPE takes its shape from there.
struct BuiltinCall {
  static constexpr Signature signature{.name = "tflite_builtin",
                                       .summary = "One TFLite builtin, with its options",
                                       .optional_operands = Signature::any,
                                       .results = Signature::any};
  Builtin builtin = Builtin::RESHAPE;
  BuiltinOptions options{};
  /// The version that its options need. Its types may need a later one.
  int32_t least_version = 1;

  void infer_encoding(Relation& /*relation*/) const {}
  void infer_shape(Relation& /*relation*/) const {}
  void evaluate(const Call& call) const;
};

struct BuiltinForm {
  BuiltinCall call;
  /// The node's operands, and the attributes that the builtin takes as constant tensors.
  std::vector<std::variant<ValueId, Tensor>> inputs{};
  int32_t version = 1;
  /// The kernel that TFLite Micro lacks, such as "ADD on i64". Empty if both runtimes run the node.
  std::string missing_in_micro{};
};

/// Throws `Unsupported` unless LiteRT has a kernel for the node's types.
BuiltinForm builtin_form(const Graph& graph, const Node& node);

/// The builtin of a float CONV_2D or FULLY_CONNECTED, for int8 weights with a scale for each channel. It
/// finds a zero point for its input.
BuiltinCall hybrid_call(const Graph& graph, const Node& node);

/// The fused activation that clamps a result of this type in the same way, if there is one.
std::optional<schema::Activation> activation_for(const ops::Clamp& clamp, const Type& result);

Tensor int32_list(std::span<const int64_t> values);

}  // namespace rq::tflite
