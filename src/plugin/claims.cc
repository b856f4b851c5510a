// The reader is the judge of what requant can run. Most graphs pass it whole. Otherwise each node is read by
// itself, with the types that ONNX Runtime has inferred, and the graph is cut as in plan/partition.cc.
// That file cuts requant's own graph, which has no place for a node that cannot be read.
#include "plugin/claims.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <unordered_map>

#include "formats/model_file.h"

namespace rq::plugin {
namespace {

/// Positions in the graph's list of nodes, in ascending order.
using NodeSet = std::vector<size_t>;

std::vector<Ort::ConstValueInfo> present(std::vector<Ort::ConstValueInfo> values) {
  std::erase_if(values, [](const Ort::ConstValueInfo& value) { return value == nullptr; });
  return values;
}

class Claimer {
 public:
  Claimer(const Ort::ConstGraph& graph, const GraphInfo& graph_info)
      : graph_info_(graph_info),
        nodes_(graph.GetNodes()),
        producers_(nodes_.size()),
        refusals_(nodes_.size()) {
    for (const Ort::ConstValueInfo& output : graph.GetOutputs()) uses_[output.GetName()].is_output = true;
    for (size_t index = 0; index < nodes_.size(); ++index) {
      for (const auto& reads : {present(nodes_[index].GetInputs()), nodes_[index].GetImplicitInputs()}) {
        for (const Ort::ConstValueInfo& read : reads) {
          Uses& uses = uses_[read.GetName()];
          uses.readers.push_back(index);
          if (uses.producer) producers_[index].push_back(*uses.producer);
        }
      }
      for (const auto& output : present(nodes_[index].GetOutputs())) uses_[output.GetName()].producer = index;
    }
  }

  Claims claim() {
    NodeSet all(nodes_.size());
    std::iota(all.begin(), all.end(), 0);
    if (all.empty()) return {};
    if (!refusal_of(all)) return {{nodes_}};
    for (const size_t index : all) refusals_[index] = refusal_of({index});
    Claims claims;
    for (const auto& [place, partition] : own_partitions()) {
      const std::optional<std::string> refusal = refusal_of(partition);
      for (const size_t index : partition) refusals_[index] = refusal;
      if (!refusal) claims.partitions.push_back(subgraph_of(partition).nodes);
    }
    claims.refusals = grouped_refusals();
    return claims;
  }

 private:
  struct Uses {
    std::optional<size_t> producer{};
    NodeSet readers{};
    bool is_output = false;
  };

  Subgraph subgraph_of(const NodeSet& set) const {
    const auto is_inside = [&](size_t index) { return std::ranges::binary_search(set, index); };
    Subgraph subgraph;
    std::set<std::string> listed;
    for (const size_t index : set) {
      subgraph.nodes.push_back(nodes_[index]);
      for (const Ort::ConstValueInfo& input : present(nodes_[index].GetInputs())) {
        const std::optional<size_t> producer = uses_.at(input.GetName()).producer;
        const bool is_fed = producer ? !is_inside(*producer) : !input.IsConstantInitializer();
        if (is_fed && listed.insert(input.GetName()).second) subgraph.inputs.push_back(input);
      }
      for (const Ort::ConstValueInfo& output : present(nodes_[index].GetOutputs())) {
        const Uses& uses = uses_.at(output.GetName());
        if (uses.is_output || !std::ranges::all_of(uses.readers, is_inside))
          subgraph.outputs.push_back(output);
      }
    }
    return subgraph;
  }

  std::optional<std::string> refusal_of(const NodeSet& set) const {
    try {
      for (const size_t index : set) {
        require(nodes_[index].GetSubgraphs().empty(), "only the nodes inside control flow are offered");
      }
      const SubgraphFile file = file_of(subgraph_of(set), graph_info_);
      // A session's threads share no state, and ONNX Runtime's users expect its seeds to hold.
      require(read_model(file.model, file.weights).states.empty(), "it draws random numbers");
      return std::nullopt;
    } catch (const Error& error) {
      return error.what();
    } catch (const Ort::Exception& error) {
      return escape(error.what());
    }
  }

  static bool is_own(size_t place) { return place % 2 == 1; }

  /// Partitions alternate between ONNX Runtime (even) and requant (odd). Each node first goes to the earliest
  /// one of its runtime that is not before any of its producers.
  std::map<size_t, NodeSet> own_partitions() const {
    std::vector<size_t> places(nodes_.size());
    std::vector<bool> is_from_constants(nodes_.size());
    for (size_t index = 0; index < nodes_.size(); ++index) {
      for (const size_t producer : producers_[index])
        places[index] = std::max(places[index], places[producer]);
      if (is_own(places[index]) == refusals_[index].has_value()) ++places[index];
      is_from_constants[index] =
          std::ranges::all_of(present(nodes_[index].GetInputs()), [&](const Ort::ConstValueInfo& input) {
            const std::optional<size_t> producer = uses_.at(input.GetName()).producer;
            return producer ? is_from_constants[*producer] : input.IsConstantInitializer();
          });
    }
    // A QDQ group is only one integer operator while it stays together, in either runtime. So weights and
    // DequantizeLinear wait for their first reader.
    std::vector<size_t> first_read(nodes_.size(), SIZE_MAX);
    for (size_t index = nodes_.size(); index-- > 0;) {
      const bool waits = is_from_constants[index] || nodes_[index].GetOperatorType() == "DequantizeLinear";
      if (waits && !refusals_[index] && first_read[index] != SIZE_MAX) places[index] = first_read[index];
      for (const size_t producer : producers_[index])
        first_read[producer] = std::min(first_read[producer], places[index]);
    }
    std::map<size_t, NodeSet> partitions;
    for (size_t index = 0; index < nodes_.size(); ++index) {
      if (is_own(places[index])) partitions[places[index]].push_back(index);
    }
    return partitions;
  }

  std::vector<std::string> grouped_refusals() const {
    std::map<std::string, NodeSet> kinds;
    for (size_t index = 0; index < nodes_.size(); ++index) {
      if (refusals_[index]) kinds[nodes_[index].GetOperatorType()].push_back(index);
    }
    std::vector<std::string> sentences;
    sentences.reserve(kinds.size());
    for (const auto& [kind, set] : kinds) {
      sentences.push_back(rq::format("requant leaves {} of {} to ONNX Runtime: {}",
                                     counted(set.size(), "node"), escape(kind), *refusals_[set[0]]));
    }
    return sentences;
  }

  const GraphInfo& graph_info_;
  std::vector<Ort::ConstNode> nodes_;
  std::vector<NodeSet> producers_;
  std::vector<std::optional<std::string>> refusals_;
  std::unordered_map<std::string, Uses> uses_;
};

}  // namespace

Claims claim(const Ort::ConstGraph& graph, const GraphInfo& graph_info) {
  return Claimer(graph, graph_info).claim();
}

}  // namespace rq::plugin
