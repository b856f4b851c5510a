// Builds an NNAPI model from nodes, and gives their translators what they share.
#pragma once

#include <span>
#include <unordered_map>

#include "backends/nnapi/model_spec.h"
#include "backends/nnapi/refusals.h"
#include "ir/arithmetic.h"
#include "ir/op_table.h"

namespace rq::nnapi {

/// NNAPI cannot convert between int8 and uint8, so a model holds all its 8-bit tensors in one sign. Reshapes
/// are lazy: an operand keeps its shape until a reader asks for another. So a change of sign costs no
/// operation, and a chain of reshapes costs at most one.
class ModelBuilder {
 public:
  /// A placeholder among the inputs of `emit`, which replaces it by the code of the fused activation.
  static constexpr OperandId fuse = UINT32_MAX;

  /// 8-bit tensors are held as int8 if `prefers_signed` and the level has int8, and otherwise as uint8.
  ModelBuilder(const Graph& graph, Level level, bool prefers_signed);

  /// Declares the next input. A value that is read without being declared becomes an input at that point.
  void add_input(ValueId value);
  /// Throws `Unsupported` unless NNAPI can compute it.
  void write(const Node& node);
  void add_output(ValueId value);
  ModelSpec finish() && { return std::move(spec_); }

  // The node being written.

  const Graph& graph() const { return graph_; }
  const Node& node() const { return *node_; }
  const Type& input(size_t index = 0) const { return graph_.type(node_->operands[index]); }
  const Type& result() const { return graph_.type(node_->result()); }
  Extents extents(size_t index = 0) const { return input(index).extents(); }
  float scale(size_t index = 0) const { return input(index).quantization.scale(); }
  float result_scale() const { return result().quantization.scale(); }
  bool is_quantized() const { return is_8_bit(input().dtype); }
  /// Refuses the node unless that operand is constant. `role` names it in the message, as in "the weights".
  const Constant& constant_input(size_t index, std::string_view role) const;
  Level level() const { return level_; }
  void need_level(Level least, std::string_view what, std::string_view otherwise = {}) const {
    nnapi::need_level(level_, least, what, otherwise);
  }

  // Operands.

  /// That operand of the node, reshaped to `extents` if need be.
  OperandId read(size_t index, const Extents& extents);
  /// That operand of the node, in whatever shape it has now.
  OperandId read(size_t index = 0);
  const OperandSpec& operator[](OperandId index) const { return spec_.operands[index]; }
  /// The offset from a stored value of this type to the one that NNAPI holds: 128, 0 or -128.
  int32_t shift_of(DType dtype) const;
  OperandSpec describe(const Type& type, const Extents& extents) const;
  OperandId add_operand(OperandSpec operand);
  /// For the node's constant operand `index`, with its axes in that order. Layers that share it share this.
  OperandId add_shared(size_t index, const Axes& order, OperandSpec operand);
  OperandId integer(int64_t value);
  OperandId real(float value);
  OperandId flag(bool value);
  OperandId list(std::span<const int64_t> values, const Extents& extents);
  OperandId list(const Extents& values) { return list({values.begin(), values.end()}, {values.size()}); }

  // Operations.

  /// Adds an operation, after checking its feature level and the scales and zero points of its results.
  void add(const OperationKind& kind, std::vector<OperandId> inputs, std::vector<OperandId> outputs);
  /// Adds an operation with one new result, which has the type, scale and zero point of the node's result.
  OperandId apply(const OperationKind& kind, std::vector<OperandId> inputs, const Extents& extents);
  /// Adds the operation that gives the node's result. The clamp is fused into it or else follows it.
  void emit(const OperationKind& kind, std::vector<OperandId> inputs, const Extents& extents,
            const ops::Clamp& clamp = {});
  /// Makes `operand`, clamped, a result of the node.
  void define(OperandId operand, const ops::Clamp& clamp = {}, size_t result_index = 0);

 private:
  OperandSpec constant_operand(const Constant& constant, const Extents& extents) const;
  OperandId reshaped(OperandId operand, const Extents& extents);
  OperandId clamped(OperandId operand, const ops::Clamp& clamp);
  /// Refuses the node if the level has no int8.
  void check_signs() const;

  const Graph& graph_;
  Level level_;
  bool is_signed_;
  const Node* node_ = nullptr;
  ModelSpec spec_;
  std::unordered_map<ValueId, OperandId> operands_;
  std::unordered_map<ValueId, std::vector<std::pair<Axes, OperandId>>> shared_;
  /// The inputs and the outputs.
  std::set<OperandId> ports_;
};

/// Each operator has one translator, which adds its NNAPI operations to the builder or refuses the node.
using OperationTable = OpTable<void(ModelBuilder&)>;

bool has_signed_activation(const Graph& graph, const Node& node);

/// The bytes of an 8-bit or 4-bit tensor with `shifts[c]` added, where c is the position on axis 0. One shift
/// serves the whole tensor.
Bytes shifted_bytes(const Tensor& tensor, std::span<const int32_t> shifts);

}  // namespace rq::nnapi
