#include "runtime/backends.h"

#include "backends/cpu/cpu_backend.h"
#include "backends/nnapi/nnapi_accelerator.h"
#include "backends/offload/offloading_backend.h"
#include "backends/openvino/openvino_accelerator.h"
#include "backends/reference/reference_backend.h"
#include "kernels/dispatch.h"

namespace rq {
namespace {

/// Returns null if no accelerator has that name.
std::unique_ptr<Accelerator> make_accelerator(std::string_view name, const AcceleratorOptions& options) {
  if (name == "openvino") return openvino::make_accelerator(options);
  if (name == "nnapi") return nnapi::make_accelerator(options);
  return nullptr;
}

std::unique_ptr<Backend> make_host(const Options& options) {
  return make_cpu_backend({&kernels::select_kernels(options.isa), options.threads}, options.shared_weights);
}

}  // namespace

bool is_backend(std::string_view name) {
  return name == "cpu" || name == "reference" || name == "openvino" || name == "nnapi";
}

std::unique_ptr<Backend> make_backend(const Options& options, Warnings& warnings) {
  const std::string& name = options.backend;
  if (name == "cpu" || name == "reference") {
    options.settings.allow_only(name, {});
    return name == "cpu" ? make_host(options) : make_reference_backend();
  }
  const size_t colon = name.find(':');
  std::unique_ptr<Accelerator> accelerator =
      make_accelerator(name.substr(0, colon), {colon == std::string::npos ? "" : name.substr(colon + 1),
                                               options.threads, options.settings, &warnings});
  require(accelerator != nullptr,
          "expected the back end cpu, reference, openvino[:DEVICE] or nnapi[:DEVICE], found {}", quote(name));
  return make_offloading_backend(std::move(accelerator), make_host(options),
                                 {options.min_partition_macs, options.no_fallback, options.threads},
                                 warnings);
}

}  // namespace rq
