#include "backends/openvino/openvino_target.h"

#include "backends/openvino/rules.h"
#include "plan/repairs.h"

namespace rq::openvino {
namespace {

class DeviceTarget final : public Target {
 public:
  explicit DeviceTarget(DeviceKind device) : device_(device) {}

  std::string name() const override { return "openvino-" + to_text(device_); }
  std::string backend() const override { return "openvino"; }

  Verdict judge(const Graph& graph, const Node& node) const override {
    return judge_node(device_, graph, node);
  }
  std::vector<Repair> repairs() const override {
    std::vector<Repair> list = {repairs::crop_by_slicing(), repairs::unroll_wrapped_padding()};
    // The NPU's compiler is not known to take what this one builds.
    if (device_ != DeviceKind::npu) list.push_back(repairs::join_computed_border());
    return list;
  }

  // A call costs the CPU device some tens of microseconds, and the others a round trip through a driver.
  int64_t min_partition_macs() const override { return device_ == DeviceKind::cpu ? 100'000 : 1'000'000; }
  bool needs_fixed_shapes() const override { return device_ == DeviceKind::npu; }

  std::vector<std::string> unchecked_rules() const override {
    std::vector<std::string> rules = {
        "OpenVINO decides which layers get 8-bit kernels only when it compiles them.",
        "OpenVINO computes plain 64-bit integers in 32 bits or fewer, so their values must be small.",
        "OpenVINO has rules of its own for NaN, for infinities and for an index that is out of range."};
    switch (device_) {
      case DeviceKind::cpu:
        rules.emplace_back(
            "On x86 without VNNI its 8-bit sums can saturate, unless saturation=avoid is set.");
        break;
      case DeviceKind::gpu:
        rules.emplace_back("The GPU computes floats in 16 bits, so their values must lie within 65504.");
        break;
      case DeviceKind::npu:
        rules.emplace_back("The NPU computes floats in 16 bits, so their values must lie within 65504.");
        rules.emplace_back(
            "The NPU's compiler has limits of its own on operators, attributes and sizes, which differ by "
            "platform and driver.");
        break;
    }
    return rules;
  }

 private:
  DeviceKind device_;
};

}  // namespace

std::unique_ptr<Target> make_target(DeviceKind device) { return std::make_unique<DeviceTarget>(device); }

std::unique_ptr<Target> target_named(const std::string& name, const Settings& settings) {
  for (const DeviceKind device : {DeviceKind::cpu, DeviceKind::gpu, DeviceKind::npu}) {
    std::unique_ptr<Target> target = make_target(device);
    if (target->name() != name) continue;
    Configuration::from(settings);
    return target;
  }
  return nullptr;
}

}  // namespace rq::openvino
