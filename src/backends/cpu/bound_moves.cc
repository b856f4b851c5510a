#include "backends/cpu/bound_moves.h"

#include <algorithm>

#include "ops/layout/as_strided_copy.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/reshape.h"

namespace rq::cpu {
namespace {

class BoundMoveMerger {
 public:
  BoundMoveMerger(BoundGraph& graph, std::vector<const Node*>& producers)
      : graph_(graph), producers_(producers) {}

  std::vector<const Node*> merged() && {
    nodes_.reserve(graph_.nodes.size());
    for (const Node* node : graph_.nodes) {
      if (node->op.kind() != Kind::movement || graph_.touches_empty_tensor(*node) || !add_copies(*node))
        add(node);
    }
    return std::move(nodes_);
  }

 private:
  void add(const Node* node) {
    nodes_.push_back(node);
    producers_[index_of(node->result())] = node;
  }

  bool add_copies(const Node& node) {
    if (std::ranges::any_of(node.results, [&](ValueId result) { return graph_.is_known(result); }))
      return false;
    const auto type_of = [&](ValueId value) -> const Type& { return graph_.type(value); };
    const auto copies = ops::as_strided_copies(node, type_of, graph_.known(node.operand(1)));
    for (size_t i = 0; i < copies.size(); ++i) add_copy(copies[i].simplified(), node, node.results[i]);
    return !copies.empty();
  }

  void add_copy(ops::StridedCopy copy, const Node& node, ValueId result) {
    static const Op reshape = ops::Reshape{};
    ValueId source = before_reshapes(node.operands[0]);
    const Node* earlier = graph_.is_known(source) ? nullptr : producers_[index_of(source)];
    const auto* inner = earlier != nullptr ? earlier->op.as<ops::StridedCopy>() : nullptr;
    if (const auto both =
            inner != nullptr && has_one_scale(earlier->operands[0]) ? inner->then(copy) : std::nullopt) {
      copy = *both;
      source = earlier->operands[0];
    }
    // The result has its type already, so a view needs no attributes.
    const bool is_view = has_one_scale(source) && copy.is_identity(graph_.type(source).element_count());
    add(graph_.keep({.op = is_view ? reshape : Op(copy), .operands = {source}, .results = {result}}));
  }

  /// A copy addresses its operand's elements by their order alone.
  ValueId before_reshapes(ValueId value) const {
    for (const Node* node = producers_[index_of(value)];
         node != nullptr && node->op.kind() == Kind::view && !node->op.is<ops::Reinterpret>();
         node = producers_[index_of(value)])
      value = node->operands[0];
    return value;
  }

  bool has_one_scale(ValueId value) const { return graph_.type(value).quantization.size() <= 1; }

  BoundGraph& graph_;
  std::vector<const Node*>& producers_;
  std::vector<const Node*> nodes_;
};

}  // namespace

void merge_bound_moves(BoundGraph& graph, std::vector<const Node*>& producers) {
  graph.nodes = BoundMoveMerger(graph, producers).merged();
}

}  // namespace rq::cpu
