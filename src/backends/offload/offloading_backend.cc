#include "backends/offload/offloading_backend.h"

#include "backends/offload/region.h"
#include "plan/fit_to_target.h"
#include "plan/partition.h"

namespace rq {
namespace {

class OffloadingBackend final : public Backend {
 public:
  OffloadingBackend(std::unique_ptr<Accelerator> accelerator, std::unique_ptr<Backend> host,
                    OffloadPolicy policy, Warnings& warnings)
      : accelerator_(std::move(accelerator)), host_(std::move(host)), policy_(policy), warnings_(warnings) {}

  std::string description() const override { return accelerator_->description(); }

  void lower(Graph& graph) override {
    for (const auto& [repair, nodes] : fit_to_target(graph, target(), policy_.min_partition_macs)) {
      if (repair.is_exact()) continue;
      warnings_.add(rq::format("for {}, a repair of {} {}; its error is {}", target().name(),
                               list_nodes(nodes), repair.summary, repair.error_bound));
    }
  }

  std::unique_ptr<Executable> compile(const Graph& graph) override {
    const Partitioning partitioning = partition(graph, target(), policy_.min_partition_macs);
    if (policy_.no_fallback) require_no_fallback(graph, partitioning, target().name());
    warn_of_fallback(graph, partitioning);
    std::vector<Leg> legs;
    legs.reserve(partitioning.partitions.size());
    for (const Partition& part : partitioning.partitions) {
      legs.push_back(compile_leg(graph, part.nodes, [&](Graph& region) {
        return part.offloaded ? compile_offloaded(region) : compile_on_host(region);
      }));
    }
    return make_relay(graph, std::move(legs));
  }

 private:
  const Target& target() const { return accelerator_->target(); }

  std::unique_ptr<Executable> compile_on_host(Graph& region) {
    host_->lower(region);
    return host_->compile(region);
  }

  std::unique_ptr<Executable> compile_offloaded(Graph& region) {
    try {
      return accelerator_->compile(region);
    } catch (const Error& error) {
      if (policy_.no_fallback || !accelerator_->falls_back_after_failure()) throw;
      warnings_.add(rq::format("{}; it runs on cpu instead", error.what()));
    }
    return compile_on_host(region);
  }

  void warn_of_fallback(const Graph& graph, const Partitioning& partitioning) {
    const std::vector<RefusalGroup> groups = grouped_refusals(graph, partitioning);
    if (groups.empty()) return;
    warnings_.add(
        rq::format("{} of {} nodes stay on cpu, first {}: {}; 'requant explain --target {}' lists them",
                   partitioning.refused.size(), graph.nodes().size(), list_nodes(groups[0].nodes),
                   groups[0].refusal.reason, target().name()));
  }

  std::unique_ptr<Accelerator> accelerator_;
  std::unique_ptr<Backend> host_;
  OffloadPolicy policy_;
  Warnings& warnings_;
};

}  // namespace

std::unique_ptr<Backend> make_offloading_backend(std::unique_ptr<Accelerator> accelerator,
                                                 std::unique_ptr<Backend> host, OffloadPolicy policy,
                                                 Warnings& warnings) {
  return std::make_unique<OffloadingBackend>(std::move(accelerator), std::move(host), policy, warnings);
}

}  // namespace rq
