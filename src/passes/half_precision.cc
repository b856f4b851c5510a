// One sweep, producers first. A node on halves is repeated on f32, and an implicit cast back to the half type
// takes its place, which the next node looks through. With x, w and y in f16,
//
//   y = relu(matmul(x, w))   becomes   y = cast(relu(matmul(cast(x), cast(w))))
#include "passes/half_precision.h"

#include <algorithm>
#include <unordered_map>

#include "ir/builder.h"
#include "numerics/half.h"
#include "ops/math/unary.h"
#include "ops/quant/quantize.h"

namespace rq {
namespace {

bool holds_halves(const Graph& graph, ValueId value) {
  return value != ValueId::none && is_half(graph.type(value).dtype);
}

/// What an implicit cast made `value` from, or `none`.
ValueId unrounded(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  const auto* cast = node == nullptr ? nullptr : node->op.as<ops::Cast>();
  return cast != nullptr && cast->is_implicit && is_half(cast->to) ? node->operands[0] : ValueId::none;
}

class HalfWidener {
 public:
  explicit HalfWidener(Graph& graph) : graph_(graph) {}

  void visit(NodeId id) {
    const Node& node = graph_[id];
    // A region is a graph of its own, with halves as its inputs and outputs.
    if (node.op.kind() == Kind::control) return;
    const std::vector<ValueId> reads = node.reads();
    if (std::ranges::none_of(reads, [&](ValueId value) { return holds_halves(graph_, value); })) return;
    if (const auto* cast = node.op.as<ops::Cast>()) {
      if (cast->to == DType::f32 && is_pending(reads[0])) graph_.replace(node.result(), wide(reads[0], node));
      return;
    }
    const bool computes = node.op.value_use() != ValueUse::copies && node.op.kind() != Kind::shape_query;
    if (computes || std::ranges::any_of(reads, [&](ValueId value) { return is_pending(value); })) widen(node);
  }

 private:
  /// Whether the value is a half whose rounding can still be skipped.
  bool is_pending(ValueId value) const { return unrounded(graph_, value) != ValueId::none; }

  ValueId wide(ValueId value, const Node& reader) {
    if (!holds_halves(graph_, value)) return value;
    if (is_pending(value)) value = unrounded(graph_, value);
    const Type& type = graph_.type(value);
    if (type.dtype == DType::f32) return value;
    ValueId& cast = widened_.try_emplace(value, ValueId::none).first->second;
    if (cast == ValueId::none || !graph_.is_live(graph_[cast].producer))
      cast = Builder(graph_, reader.origins).add(ops::Cast{DType::f32}, {value}, {.shape = type.shape});
    return cast;
  }

  /// Empty if the operator insists on halves, as one that reinterprets their bits does.
  std::vector<ValueId> repeated_on_f32(const Node& node) {
    std::vector<ValueId> operands = node.operands;
    for (ValueId& operand : operands) operand = wide(operand, node);
    std::vector<AttributeInput> attributes = node.attribute_inputs;
    for (AttributeInput& attribute : attributes) attribute.value = wide(attribute.value, node);
    std::vector<Type> declared;
    declared.reserve(node.results.size());
    for (const ValueId result : node.results) {
      declared.push_back(graph_.type(result));
      if (is_half(declared.back().dtype)) declared.back().dtype = DType::f32;
    }
    const Node wanted{node.op, operands, node.results, attributes};
    if (!accepts_types(wanted, declared)) return {};
    return Builder(graph_, node.origins)
        .add_multi(node.op, std::move(operands), declared, std::move(attributes));
  }

  bool accepts_types(const Node& node, std::vector<Type> results) const {
    std::vector<Relation::Operand> operands;
    for (const ValueId operand : node.operands) {
      if (operand != ValueId::none && graph_.type(operand).dtype == DType::unknown) return false;
      operands.push_back({operand == ValueId::none ? nullptr : &graph_.type(operand)});
    }
    Relation relation(operands, results);
    try {
      node.op.infer_encoding(relation);
    } catch (const Error&) {
      return false;
    }
    return true;
  }

  void widen(const Node& node) {
    const std::vector<ValueId> results = repeated_on_f32(node);
    const std::vector<ValueId> old = node.results;
    Builder builder(graph_, node.origins);
    for (size_t i = 0; i < results.size(); ++i) {
      if (graph_[old[i]].use_count() == 0) continue;
      graph_.set_name(results[i], graph_[old[i]].name);
      const Type type = graph_.type(old[i]);
      graph_.replace(old[i],
                     is_half(type.dtype)
                         ? builder.add(ops::Cast{.to = type.dtype, .is_implicit = true}, {results[i]}, type)
                         : results[i]);
    }
  }

  Graph& graph_;
  std::unordered_map<ValueId, ValueId> widened_;
};

template <float (*Widen)(uint16_t)>
void widen_each(const ConstView& halves, const View& floats) {
  std::ranges::transform(halves.as<uint16_t>(), floats.as<float>().begin(),
                         [](uint16_t bits) { return Widen(bits); });
}

}  // namespace

void compute_halves_in_f32(Graph& graph) {
  HalfWidener widener(graph);
  for (const NodeId id : graph.nodes()) {
    if (graph.is_live(id)) widener.visit(id);
  }
}

void settle_half_roundings(Graph& graph) {
  for (const NodeId id : graph.nodes()) {
    const auto* cast = graph[id].op.as<ops::Cast>();
    if (cast != nullptr && cast->is_implicit) graph.set_op(id, ops::Cast{cast->to});
  }
}

DType half_type_of_qdq_groups(const Graph& graph) {
  for (const NodeId id : graph.nodes()) {
    const Node* cast = graph[id].op.is<ops::Quantize>() ? graph.producer(graph[id].operands[0]) : nullptr;
    if (cast != nullptr && widens_halves(graph, *cast)) return graph.type(cast->operands[0]).dtype;
  }
  return DType::unknown;
}

void narrow_constants(Graph& graph, DType half) {
  // Smaller ones would save less than their cast takes.
  constexpr int64_t fewest_elements = 256;
  const size_t count = graph.value_count();
  for (size_t i = 0; i < count; ++i) {
    const auto id = static_cast<ValueId>(i);
    const Value& value = graph[id];
    if (!value.constant || value.type.dtype != DType::f32 || value.type.element_count() < fewest_elements)
      continue;
    const Tensor floats = value.constant.for_one_use();
    const Constant halves = Tensor::make({half, value.type.shape}, [&](const View& out) {
      const ConstView in = floats.view();
      ops::Cast{half}.evaluate({{&in, 1}, {&out, 1}});
    });
    if (widened_on_use(halves).tensor() != floats) continue;
    const ValueId stored = graph.add_constant(halves, value.name);
    graph.set_name(id, {});
    graph.replace(id, Builder(graph).add(ops::Cast{DType::f32}, {stored}));
  }
}

bool widens_halves(const Graph& graph, const Node& node) {
  return node.op.is<ops::Cast>() && holds_halves(graph, node.operands[0]) &&
         graph.type(node.result()).dtype == DType::f32;
}

Constant widened_on_use(const Constant& halves) {
  const Type type{DType::f32, halves.type().shape};
  return {type, [=] {
            const Tensor stored = halves.for_one_use();
            const auto widen =
                stored.type().dtype == DType::f16 ? widen_each<from_half> : widen_each<from_bfloat16>;
            Tensor floats = Tensor::make(type, [&](const View& out) { widen(stored.view(), out); });
            halves.release_pages();
            return floats;
          }};
}

}  // namespace rq
