#include "backends/nnapi/nnapi_accelerator.h"

#include <sys/stat.h>

#include "backends/cpu/cpu_backend.h"
#include "backends/nnapi/built_model.h"
#include "backends/nnapi/compiled_region.h"
#include "backends/nnapi/edges.h"
#include "backends/nnapi/nnapi_target.h"
#include "backends/offload/relay.h"
#include "base/error.h"
#include "ir/subgraph.h"
#include "kernels/dispatch.h"

namespace rq::nnapi {
namespace {

/// The level's rules, and then the word of the chosen devices on each node.
class DeviceTarget final : public LevelTarget {
 public:
  explicit DeviceTarget(const Session& session) : LevelTarget(session.choice.level), session_(session) {}

 private:
  Verdict judge_translation(const Blueprint& alone) const override {
    const std::vector<Device>& devices = session_.choice.devices;
    // Otherwise the reference device is among them, and it says yes without looking.
    if (!session_.choice.is_restricted) return {};
    const std::vector<std::string_view> lacking = BuiltModel(session_.library, alone).lacking_on(devices);
    if (lacking.empty()) return {};
    return Refusal{
        "device", rq::format("this {} is not supported by {}", join(lacking, " and "), list_devices(devices)),
        "choose another device, or allow nnapi-reference"};
  }

  const Session& session_;
};

class NnapiAccelerator final : public Accelerator {
 public:
  explicit NnapiAccelerator(const AcceleratorOptions& options)
      : session_(std::make_shared<const Session>(read_configuration(options.settings), options.device)),
        target_(*session_),
        host_(make_cpu_backend({&kernels::select_kernels(""), options.threads})),
        warnings_(*options.warnings) {
    const std::string& cache = session_->configuration.cache;
    if (cache.empty()) return;
    // NNAPI would go on without a cache, and say nothing.
    struct stat status{};
    require(stat(cache.c_str(), &status) == 0 && S_ISDIR(status.st_mode),
            "expected a folder for NNAPI's cache, found none at {}", quote(cache));
    if (const Level level = session_->library.level(); level < 29)
      warnings_.add(
          rq::format("the cache is not used: it needs NNAPI level 29, and this is level {}", level));
  }

  std::string description() const override {
    const std::vector<Device>& devices = session_->choice.devices;
    return rq::format("nnapi (level {}{}{})", target_.level(), devices.empty() ? "" : ": ",
                      list_devices(devices));
  }

  const Target& target() const override { return target_; }

  std::unique_ptr<Executable> compile(const Graph& region) override {
    const Stages stages = stages_of(region);
    // Moves alone are at the edge of nothing, so they run where the partition says if they can.
    const std::vector<NodeId> all = region.nodes();
    const auto is_refused = [&](NodeId id) { return target_.judge_inside(region, region[id]).has_value(); };
    if (stages.inside.empty() && std::none_of(all.begin(), all.end(), is_refused))
      return compile_region(session_, region, warnings_);
    std::vector<Leg> legs;
    for (const std::vector<NodeId>* nodes : {&stages.before, &stages.inside, &stages.after}) {
      if (nodes->empty()) continue;
      Subgraph part = extract(region, *nodes);
      const bool is_on_host = nodes != &stages.inside;
      if (is_on_host) host_->lower(part.graph);
      legs.push_back(
          {is_on_host ? host_->compile(part.graph) : compile_region(session_, part.graph, warnings_),
           std::move(part.inputs), std::move(part.outputs)});
    }
    return make_relay(region, std::move(legs));
  }

 private:
  std::shared_ptr<const Session> session_;
  DeviceTarget target_;
  /// For the moves at a region's edges.
  std::unique_ptr<Backend> host_;
  Warnings& warnings_;
};

}  // namespace

std::unique_ptr<Accelerator> make_accelerator(const AcceleratorOptions& options) {
  return std::make_unique<NnapiAccelerator>(options);
}

}  // namespace rq::nnapi
