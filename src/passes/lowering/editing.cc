#include "passes/lowering/editing.h"

#include <numeric>

#include "ops/quant/dynamic_quantize.h"
#include "ops/quant/lookup.h"
#include "ops/quant/quantize.h"

namespace rq::lowering {

bool is_rearranged_constant(const Graph& graph, ValueId value) {
  constexpr int longest_chain = 8;
  for (int i = 0;
       i < longest_chain && graph.producer(value) != nullptr && graph.producer(value)->operands.size() == 1;
       ++i) {
    value = graph.producer(value)->operands[0];
  }
  return static_cast<bool>(graph[value].constant);
}

bool maps_first_operand(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Lookup, ops::Reinterpret, ops::DynamicQuantize>()) return true;
  return node.op.is<ops::Quantize, ops::Dequantize, ops::Requantize>() &&
         std::all_of(node.operands.begin() + 1, node.operands.end(), [&](ValueId parameter) {
           return parameter == ValueId::none || graph.type(parameter).element_count() == 1;
         });
}

Tensor every_byte(const Type& encoding) {
  return Tensor::make(encoding.with_shape({256}), [](const View& values) {
    const std::span<uint8_t> bytes = values.as<uint8_t>();
    std::iota(bytes.begin(), bytes.end(), static_cast<uint8_t>(range_of(values.element()).min));
  });
}

}  // namespace rq::lowering
