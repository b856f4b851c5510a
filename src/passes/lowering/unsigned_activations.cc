// Adding 128 to the stored values and to the zero point changes no real value, and no difference from the
// zero point. So an operator gives the same result, 128 higher, once its clamp is raised too.
#include "ops/math/binary.h"
#include "ops/math/reduce.h"
#include "ops/math/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/fixed_point_softmax.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/nn/products.h"
#include "ops/nn/quantized_prelu.h"
#include "ops/nn/resize.h"
#include "ops/quant/binary.h"
#include "ops/quant/lookup.h"
#include "ops/quant/quantize.h"
#include "ops/quant/table_softmax.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/pad.h"
#include "passes/lowering/editing.h"
#include "passes/lowering/lowering.h"

namespace rq {
namespace {

using namespace ops;

constexpr int32_t sign_offset = 128;

Type unsigned_encoding(const Type& type) {
  return {Element::u8,
          {},
          Quantization::per_tensor(type.quantization.scale(), type.quantization.zero_point() + sign_offset)};
}

/// How many leading operands are activations, or 0 if the operator cares about their sign.
size_t activation_count(const Graph& graph, const Node& node) {
  const Op& op = node.op;
  if (op.is<Conv, MatMul>()) {
    if (node.operands.size() > products::x_zero_point) return 0;
    const ValueId weights = node.operands[products::weights];
    const bool are_filters = op.is<Conv>() || (lowering::is_rearranged_constant(graph, weights) &&
                                               graph.type(weights).shape.rank() == 2);
    return are_filters ? 1 : 2;
  }
  if (op.is<QuantizedAdd, QuantizedMul, QuantizedPrelu, Concat, Pad>()) return node.operands.size();
  if (op.is<Quantize, Dequantize>()) return node.operands.size() == 1 ? 1 : 0;
  if (const auto* resize = op.as<Resize>()) return resize->mode == ResizeMode::linear ? 0 : 1;
  if (const auto* reduce = op.as<Reduce>())
    return reduce->rescale || reduce->function == Reduction::max || reduce->function == Reduction::min ? 1
                                                                                                       : 0;
  const bool moves = op.kind() == Kind::movement || op.kind() == Kind::view;
  return moves || op.is<MaxPool, AveragePool, ArgExtreme, TableSoftmax, FixedPointSoftmax>() ? 1 : 0;
}

/// The same for the operators that `merge_tables` would absorb, and for those that `cpu` runs in either sign.
size_t other_activation_count(const Node& node) {
  const Op& op = node.op;
  if (op.is<Requantize>()) return node.operands.size() == 1 ? 1 : 0;

  if (const auto* binary = op.as<Binary>())
    return binary->function == BinaryFunction::max || binary->function == BinaryFunction::min ? 2 : 0;
  return op.is<Lookup, Clip, ConvTranspose>() ? 1 : 0;
}

bool reads_origin(const AveragePool& pool) { return !pool.rescale; }
bool reads_origin(const Resize& resize) { return !resize.rescale && resize.mode == ResizeMode::linear_fixed; }

/// An origin counts only where the result keeps its operand's encoding, so both change their sign. Elsewhere
/// it becomes 0, which every type holds.
Op with_unsigned_origin(const Op& op) {
  const Op changed = op.edited<AveragePool, Resize>(
      [](auto& each) { each.origin = reads_origin(each) ? each.origin + sign_offset : 0; });
  return changed ? changed : op;
}

/// The operator for a result that is 128 higher.
Op raised(const Op& op) {
  const Op changed = op.edited<Conv, ConvTranspose, MatMul, QuantizedAdd, QuantizedMul, Quantize, Resize,
                               Reduce, MaxPool, AveragePool, TableSoftmax, Requantize, Clip>(
      [](auto& each) { each.clamp = {each.clamp.min + sign_offset, each.clamp.max + sign_offset}; });
  return changed ? changed : op;
}

class SignWalk {
 public:
  SignWalk(Graph& graph, bool throughout)
      : graph_(graph), throughout_(throughout), unsigned_forms_(graph.value_count(), ValueId::none) {}

  void walk() {
    for (const NodeId id : graph_.nodes()) {
      if (graph_.is_live(id)) visit(graph_[id]);
    }
  }

 private:
  size_t count_for(const Node& node) const {
    if (lowering::is_rearranged_constant(graph_, node.result())) return 0;
    // A table of embeddings stays in its file, and only the rows that are picked change their sign.
    if (!throughout_ && node.op.is<Gather>() && graph_[node.operands[0]].constant) return 0;
    return std::max(activation_count(graph_, node), throughout_ ? other_activation_count(node) : 0);
  }

  void visit(const Node& node) {
    const size_t count = count_for(node);
    const std::span activations(node.operands.data(), count);
    const auto is_signed_byte = [&](ValueId value) { return graph_.type(value).element == Element::i8; };
    const auto has_many_scales = [&](ValueId value) { return graph_.type(value).quantization.size() > 1; };
    if (count == 0 || std::any_of(activations.begin(), activations.end(), has_many_scales) ||
        (has_many_scales(node.result()) && (!throughout_ || is_signed_byte(node.result()))))
      return;
    const bool raises = is_signed_byte(node.result());
    if (!raises && std::none_of(activations.begin(), activations.end(), is_signed_byte)) return;

    std::vector<ValueId> operands = node.operands;
    for (size_t i = 0; i < count; ++i) {
      if (is_signed_byte(operands[i])) operands[i] = unsigned_form(operands[i]);
    }
    if (raises && node.op.is<Lookup>()) operands[1] = unsigned_form(operands[1]);
    std::vector<Type> declared;
    declared.reserve(node.results.size());
    for (const ValueId result : node.results)
      declared.push_back(raises ? unsigned_encoding(graph_.type(result)) : graph_.type(result));
    const Op op = with_unsigned_origin(raises ? raised(node.op) : node.op);
    const std::vector<ValueId> old_results = node.results;
    const std::vector<ValueId> results =
        Builder(graph_, node.origins).add_multi(op, std::move(operands), declared);
    for (size_t i = 0; i < results.size(); ++i) {
      if (graph_[old_results[i]].use_count() == 0) continue;
      graph_.set_name(results[i], graph_[old_results[i]].name);
      const ValueId replacement = raises ? flipped(results[i], graph_.type(old_results[i])) : results[i];
      graph_.replace(old_results[i], replacement);
      unsigned_forms_.resize(graph_.value_count(), ValueId::none);
      if (raises) unsigned_forms_[index_of(replacement)] = results[i];
    }
  }

  ValueId unsigned_form(ValueId value) {
    ValueId& form = unsigned_forms_[index_of(value)];
    if (form == ValueId::none) form = flipped(value, unsigned_encoding(graph_.type(value)));
    return form;
  }

  ValueId flipped(ValueId value, const Type& to) {
    if (throughout_) {
      const Rescale same{Rounding::one_step, {Multiplier::exactly(1)}};
      return Builder(graph_).add(Requantize{same}, {value}, to);
    }
    // A table runs from its type's smallest value, so in either direction it simply counts.
    Tensor& counting = to.element == Element::u8 ? to_unsigned_ : to_signed_;
    if (counting.bytes().empty()) counting = lowering::every_byte(to);
    return Builder(graph_).add(Lookup{},
                               {value, graph_.add_constant(counting.retyped(to.with_shape({256})))});
  }

  Graph& graph_;
  bool throughout_;
  std::vector<ValueId> unsigned_forms_;
  Tensor to_unsigned_;
  Tensor to_signed_;
};

}  // namespace

void to_unsigned_activations(Graph& graph) { SignWalk(graph, false).walk(); }

void to_unsigned_throughout(Graph& graph) { SignWalk(graph, true).walk(); }

}  // namespace rq
