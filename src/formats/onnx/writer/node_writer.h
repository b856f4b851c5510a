// What a translator sees: one node of the graph, and the tensors of the draft that stand for its values.
//
// A quantized value has two forms. Its stored form holds the integers, and its real form is the result of a
// DequantizeLinear. Each is made when it is first asked for.
#pragma once

#include <map>
#include <unordered_map>

#include "formats/onnx/writer/emitter.h"

namespace rq::onnx::writer {

struct Forms {
  TensorRef stored = TensorRef::none;
  TensorRef real = TensorRef::none;
  /// Those of the value's type, which its QuantizeLinear and DequantizeLinear share.
  ScaleTensors parameters{};
  /// The stored form of a constant with its axes in other orders.
  std::map<std::vector<int64_t>, TensorRef> transposed{};
};

/// One graph on its way into a draft.
struct Scope {
  const Graph& graph;
  ModelDraft& draft;
  std::unordered_map<ValueId, Forms> forms{};
};

/// The integer types that runtimes implement an operator for.
enum class Takes : uint8_t {
  whole_bytes,     ///< 8 bits and more.
  bytes_or_words,  ///< 8, 32 and 64 bits.
  words,           ///< 32 and 64 bits.
};

/// How stored values get through an operator unchanged: as real numbers, which is the QDQ form, or else as
/// integers of a type that the operator takes.
struct Carrier {
  static Carrier of(const Type& type, Takes takes);
  static Carrier of_stored(const Type& type, Takes takes);

  /// What the operator sees.
  DType dtype = DType::unknown;
  /// Empty unless they travel as real numbers.
  Quantization quantization{};
};

/// The scale that, divided by `unit`, gives the `ratio` that a node's multipliers stand for. It is the
/// `declared` one whenever that does so within `slack` and the rounding of a multiplier.
float scale_for(float declared, double ratio, double unit, double slack = 0);

class NodeWriter : public Emitter {
 public:
  NodeWriter(Scope& scope, const Node& node);

  const Graph& graph() const { return scope_.graph; }
  const Node& node() const { return node_; }
  bool has(size_t operand) const { return node_.operand(operand) != ValueId::none; }
  const Type& type(size_t operand) const { return graph().type(node_.operands[operand]); }
  const Type& result_type(size_t result = 0) const { return graph().type(node_.results[result]); }
  const Tensor* constant_operand(size_t operand) const { return graph().constant(node_.operand(operand)); }
  /// Refuses the node if the rank is unknown.
  int rank(size_t operand) const;

  /// These give `TensorRef::none` for an omitted operand.
  TensorRef stored(size_t operand) { return stored_form(node_.operand(operand)); }
  TensorRef stored_form(ValueId value);
  TensorRef stored_as(size_t operand, DType dtype);
  TensorRef real(size_t operand);
  /// As if it had this quantization, and with its axes in this order. A constant is rearranged here, and so
  /// is one behind a `Dequantize`, so that weights reach their product straight from a DequantizeLinear.
  TensorRef real(size_t operand, const Quantization& quantization, const Axes& order = {});
  TensorRef real_with_scale(size_t operand, float scale);
  /// With the scale that makes one step of it `ratio` steps of the result.
  TensorRef real_for(size_t operand, double ratio, double slack = 0);
  TensorRef carried(size_t operand, const Carrier& carrier);
  TensorRef stored_result() { return stored_form(node_.result()); }
  /// Whichever form exists already, for reading its shape.
  TensorRef any_form(size_t operand);
  bool is_only_real(size_t operand);

  /// The attribute as the graph computes it, or `TensorRef::none`.
  TensorRef attribute_input(std::string_view name, DType dtype = DType::i64);
  /// That, or else these values.
  TensorRef attribute_input_or(std::string_view name, std::span<const int64_t> values);

  /// Gives the tensor the value's name, unless it has one from the model already.
  void name_after(TensorRef wire, ValueId value);
  /// By its stored form.
  void define(TensorRef wire, size_t result = 0);
  /// Bounds real numbers and quantizes them, as the result's type says or by `quantization`.
  void define_real(TensorRef wire, const ops::Clamp& clamp = {}, size_t result = 0);
  void define_real(TensorRef wire, const Quantization& quantization, const ops::Clamp& clamp,
                   size_t result = 0);
  /// The same steps, but for an intermediate value that has the encoding of the result.
  TensorRef rounded_like_result(TensorRef wire, const ops::Clamp& clamp);
  /// For whole multiples of the result's scale, which need no rounding unless someone reads the integers.
  void define_sum(TensorRef wire, const ops::Clamp& clamp);
  void define_carried(TensorRef wire, const Carrier& carrier, const ops::Clamp& clamp = {},
                      size_t result = 0);

  /// Writes a graph that takes the node's operands, then its attribute inputs, and gives its results.
  void write_body(const Graph& body);

  void depart(const char* code, const std::string& what);
  /// Lists the node unless it rounds as ONNX does.
  void note_rounding(const ops::Rescale& rescale);
  void note_no_integer_form();

 private:
  TensorRef real_form(ValueId value, const Quantization& quantization);
  TensorRef transposed_constant(ValueId value, const Quantization& quantization, const Axes& order);
  TensorRef quantized(TensorRef wire, ValueId value, const Quantization& quantization);
  ScaleTensors parameters_of(ValueId value, const Type& type);
  /// For what belongs to a tensor rather than to this node.
  Emitter emitter_for(ValueId value);

  Scope& scope_;
  const Node& node_;
};

/// For a value that leaves the graph.
TensorRef stored_form_of(Scope& scope, ValueId value);

/// Throws `Unsupported` if ONNX cannot express it. An operand that nothing has defined gets a bare tensor.
void write_node(Scope& scope, const Node& node);

}  // namespace rq::onnx::writer
