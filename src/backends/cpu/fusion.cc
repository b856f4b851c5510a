#include "backends/cpu/fusion.h"

#include <algorithm>

namespace rq::cpu {
namespace {

bool has_rows(const MadeNode& each) { return each.made.kernel.rows.has_value(); }

/// Drops the chain's last kernel that has rows, and the elementwise ones after it, which can be its riders.
std::span<const MadeNode> without_last_layer(std::span<const MadeNode> chain) {
  while (chain.size() > 1 && !has_rows(chain.back())) chain = chain.first(chain.size() - 1);
  return chain.first(chain.size() - 1);
}

}  // namespace

Fusion::Fusion(const BoundGraph& graph, std::span<const ValueId> owners, const CpuConfig& config)
    : graph_(graph), owners_(owners), config_(config), read_counts_(owners.size()) {
  for (const Node* node : graph.nodes) {
    for (const ValueId operand : node->operands) {
      if (needs_step(node) && operand != ValueId::none) ++read_counts_[index_of(owner_of(operand))];
    }
  }
  for (const Port& output : graph.graph().outputs()) ++read_counts_[index_of(owner_of(output.value))];
}

int64_t Fusion::reads_of(const Node& node, ValueId owner) const {
  return std::ranges::count_if(node.operands, [&](ValueId operand) { return owner_of(operand) == owner; });
}

bool Fusion::is_only_reader(const Node& node, ValueId owner) const {
  const int64_t reads = reads_of(node, owner);
  return reads > 0 && reads == read_counts_[index_of(owner)];
}

// With as many elements as the result, the operand is not broadcast, so their positions agree.
bool Fusion::follows_elementwise(const MadeNode& next, const Node& before) const {
  return next.made.kernel.run_range && !next.made.kernel.rows && reads_of(*next.node, before.result()) > 0 &&
         graph_.type(next.node->result()).element_count() == graph_.type(before.result()).element_count();
}

void Fusion::bring_rider_next(std::span<MadeNode> nodes) const {
  constexpr size_t farthest = 4;
  if (!nodes[0].made.kernel.takes_rider) return;
  const Node& carrier = *nodes[0].node;
  for (size_t i = 1; i < std::min(nodes.size(), farthest + 1) && !nodes[i].made.kernel.takes_rider; ++i) {
    if (reads_of(*nodes[i].node, carrier.result()) == 0) continue;
    if (follows_elementwise(nodes[i], carrier)) std::ranges::rotate(nodes.first(i), nodes.begin() + 1);
    return;
  }
}

bool Fusion::has_rider(std::span<const MadeNode> nodes) const {
  return nodes.size() > 1 && nodes[0].made.kernel.takes_rider &&
         follows_elementwise(nodes[1], *nodes[0].node);
}

bool Fusion::rides_in_place(std::span<const MadeNode> nodes) const {
  const ValueId between = nodes[0].node->result();
  return nodes[1].made.kernel.works_in_place &&
         graph_.type(between).dtype == graph_.type(nodes[1].node->result()).dtype &&
         is_only_reader(*nodes[1].node, between);
}

bool Fusion::is_large(ValueId value, double caches) const {
  return config_.chains_all || static_cast<double>(graph_.type(value).byte_count()) >=
                                   caches * static_cast<double>(config_.cache_bytes * config_.threads);
}

bool Fusion::can_chain(const MadeNode& next, const Node& before) const {
  const OpKernel& kernel = next.made.kernel;
  const ValueId between = before.result();
  if (!kernel.run_range || !is_only_reader(*next.node, between)) return false;
  if (!kernel.rows) return follows_elementwise(next, before);
  // Fetching a smaller tensor from the next cache costs less than working in bands does.
  return is_large(between, 2) &&
         std::ranges::none_of(std::span(next.node->operands).subspan(kernel.rows->operands),
                              [&](ValueId operand) { return owner_of(operand) == between; });
}

ChainMember Fusion::member_of(const MadeNode& each, ValueId previous) const {
  const Type& result = graph_.type(each.node->result());
  ChainMember member{&each.made.kernel, {}, result.element_count(), bytes_of(result.dtype)};
  for (const ValueId operand : each.node->operands)
    member.reads_previous.push_back(operand != ValueId::none && owner_of(operand) == previous);
  return member;
}

std::vector<ChainMember> Fusion::chain_at(std::span<const MadeNode> nodes) const {
  constexpr size_t longest = 16;
  size_t length = 1;
  while (nodes[0].made.kernel.run_range && length < std::min(nodes.size(), longest) &&
         can_chain(nodes[length], *nodes[length - 1].node))
    ++length;
  // After a kernel that can carry it, elementwise work is better off as a rider.
  const bool starts_elementwise = !nodes[0].made.kernel.rows && is_large(nodes[0].node->result(), 0.25);
  const auto is_more_than_riders = [&](std::span<const MadeNode> chain) {
    return chain.size() > 1 && (starts_elementwise || std::ranges::any_of(chain.subspan(1), has_rows));
  };
  for (nodes = nodes.first(length); is_more_than_riders(nodes); nodes = without_last_layer(nodes)) {
    std::vector<ChainMember> members(nodes.size());
    for (size_t i = 0; i < nodes.size(); ++i)
      members[i] = member_of(nodes[i], i == 0 ? ValueId::none : nodes[i - 1].node->result());
    if (suits_bands(members, config_)) return members;
  }
  return {};
}

}  // namespace rq::cpu
