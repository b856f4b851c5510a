// Deciding which of ONNX Runtime's nodes requant runs, and in which partitions.
#pragma once

#include <string>
#include <vector>

#include "plugin/subgraph_file.h"

namespace rq::plugin {

struct Claims {
  /// No path leads out of one of these and back into it.
  std::vector<std::vector<Ort::ConstNode>> partitions{};
  /// A sentence for each kind of node that is left to ONNX Runtime.
  std::vector<std::string> refusals{};
};

Claims claim(const Ort::ConstGraph& graph, const GraphInfo& graph_info);

}  // namespace rq::plugin
