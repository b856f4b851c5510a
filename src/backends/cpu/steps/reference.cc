#include <new>

#include "backends/cpu/steps/steps.h"

namespace rq::cpu {

// The views are built in the step's scratch, so that a run allocates nothing for them.
Step reference_step(const Site& site) {
  const Node& node = site.node();
  std::vector<std::optional<Type>> operands(node.operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (site.has(i)) operands[i] = site.type(i);
  }
  std::vector<Type> results(node.results.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = site.result(i);
  const auto bytes =
      static_cast<int64_t>(operands.size() * sizeof(ConstView) + results.size() * sizeof(View));

  auto run = [op = node.op, place = describe(node), operands = std::move(operands),
              results = std::move(results)](const StepCall& call) {
    auto* in = reinterpret_cast<ConstView*>(call.shared);
    auto* out = reinterpret_cast<View*>(in + operands.size());
    for (size_t i = 0; i < operands.size(); ++i)
      new (in + i) ConstView(operands[i] ? ConstView(*operands[i], call.operands[i]) : ConstView());
    for (size_t i = 0; i < results.size(); ++i) new (out + i) View(results[i], call.results[i]);
    in_context([&] { return place; }, [&] { op.evaluate({{in, operands.size()}, {out, results.size()}}); });
  };
  return {.kernel = "reference", .run = std::move(run), .shared_bytes = bytes};
}

}  // namespace rq::cpu
