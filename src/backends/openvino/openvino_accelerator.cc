#include "backends/openvino/openvino_accelerator.h"

#include <algorithm>
#include <cstdio>

#include "backends/offload/region.h"
#include "backends/openvino/gemm.h"
#include "backends/openvino/library_search.h"
#include "backends/openvino/onnx_form.h"
#include "backends/openvino/openvino_target.h"
#include "backends/openvino/request_pool.h"
#include "base/cores.h"
#include "base/files.h"
#include "base/paths.h"
#include "base/stopwatch.h"
#include "base/warnings.h"
#include "passes/layout/layout.h"
#include "plan/node_names.h"

namespace rq::openvino {
namespace {

constexpr std::string_view npu_compiler = "libopenvino_intel_npu_compiler";

/// Warns if quantized GEMMs run in float, with their number and the first known reason.
void warn_of_float(const Graph& partition, const GemmKernelCounts& kernels, Warnings& warnings) {
  const std::vector<NodeId> gemms = integer_gemms(partition);
  const int64_t in_float = std::min(std::ssize(gemms) - kernels.in_8_bits, kernels.in_float);
  if (in_float <= 0) return;
  std::string sentence =
      rq::format("OpenVINO runs {} of {} in float", in_float, counted(gemms.size(), "quantized product"));
  for (const NodeId id : gemms) {
    const std::string reason = why_in_float(partition, partition[id]);
    if (reason.empty()) continue;
    sentence +=
        rq::format(", such as {}: {}", list_nodes({principal_origin(partition, partition[id])}), reason);
    break;
  }
  warnings.add(std::move(sentence));
}

/// Warns of the GEMMs whose accumulation could saturate, if there are any.
void warn_of_saturation(const Graph& partition, Saturating saturating, const GemmKernelCounts& kernels,
                        Warnings& warnings) {
  const std::vector<NodeId> exposed = gemms_that_may_saturate(partition, saturating);
  if (exposed.empty() || kernels.in_8_bits == 0) return;
  warnings.add(
      rq::format("on this processor OpenVINO's 8-bit sums can saturate where weights exceed "
                 "{}, as in {}; without --option saturation=warn they cannot",
                 largest_safe_weight, list_nodes(principal_origins(partition, exposed))));
}

class OpenVinoExecutable final : public Executable {
 public:
  /// `requests` is null if the partition was compiled for a device that is not here.
  OpenVinoExecutable(StepInfo step, std::unique_ptr<RequestPool> requests)
      : steps_{std::move(step)}, requests_(std::move(requests)) {}

  void run(const Invocation& invocation) const override {
    if (!requests_) fail("the model was compiled for an NPU, but this machine has none to run it on");
    Stopwatch stopwatch;
    requests_->run(invocation.inputs, invocation.outputs);
    if (!invocation.step_seconds.empty()) invocation.step_seconds[0] += stopwatch.lap();
  }

  int64_t arena_bytes() const override { return 0; }
  std::vector<StepInfo> steps() const override { return steps_; }

 private:
  std::vector<StepInfo> steps_;
  std::unique_ptr<RequestPool> requests_;
};

class OpenVino final : public Accelerator {
 public:
  explicit OpenVino(const AcceleratorOptions& options)
      : configuration_(OpenVinoOptions::from(options.settings)),
        device_(DeviceName::named(options.device)),
        target_(make_target(device_.kind, configuration_.disabled)),
        threads_(options.threads),
        library_(OpenVinoLibrary::open(find_library(configuration_.library))),
        has_device_(find_device()) {}

  std::string description() const override {
    return rq::format("openvino ({}, {})", escape(device_.name), library_.version());
  }
  const Target& target() const override { return *target_; }

  FaultPolicy fault_policy() const override {
    FaultPolicy policy = configuration_.faults;
    policy.checks_results = policy.checks_results && has_device_;
    return policy;
  }

  // The CPU device is forced to float32, where sums and approximated functions stay well within this error.
  double precision() const override { return is_cpu() ? 1e-4 : Accelerator::precision(); }

  std::string fingerprint() const override {
    const auto property = [&](const char* name) { return library_.property(device_.name, name); };
    constexpr std::array identifying = {"FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES", "GPU_UARCH_VERSION",
                                        "NPU_DRIVER_VERSION"};
    return rq::format("{} {} {} {} {} {} {} {}", description(), join(identifying, " ", property),
                      kernel_isa_cap(), static_cast<int>(saturating()), threads_,
                      configuration_.avoids_saturation, configuration_.strips_qdq,
                      join(configuration_.disabled, ",", to_text<Workaround>));
  }

  std::unique_ptr<Executable> compile(const Graph& partition, const RegionUse& use) override {
    Graph graph = partition;
    to_channels_first(graph);
    if (is_cpu()) to_kernel_signs(graph, configuration_.disabled);
    if (configuration_.avoids_saturation) avoid_saturation(graph, saturating());
    std::unique_ptr<RequestPool> requests = load(graph, use);

    StepInfo step = step_of_region(partition, "openvino " + escape(device_.name));
    if (!requests) {
      step.kernel += rq::format(", only compiled for {}", escape(configuration_.npu_platform));
    } else if (const GemmKernelCounts kernels = requests->gemm_kernels(); kernels.count() != 0) {
      step.kernel +=
          rq::format(", {} of {} in 8 bits", kernels.in_8_bits, counted(kernels.count(), "product"));
      if (!use.is_trial()) warn_of_float(graph, kernels, *use.warnings);
      if (!use.is_trial()) warn_of_saturation(graph, saturating(), kernels, *use.warnings);
    }
    return std::make_unique<OpenVinoExecutable>(std::move(step), std::move(requests));
  }

 private:
  bool is_cpu() const { return device_.kind == DeviceKind::cpu; }
  Saturating saturating() const { return is_cpu() ? saturating_kernels() : Saturating::none; }

  /// Returns whether the device is present. Only an NPU that is compiled for offline may be absent.
  bool find_device() const {
    const bool is_offline = !configuration_.npu_platform.empty();
    require(!is_offline || device_.kind == DeviceKind::npu,
            "expected the back end openvino:NPU with the option 'platform', found the device {}",
            escape(device_.name));
    // The CPU is always present, and listing the devices would start every driver.
    if (is_cpu()) return true;
    const std::vector<std::string> present = library_.devices();
    const auto is_wanted = [&](const std::string& name) {
      return name == device_.name || name == device_.name + ".0" || name + ".0" == device_.name;
    };
    if (std::ranges::any_of(present, is_wanted)) return true;
    require(is_offline,
            "expected the OpenVINO device {}, found only {}. Install its driver, or choose one of those{}",
            escape(device_.name), join(present, ", ", escape),
            device_.kind == DeviceKind::npu
                ? ". To compile without the device, name its platform, as in --option platform=4000"
                : "");
    return false;
  }

  Properties properties(const RegionUse& use) const {
    Properties properties = {{"PERFORMANCE_HINT", "LATENCY"}};
    if (!configuration_.faults.cache_folder.empty() && !use.is_trial())
      properties.emplace_back("CACHE_DIR", configuration_.faults.cache_folder);
    if (is_cpu()) {
      // Left alone it would compute in bfloat16 where it can, quantize float inputs of compressed weights,
      // and pin every copy of the model to the same cores.
      properties.insert(properties.end(), {{"INFERENCE_PRECISION_HINT", "f32"},
                                           {"DYNAMIC_QUANTIZATION_GROUP_SIZE", "0"},
                                           {"ENABLE_CPU_PINNING", "NO"},
                                           {"INFERENCE_NUM_THREADS", std::to_string(threads_)}});
    }
    if (!configuration_.npu_platform.empty()) {
      properties.insert(properties.end(),
                        {{"NPU_PLATFORM", configuration_.npu_platform}, {"NPU_COMPILER_TYPE", "PLUGIN"}});
    }
    return properties;
  }

  /// Null if the device is not here.
  std::unique_ptr<RequestPool> load(const Graph& graph, const RegionUse& use) const {
    const std::string onnx = onnx_for(device_.kind, graph, configuration_);
    export_as(use, "onnx", [&](const std::string& path) { write_file(path, onnx); });
    const std::shared_ptr<c::OvModel> model = library_.read(onnx);
    RequestPool::CompileFunction compile = [&library = library_, model, device = device_.name,
                                            settings = properties(use)] {
      return library.compile(*model, device, settings);
    };
    Owned<c::CompiledModel> compiled = with_compiler(compile);
    export_as(use, "blob", [&](const std::string& path) { write_blob(*compiled, path); });
    if (!has_device_) return nullptr;
    const int most_copies = is_cpu() ? std::max(available_cores() / threads_, 1) : 1;
    return std::make_unique<RequestPool>(library_, Boundary::of(graph), std::move(compiled),
                                         most_copies > 1 ? std::move(compile) : nullptr, most_copies);
  }

  static Owned<c::CompiledModel> with_compiler(const RequestPool::CompileFunction& compile) {
    try {
      return compile();
    } catch (const Error& error) {
      if (std::string_view(error.what()).find(npu_compiler) == std::string_view::npos) throw;
      throw SetupError(rq::format(
          "this OpenVINO has no NPU compiler of its own. With --option library=PATH, name one that has {}",
          npu_compiler));
    }
  }

  void export_as(const RegionUse& use, std::string_view extension,
                 FunctionRef<void(const std::string&)> write) const {
    if (configuration_.export_folder.empty() || use.is_trial()) return;
    std::error_code ignored;  // If it cannot be made, writing says why.
    std::filesystem::create_directory(path_from(configuration_.export_folder), ignored);
    try {
      write(rq::format("{}/region_{}.{}", configuration_.export_folder, use.number, extension));
    } catch (const Error& error) {
      throw SetupError(error.what());
    }
  }

  void write_blob(const c::CompiledModel& compiled, const std::string& path) const {
    const std::string unfinished = path + ".part";
    library_.check(library_.functions().compiled_model_export_model(&compiled, unfinished.c_str()),
                   "export the region");
    std::error_code error;
    std::filesystem::rename(path_from(unfinished), path_from(path), error);
    require(!error, "could not write {}", quote(path));
  }

  const OpenVinoOptions configuration_;
  const DeviceName device_;
  const std::unique_ptr<Target> target_;
  const int threads_;
  const OpenVinoLibrary& library_;
  const bool has_device_;
};

}  // namespace

std::unique_ptr<Accelerator> make_accelerator(const AcceleratorOptions& options) {
  return std::make_unique<OpenVino>(options);
}

}  // namespace rq::openvino
