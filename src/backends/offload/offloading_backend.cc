#include "backends/offload/offloading_backend.h"

#include "backends/offload/device_check.h"
#include "backends/offload/region.h"
#include "backends/offload/verdict_cache.h"
#include "passes/composites/merge.h"
#include "plan/fit_to_target.h"

namespace rq {
namespace {

/// A graph's partitions once no region has a fault.
struct CheckedPartitions {
  Partitioning partitioning;
  /// The offloaded partitions, compiled.
  std::vector<CompiledPartition> regions;
  std::vector<RefusedNode> faults;
};

/// Extends each fault to the whole of its region.
std::vector<RefusedNode> whole_regions(const Partitioning& partitioning,
                                       std::span<const RefusedNode> faults) {
  std::vector<RefusedNode> nodes;
  for (const Partition& region : partitioning.partitions) {
    for (const RefusedNode& fault : faults) {
      if (std::ranges::find(region.nodes, fault.node) == region.nodes.end()) continue;
      Diagnostic refusal = fault.refusal;
      refusal.reason = "its region has too many faults to find each; at the last, " + refusal.reason;
      for (const NodeId id : region.nodes) nodes.push_back({id, refusal});
    }
  }
  return nodes;
}

class OffloadingBackend final : public Backend {
 public:
  OffloadingBackend(std::unique_ptr<Accelerator> accelerator, std::unique_ptr<Backend> host,
                    OffloadPolicy policy, Warnings& warnings)
      : accelerator_(std::move(accelerator)), host_(std::move(host)), policy_(policy), warnings_(warnings) {}

  std::string description() const override { return accelerator_->description(); }

  void prepare(Graph& graph) override { expand_composites(graph); }

  void lower(Graph& graph) override {
    for (const auto& [repair, nodes] : fit_to_target(graph, target(), policy_.min_partition_macs)) {
      if (repair.is_exact()) continue;
      warnings_.add(rq::format("for {}, a repair of {} {}; its error is {}", target().name(),
                               list_nodes(nodes), repair.summary, repair.error_bound));
    }
  }

  std::unique_ptr<Executable> compile(const Graph& graph) override {
    Partitioning by_rules = partition(graph, target(), policy_.min_partition_macs);
    if (policy_.no_fallback) require_no_fallback(graph, by_rules, target().name());
    warn_of_refusals(graph, by_rules);

    auto [partitioning, regions, faults] = check_or_recall(graph, std::move(by_rules));
    warn_of_faults(graph, partitioning, faults);
    regions_ += std::ssize(regions);
    std::vector<CompiledPartition> parts;
    parts.reserve(partitioning.partitions.size());
    for (auto region = regions.begin(); const Partition& each : partitioning.partitions) {
      parts.push_back(each.offloaded ? std::move(*region++) : compile_partition(graph, each.nodes, *host_));
    }
    return chain_partitions(graph, std::move(parts));
  }

 private:
  const Target& target() const { return accelerator_->target(); }

  CheckedPartitions check_or_recall(const Graph& graph, Partitioning by_rules) {
    const FaultPolicy policy = accelerator_->fault_policy();
    if (!policy.checks_results || policy.cache_folder.empty())
      return check(graph, std::move(by_rules), policy.checks_results, {});

    const int64_t min_macs = policy_.min_partition_macs.value_or(target().min_partition_macs());
    const CachedVerdict cached(policy.cache_folder, graph,
                               rq::format("{} {}", accelerator_->fingerprint(), min_macs));
    if (auto known = cached.read()) return check(graph, std::move(by_rules), false, std::move(*known));
    CheckedPartitions checked = check(graph, std::move(by_rules), true, {});
    // A driver that is out of memory now may work the next time.
    const auto has_failed = [](const RefusedNode& fault) {
      return fault.refusal.code == device_failure_rule;
    };
    if (std::ranges::any_of(checked.faults, has_failed)) return checked;
    try {
      if (!checked.regions.empty() || !checked.faults.empty()) cached.write(checked.faults);
    } catch (const Error& error) {
      warnings_.add(rq::format("the next load will check {} again: {}", target().backend(), error.what()));
    }
    return checked;
  }

  /// Keeping a node on the host cuts its region in two. The parts may be fused in new ways, so they are
  /// checked again, until a round finds nothing.
  CheckedPartitions check(const Graph& graph, Partitioning partitioning, bool runs_regions,
                          std::vector<RefusedNode> known) {
    DeviceCheck check(graph, *accelerator_, *host_, policy_.threads, runs_regions);
    std::vector<RefusedNode> faults;
    std::vector<RefusedNode> found = runs_regions ? check.faults_of_nodes(partitioning) : std::move(known);
    for (int round = 1;; ++round) {
      if (!found.empty()) {
        require_fallback_allowed(graph, found);
        faults.insert(faults.end(), found.begin(), found.end());
        partitioning = partition(graph, target(), policy_.min_partition_macs, faults);
      }
      Warnings of_regions;
      DeviceCheck::Regions regions = check.compile_regions(partitioning, regions_, of_regions);
      if (regions.faults.empty()) {
        for (std::string& sentence : of_regions.all()) warnings_.add(std::move(sentence));
        return {std::move(partitioning), std::move(regions.parts), std::move(faults)};
      }
      constexpr int most_rounds = 12;
      found = round < most_rounds ? std::move(regions.faults) : whole_regions(partitioning, regions.faults);
    }
  }

  void require_fallback_allowed(const Graph& graph, const std::vector<RefusedNode>& faults) const {
    if (policy_.no_fallback || !accelerator_->fault_policy().falls_back)
      require_no_fallback(graph, {.refused = faults}, target().name());
  }

  void warn_of_refusals(const Graph& graph, const Partitioning& partitioning) {
    const std::vector<RefusalGroup> groups = grouped_refusals(graph, partitioning);
    if (groups.empty()) return;
    warnings_.add(
        rq::format("{} of {} nodes stay on cpu, first {}: {}; 'requant explain --target {}' lists them",
                   partitioning.refused.size(), graph.nodes().size(), list_nodes(groups[0].nodes),
                   groups[0].refusal.reason, target().name()));
  }

  void warn_of_faults(const Graph& graph, const Partitioning& partitioning,
                      const std::vector<RefusedNode>& faults) {
    if (faults.empty()) return;
    for (const auto& [refusal, nodes] : grouped_refusals(graph, {.refused = faults})) {
      const std::string_view verb = refusal.code == wrong_result_rule ? "is wrong" : "fails";
      warnings_.add(rq::format("{} {} at {}, which therefore stays on cpu: {}", description(), verb,
                               list_nodes(nodes), refusal.reason));
    }
    if (partitioning.refused.size() == faults.size()) return;
    warnings_.add(rq::format("with what {} gets wrong, {} of {} nodes stay on cpu", target().backend(),
                             partitioning.refused.size(), graph.nodes().size()));
  }

  std::unique_ptr<Accelerator> accelerator_;
  std::unique_ptr<Backend> host_;
  OffloadPolicy policy_;
  Warnings& warnings_;
  /// How many regions the model's plans have had so far.
  int64_t regions_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_offloading_backend(std::unique_ptr<Accelerator> accelerator,
                                                 std::unique_ptr<Backend> host, OffloadPolicy policy,
                                                 Warnings& warnings) {
  return std::make_unique<OffloadingBackend>(std::move(accelerator), std::move(host), policy, warnings);
}

}  // namespace rq
