// Operators that take indices or make them.
#include "formats/onnx/translators.h"
#include "ops/tensor/gather.h"

namespace rq::onnx {
namespace {

template <class AnyGather>
Outputs read_gather(NodeReader& node) {
  return {node.add(AnyGather{node.integer("axis", 0)}, {node.input(0), node.input(1)})};
}

Outputs read_gather_nd(NodeReader& node) {
  return {node.add(ops::GatherNd{node.integer("batch_dims", 0)}, {node.input(0), node.input(1)})};
}

}  // namespace

std::vector<Translator> indexing_translators() {
  return {
      {"Gather", read_gather<ops::Gather>},
      {"GatherElements", read_gather<ops::GatherElements>},
      {"GatherND", read_gather_nd},
  };
}

}  // namespace rq::onnx
