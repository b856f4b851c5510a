// One partition, loaded as a model, which ONNX Runtime runs as one node.
#pragma once

#include <memory>
#include <vector>

#include "plugin/callers.h"
#include "plugin/subgraph_file.h"

namespace rq::plugin {

/// Any number of threads may run it at once.
class FusedNode : public OrtNodeComputeInfo {
 public:
  /// `graph` holds the nodes that `node` replaces.
  FusedNode(const Ort::ConstGraph& graph, const Ort::ConstNode& node, const GraphInfo& graph_info,
            const Options& options, std::shared_ptr<Callers> callers);

  const Model& model() const { return *model_; }

 private:
  void run(const Ort::KernelContext& call);

  std::shared_ptr<const Model> model_;
  /// For each of the model's inputs, its position among the node's.
  std::vector<size_t> input_places_;
  std::shared_ptr<Callers> callers_;
};

}  // namespace rq::plugin
