#include "plugin/provider.h"

#include <charconv>

#include "plugin/claims.h"
#include "plugin/fused_node.h"

namespace rq::plugin {
namespace {

void set_option(Options& options, std::string_view key, const std::string& value) {
  if (key == "threads") {
    const char* end = value.data() + value.size();
    const std::from_chars_result read = std::from_chars(value.data(), end, options.threads);
    require(read.ec == std::errc() && read.ptr == end, "expected a number of threads, found {}",
            quote(value));
  } else {
    require(key == "isa", "expected an option of requant's provider (threads, isa), found {}", quote(key));
    options.isa = value;
  }
}

/// ONNX Runtime files a provider's options among the session's entries.
Options options_of(const OrtSessionOptions& session) {
  constexpr std::string_view prefix = "ep.requantexecutionprovider.";
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session, &entries));
  // ONNX Runtime takes the shapes of inner values from the file, where they are often stale.
  Options options{.threads = 0, .doubted = Doubted::extents};
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(prefix)) set_option(options, std::string_view(key).substr(prefix.size()), value);
  }
  return options;
}

}  // namespace

Provider::Provider(const OrtSessionOptions& session, const OrtLogger& logger)
    : OrtEp{}, options_(options_of(session)), logger_(&logger) {
  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp* /*self*/) noexcept { return provider_name; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* answer) noexcept {
    return as_status([&] { static_cast<Provider*>(self)->claim_nodes(Ort::ConstGraph(graph), *answer); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, size_t count,
               OrtNodeComputeInfo** results, OrtNode** /*context_nodes*/) noexcept {
    return as_status([&] { static_cast<Provider*>(self)->compile(graphs, nodes, count, results); });
  };
  ReleaseNodeComputeInfos = [](OrtEp* /*self*/, OrtNodeComputeInfo** nodes, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<FusedNode*>(nodes[i]);
  };
}

void Provider::claim_nodes(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo& answer) {
  graph_info_ = {graph.GetOperatorSets(), graph.GetParentNode() == nullptr};
  const Claims claims = claim(graph, graph_info_);
  const OrtNodeFusionOptions fusion{.ort_version_supported = ORT_API_VERSION,
                                    .drop_constant_initializers = true};
  for (const std::vector<Ort::ConstNode>& partition : claims.partitions) {
    const std::vector<const OrtNode*> nodes(partition.begin(), partition.end());
    Ort::ThrowOnError(
        Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(&answer, nodes.data(), nodes.size(), &fusion));
  }
  for (const std::string& sentence : claims.refusals) warn(sentence);
}

void Provider::compile(const OrtGraph** graphs, const OrtNode** nodes, size_t count,
                       OrtNodeComputeInfo** results) const {
  std::vector<std::unique_ptr<FusedNode>> fused(count);
  for (size_t i = 0; i < count; ++i) {
    fused[i] = std::make_unique<FusedNode>(Ort::ConstGraph(graphs[i]), Ort::ConstNode(nodes[i]), graph_info_,
                                           options_, callers_);
    for (const std::string& sentence : fused[i]->model().warnings()) warn(sentence);
  }
  for (size_t i = 0; i < count; ++i) results[i] = fused[i].release();
}

void Provider::warn(const std::string& sentence) const {
  Ort::ThrowOnError(
      logger_.LogMessage(ORT_LOGGING_LEVEL_WARNING, ORT_TSTR("requant"), 0, "", sentence.c_str()));
}

}  // namespace rq::plugin
