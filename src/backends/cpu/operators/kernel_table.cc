#include "backends/cpu/operators/kernel_table.h"

#include <new>

#include "ir/rewrite.h"
#include "ops/fused.h"

namespace rq::cpu {

#include "backends/cpu/KernelTable.inc"

namespace {

const KernelTable& kernel_table() {
  static const KernelTable table(register_all);
  return table;
}

// Runs the operator's reference kernel. The views are built in scratch, so that a run does not allocate them.
OpKernel reference_kernel(const KernelContext& context) {
  const Node& node = context.node();
  std::vector<std::optional<Type>> operands(node.operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (context.has(i)) operands[i] = context.type(i);
  }
  std::vector<Type> results(node.results.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = context.result(i);
  const auto bytes =
      static_cast<int64_t>(operands.size() * sizeof(ConstView) + results.size() * sizeof(View));

  auto run = [op = node.op, place = context.place(), operands = std::move(operands),
              results = std::move(results)](const KernelCall& call) {
    auto* in = reinterpret_cast<ConstView*>(call.shared);
    auto* out = reinterpret_cast<View*>(in + operands.size());
    for (size_t i = 0; i < operands.size(); ++i)
      new (in + i) ConstView(operands[i] ? ConstView(*operands[i], call.operands[i]) : ConstView());
    for (size_t i = 0; i < results.size(); ++i) new (out + i) View(results[i], call.results[i]);
    in_context([&] { return *place; }, [&] { op.evaluate({{in, operands.size()}, {out, results.size()}}); });
  };
  return {.name = "reference", .run = std::move(run), .shared_bytes = bytes, .has_unknown_cost = true};
}

}  // namespace

OpKernel make_kernel(const KernelContext& context) {
  if (context.touches_empty_tensor()) return reference_kernel(context);
  for (const auto& make : kernel_table()[context.node().op]) {
    if (std::optional<OpKernel> kernel = make(context)) return std::move(*kernel);
  }
  return reference_kernel(context);
}

void expand_operators_without_kernels(Graph& graph) {
  expand_nodes(graph, [](const Node& node) {
    // Later passes form these three, and check what their kernels assume. One that exists already has not
    // been checked, so it is expanded.
    return kernel_table()[node.op].empty() ||
           node.op.is<ops::DynamicConv, ops::ChannelMean, ops::ElementwiseChain>();
  });
}

}  // namespace rq::cpu
