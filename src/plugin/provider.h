// The execution provider of one session.
#pragma once

#include "plugin/callers.h"
#include "plugin/subgraph_file.h"
#include "runtime/options.h"

namespace rq::plugin {

inline constexpr const char* provider_name = "RequantExecutionProvider";

class Provider : public OrtEp {
 public:
  /// Fails on a provider option that it does not know.
  Provider(const OrtSessionOptions& session, const OrtLogger& logger);

 private:
  void claim_nodes(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo& answer);
  void compile(const OrtGraph** graphs, const OrtNode** nodes, size_t count,
               OrtNodeComputeInfo** results) const;
  void warn(const std::string& sentence) const;

  Options options_;
  std::shared_ptr<Callers> callers_ = std::make_shared<Callers>();
  Ort::Logger logger_;
  /// Of the graph that was last offered. Its partitions are compiled next, and do not say where they lie.
  GraphInfo graph_info_{};
};

}  // namespace rq::plugin
