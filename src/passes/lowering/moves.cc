#include "ir/rewrite.h"
#include "ir/type_inference.h"
#include "ops/layout/as_strided_copy.h"
#include "ops/layout/strided_copy.h"
#include "ops/quant/lookup.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/reshape.h"
#include "passes/lowering/lowering.h"

namespace rq {
namespace {

using namespace ops;

void make_strided_copies(Graph& graph) {
  const auto type_of = [&](ValueId value) -> const Type& { return graph.type(value); };
  for (const NodeId id : graph.nodes()) {
    if (!graph.is_live(id) || graph[id].op.kind() != Kind::movement) continue;
    const Node node = graph[id];
    if (node.op.is<StridedCopy>() || !node.attribute_inputs.empty() || !is_static(graph, node)) continue;
    Builder builder(graph, node.origins);
    for (size_t i = 0;
         const StridedCopy& copy : as_strided_copies(node, type_of, graph.constant(node.operand(1)))) {
      const ValueId result = node.results[i++];
      const Type type = graph.type(result);
      if (graph[result].use_count() != 0 && !type.shape.is_empty())
        graph.replace(result, builder.add(copy.simplified(), {node.operands[0]}, type));
    }
  }
  graph.prune_and_sort();
}

bool is_static_with_one_scale(const Graph& graph, ValueId value) {
  return graph.type(value).is_static() && graph.type(value).quantization.size() <= 1;
}

// A copy addresses its operand's elements by their order alone.
Rule skip_reshape_before_copy() {
  const Pattern x =
      any_value().where([](const Graph& graph, ValueId value) { return graph.type(value).is_static(); });
  const Pattern reshape = result_of(nullptr, {x}).shared().where([](const Graph& graph, ValueId value) {
    return graph.producer(value)->op.kind() == Kind::view && !graph.producer(value)->op.is<Reinterpret>();
  });
  const Pattern copy = op<StridedCopy>(reshape);
  return {"skip-reshape-before-copy", copy, {}, [=](const Match& m, Builder& b) {
            return b.add(m.get<StridedCopy>(copy), {m[x]});
          }};
}

Rule compose_copies() {
  const Pattern x = any_value().where(is_static_with_one_scale);
  const Pattern inner = op<StridedCopy>(x).shared();
  const Pattern outer = op<StridedCopy>(inner);
  return {"compose-copies", outer, {}, [=](const Match& m, Builder& b) {
            const std::optional<StridedCopy> both = m.get<StridedCopy>(inner).then(m.get<StridedCopy>(outer));
            return both ? b.add(*both, {m[x]}) : m.root();
          }};
}

// The second copy often only restores the layout that the first one left.
Rule compose_copies_around_lookup() {
  const Pattern x = any_value().where(is_static_with_one_scale);
  const Pattern table = any_value();
  const Pattern inner = op<StridedCopy>(x);
  const Pattern lookup = op<Lookup>(inner, table).where(is_static_with_one_scale);
  const Pattern outer = op<StridedCopy>(lookup);
  return {"compose-copies-around-lookup", outer,
          [=](const Match& m) { return m.type(outer).element_count() <= m.type(inner).element_count(); },
          [=](const Match& m, Builder& b) {
            const std::optional<StridedCopy> both = m.get<StridedCopy>(inner).then(m.get<StridedCopy>(outer));
            if (!both) return m.root();
            const ValueId moved = Builder(b.graph(), m.node(inner).origins).add(*both, {m[x]});
            return Builder(b.graph(), m.node(lookup).origins).add(m.get<Lookup>(lookup), {moved, m[table]});
          }};
}

Rule drop_identity_copy() {
  const Pattern x = any_value().where(is_static_with_one_scale);
  const Pattern copy = op<StridedCopy>(x);
  return {"drop-identity-copy", copy,
          [=](const Match& m) { return m.get<StridedCopy>(copy).is_identity(m.type(x).element_count()); },
          [=](const Match& m, Builder& b) { return b.add(Reshape{m.type(copy).extents()}, {m[x]}); }};
}

// Bytes move faster than floats.
Rule copy_before_dequantizing() {
  const Pattern x = any_value().where(is_static_with_one_scale);
  const Pattern dequantize = op<Dequantize>(x).where(
      [](const Graph& graph, ValueId value) { return graph.producer(value)->operands.size() == 1; });
  const Pattern copy = op<StridedCopy>(dequantize);
  return {"copy-before-dequantizing", copy,
          [=](const Match& m) { return m.type(copy).element_count() <= m.type(x).element_count(); },
          [=](const Match& m, Builder& b) {
            const ValueId moved =
                Builder(b.graph(), m.node(copy).origins).add(m.get<StridedCopy>(copy), {m[x]});
            return Builder(b.graph(), m.node(dequantize).origins).add(Dequantize{}, {moved});
          }};
}

}  // namespace

void merge_moves(Graph& graph) {
  static const Rule rules[] = {skip_reshape_before_copy(), compose_copies(), compose_copies_around_lookup(),
                               drop_identity_copy(), copy_before_dequantizing()};
  make_strided_copies(graph);
  apply_rules(graph, rules);
}

}  // namespace rq
