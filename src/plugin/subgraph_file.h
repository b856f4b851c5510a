// Some of ONNX Runtime's nodes as an ONNX model, so that the usual reader reads them.
#pragma once

#include <span>
#include <vector>

#include "formats/data_folder.h"
#include "plugin/ort.h"

namespace rq::plugin {

struct Subgraph {
  /// Producers first.
  std::vector<Ort::ConstNode> nodes{};
  /// What the nodes read from outside, apart from constants.
  std::vector<Ort::ConstValueInfo> inputs{};
  std::vector<Ort::ConstValueInfo> outputs{};
};

/// It owns a copy of the weights, which are external data and so have no limit on their size.
struct SubgraphFile {
  Bytes model;
  DataFolder weights;
};

/// What all subgraphs of one graph share.
struct GraphInfo {
  std::vector<Ort::OperatorSet> opsets;
  /// The body of a loop may get other extents than it declares.
  bool trusts_extents = false;
};

/// Fails on control flow, and on an input or output that the two runtimes do not hold alike.
SubgraphFile file_of(const Subgraph& subgraph, const GraphInfo& graph_info);

}  // namespace rq::plugin
