// Chooses the successive kernels that make one step: a kernel with its rider, or a chain that runs in bands.
#pragma once

#include "backends/cpu/band_chain.h"
#include "backends/cpu/made_kernel.h"

namespace rq::cpu {

/// Each question is about the start of `nodes`, which are all that have no step yet.
class Fusion {
 public:
  /// `owners` has, for each value, the one that it is a view of, or else itself.
  Fusion(const BoundGraph& graph, std::span<const ValueId> owners, const CpuConfig& config);

  /// Lets the short steps between a kernel and its rider go first, such as one that works out the rider's
  /// scales.
  void bring_rider_next(std::span<MadeNode> nodes) const;
  /// Empty if no chain pays.
  std::vector<ChainMember> chain_at(std::span<const MadeNode> nodes) const;
  bool has_rider(std::span<const MadeNode> nodes) const;
  /// Whether the result that the rider takes needs no memory of its own.
  bool rides_in_place(std::span<const MadeNode> nodes) const;

 private:
  ValueId owner_of(ValueId value) const { return value == ValueId::none ? value : owners_[index_of(value)]; }
  int64_t reads_of(const Node& node, ValueId owner) const;
  bool is_only_reader(const Node& node, ValueId owner) const;
  bool follows_elementwise(const MadeNode& next, const Node& before) const;
  /// Whether each thread's share of the tensor is at least `caches` times the second-level cache.
  bool is_large(ValueId value, double caches) const;
  bool can_chain(const MadeNode& next, const Node& before) const;
  ChainMember member_of(const MadeNode& each, ValueId previous) const;

  const BoundGraph& graph_;
  std::span<const ValueId> owners_;
  const CpuConfig& config_;
  /// For each owner, how many operands of steps and outputs of the graph refer to it.
  std::vector<int32_t> read_counts_;
};

}  // namespace rq::cpu
