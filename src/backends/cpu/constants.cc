#include "backends/cpu/constants.h"

#include <algorithm>
#include <map>

#include "backends/cpu/copy_plan.h"
#include "ir/type_inference.h"
#include "ops/layout/as_strided_copy.h"
#include "ops/work.h"

namespace rq::cpu {
namespace {

Constant deferred_result(const Graph& graph, const Node& node, const kernels::Kernels& kernels) {
  const Type& type = graph.type(node.result());
  if (node.op.kind() == Kind::view) return graph[node.operands[0]].constant.retyped(type);
  std::vector<Constant> sources;
  sources.reserve(node.operands.size());
  for (const ValueId operand : node.operands)
    sources.push_back(operand == ValueId::none ? Constant() : graph[operand].constant);
  const auto copies =
      ops::as_strided_copies(node, [&](ValueId value) -> const Type& { return graph.type(value); }, nullptr);

  const auto compute = [type, sources, copies, op = node.op, kernels = &kernels] {
    std::vector<Tensor> tensors(sources.size());
    std::vector<ConstView> operands(sources.size());
    for (size_t i = 0; i < sources.size(); ++i) {
      if (sources[i]) operands[i] = (tensors[i] = sources[i].for_one_use()).view();
    }
    if (!copies.empty() && copies[0].is_identity(operands[0].size())) return tensors[0].retyped(type);
    Tensor result = Tensor::make(type, [&](const View& out) {
      if (copies.empty()) return op.evaluate({operands, {&out, 1}});
      CopyPlan(copies[0].simplified(), bytes_of(out.dtype())).run(*kernels, operands[0].data(), out.data());
    });
    sources[0].release_pages();
    return result;
  };
  return {type, compute};
}

}  // namespace

void defer_constants(Graph& graph, const kernels::Kernels& kernels) {
  // The graph was folded before it was lowered, so real chains are short. The bound keeps recursion shallow.
  constexpr int longest_chain = 12;
  std::map<ValueId, int> chains;
  // Layers that share their weights then share the packed form too.
  std::map<std::string, ValueId> made;
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    const std::vector<ValueId> reads = node.reads();
    const auto is_constant = [&](ValueId value) {
      return graph[value].constant && chains[value] < longest_chain;
    };
    // A GEMM or a pool on constants was too expensive to fold, so it is left to its kernel.
    if (!graph.is_live(id) || reads.empty() || !std::ranges::all_of(reads, is_constant) ||
        node.results.size() != 1 || !is_static(graph, node) || ops::inner_work_of(graph, node) != 0)
      continue;
    const std::string key =
        join(node.operands, " ", [](ValueId value) { return std::to_string(index_of(value)); }) +
        node.op.key();
    ValueId& constant = made.try_emplace(key, ValueId::none).first->second;
    if (constant == ValueId::none || graph.type(constant) != graph.type(node.result())) {
      constant = graph.add_constant(deferred_result(graph, node, kernels), graph[node.operands[0]].name);
      for (const ValueId read : reads) chains[constant] = std::max(chains[constant], chains[read] + 1);
    }
    graph.replace(node.result(), constant);
  }
}

}  // namespace rq::cpu
