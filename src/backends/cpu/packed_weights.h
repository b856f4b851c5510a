// The packed forms of a graph's weights, which its plans for all shapes share.
#pragma once

#include <array>
#include <map>
#include <mutex>

#include "backends/cpu/packing/panel_memory.h"
#include "ir/graph.h"

namespace rq::cpu {

/// Tells apart the ways in which one node's weights can be packed. `choices` hold whatever the kernel chose
/// by the shapes.
struct PackedForm {
  std::string_view name;
  std::array<int64_t, 3> choices{};

  bool operator==(const PackedForm&) const = default;
};

/// Lets nodes that do the same arithmetic on equal weights share one packed form: the iterations of an
/// unrolled loop, or the branches of a condition. It keeps no form alive.
struct SharedWeights {
  /// Equal weights may turn up in different graphs. Otherwise only a constant with several readers is looked
  /// up.
  bool spans_graphs = false;
  /// Held while anything is packed.
  std::mutex packing;
  std::map<std::string, std::weak_ptr<const void>> by_contents;
};

/// Safe to use from several threads, of which one waits only for weights that nobody has packed yet.
class PackedWeights {
 public:
  /// Both must outlive it.
  PackedWeights(const Graph& graph, SharedWeights& shared);

  /// Calls `pack` if the node has no such form yet. A null result, for weights that do not suit it, is kept
  /// too.
  std::shared_ptr<const void> find_or_pack(const Node& node, const PackedForm& form,
                                           FunctionRef<std::shared_ptr<const void>()> pack);
  /// The node's name for messages, which is also made only once.
  std::shared_ptr<const std::string> place_of(const Node& node);

  /// Only for use within `pack`.
  PanelMemory& panel_memory() { return panel_memory_; }

 private:
  struct Forms {
    std::mutex lock;
    std::shared_ptr<const std::string> place;
    std::vector<std::pair<PackedForm, std::shared_ptr<const void>>> packed;
  };

  std::shared_ptr<const void> find_elsewhere_or_pack(const Node& node, const PackedForm& form,
                                                     FunctionRef<std::shared_ptr<const void>()> pack);
  std::string contents_of(const Node& node, const PackedForm& form);

  const Graph& graph_;
  SharedWeights& shared_;
  /// One for each node.
  std::vector<Forms> forms_;
  std::map<ValueId, size_t> hashes_;
  PanelMemory panel_memory_;
};

}  // namespace rq::cpu
