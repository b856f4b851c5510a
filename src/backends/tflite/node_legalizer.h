// What the function that legalizes one node works with. It reads the node's operands as values of the legal
// graph, adds nodes there, and defines the results.
#pragma once

#include <vector>

#include "backends/tflite/legalize.h"
#include "backends/tflite/numbers.h"
#include "ir/op_table.h"

namespace rq::tflite {

/// The state that the nodes of one graph share.
struct Legalization {
  const Graph& source;
  LegalizeOptions options;
  /// The element of every quantized 8-bit activation: int8, or uint8 where the weights or the target demand
  /// it.
  DType byte = DType::i8;
  LegalGraph legal{};
  /// For each value of the source, the value of the legal graph that holds it.
  std::vector<ValueId> values = std::vector(source.value_count(), ValueId::none);

  /// The type that holds a value. Quantized values are shifted to `byte` or int16, and 4 bits are widened
  /// to 8. TFLite has no tensor for an accumulator, so one that is computed is held as its real values, in
  /// float.
  Type type_for(const Type& type, bool is_constant = false) const;
  /// Lists the first of `nodes`, if there is one, under that reason.
  void depart(const char* code, std::string reason, const Origins& nodes);
};

class NodeLegalizer {
 public:
  NodeLegalizer(Legalization& state, Builder& builder, const Node& node, const Origins& origins)
      : state_(state), builder_(builder), node_(node), origins_(origins) {}

  const Graph& source_graph() const { return state_.source; }
  const Node& source() const { return node_; }
  template <Operator T>
  const T& op() const {
    return *node_.op.as<T>();
  }
  bool must_be_exact() const { return state_.options.is_fragment; }
  /// Whether it becomes a hybrid operator, and then the int8 constant that its weights are dequantized from.
  bool is_hybrid() const;
  Expr hybrid_weights() const;
  bool has(size_t index) const { return node_.operand(index) != ValueId::none; }
  const Value& source_operand(size_t index = 0) const { return state_.source[node_.operands[index]]; }
  const Value& source_result(size_t index = 0) const { return state_.source[node_.results[index]]; }

  /// An operand in the type that holds it. Empty if it was omitted.
  Expr operand(size_t index = 0) const;
  /// The same for a node that only moves or compares it. Several scales are dropped, since they would lose
  /// their axis and `define_moved` takes them from the source anyway.
  Expr moved_operand(size_t index = 0) const;
  /// The integers that the source stores for it, without their quantization or any shift. Floats are as they
  /// are.
  Expr stored_values(size_t index = 0) const;
  /// The same, but in at least 32 bits, below which TFLite does not compute on plain integers. Casting a
  /// result back wraps as the source does.
  Expr widened_values(size_t index = 0) const;
  Type result(size_t index = 0) const { return state_.type_for(source_result(index).type); }
  /// What is added to the source's stored values of a result to give those that are held.
  int32_t result_offset(size_t index = 0) const;
  /// Whether the first operands and the result are regular, and equally wide.
  bool is_all_regular(size_t operands) const;

  void depart(const char* code, std::string reason) const {
    state_.depart(code, std::move(reason), origins_);
  }
  /// Lists the node as rounded by TFLite's rule, unless that is its own.
  void note_rounding(const ops::Rescale& rescale) const;
  /// Lists the node as computed in float. `reason` is a clause.
  void note_float_island(std::string_view reason) const;
  /// The same, for a node of which `is_all_regular` is false.
  void note_irregular() const;

  /// The node's clamp, split between a builtin's fused activation and what is left for `define`.
  struct Clamps {
    ops::Clamp fused{};
    ops::Clamp rest{};
  };
  /// `encoding` is that of the builtin's result.
  Clamps split_clamp(const Type& encoding) const;

  /// Converts `value` to the result's encoding and shape. It then applies `clamp`, which is in the source's
  /// stored values, or without one the node's own.
  void define(const Expr& value) const { define(value, own_clamp()); }
  void define(const Expr& value, const ops::Clamp& clamp, size_t index = 0) const;
  /// The reverse of `stored_values`.
  void define_stored(const Expr& values) const;
  /// For a value that has the result's stored values already, whatever its quantization.
  void define_moved(const Expr& value, size_t index = 0) const;

 private:
  ops::Clamp own_clamp() const { return node_.op.clamp() != nullptr ? *node_.op.clamp() : ops::Clamp(); }
  /// A clamp of the source's stored values as one of those that are held.
  ops::Clamp held_clamp(const ops::Clamp& clamp, size_t index) const;
  void assign(const Expr& value, size_t index) const;

  Legalization& state_;
  Builder& builder_;
  const Node& node_;
  const Origins& origins_;
  size_t first_value_ = builder_.graph().value_count();
};

using LegalizerTable = OpTable<void(const NodeLegalizer&)>;

}  // namespace rq::tflite
