#include "backends/cpu/cpu_backend.h"

#include "backends/cpu/batch_parts.h"
#include "backends/cpu/constants.h"
#include "backends/cpu/dynamic_program.h"
#include "backends/cpu/operators/float_chain.h"
#include "backends/cpu/operators/kernel_table.h"
#include "backends/cpu/program_compiler.h"
#include "ir/regions.h"
#include "passes/composites/attention.h"
#include "passes/composites/patterns.h"
#include "passes/layout/layout.h"
#include "passes/lowering/lowering.h"
#include "passes/pass.h"

namespace rq {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const cpu::CpuConfig& config, std::shared_ptr<cpu::SharedWeights> shared)
      : config_(config), shared_(shared ? std::move(shared) : std::make_shared<cpu::SharedWeights>()) {}

  std::string description() const override { return rq::format("cpu ({})", config_.kernels->isa); }

  void prepare(Graph& graph) override {
    if (!shared_->spans_graphs && has_control_flow(graph)) shared_->spans_graphs = true;
  }

  void lower(Graph& graph) override {
    const auto defer_constants = [&](Graph& g) { cpu::defer_constants(g, *config_.kernels); };
    const Pass passes[] = {
        {"channels-last", to_channels_last},
        {"fuse-attention", fuse_attention},
        {"merge-composites", [](Graph& g) { merge_composites(g, composites::all()); }},
        {"merge-duplicates", merge_duplicates},
        {"expand-operators", cpu::expand_operators_without_kernels},
        {"expand-rare-forms", expand_rare_forms},
        {"hybrid-products-in-bytes", keep_hybrid_products_in_bytes},
        {"simplify-products", simplify_gemms},
        {"defer-constants", defer_constants},
        {"merge-image-composites", merge_image_composites},
        {"unsigned-activations", to_unsigned_activations},
        {"merge-tables", merge_tables},
        {"merge-moves", merge_moves},
        {"defer-constants", defer_constants},
        {"merge-elementwise-chains", cpu::merge_float_chains},
    };
    run_passes(graph, passes);
  }

  std::unique_ptr<Executable> compile(const Graph& graph) override {
    cpu::PackedWeights weights(graph, *shared_);
    BoundGraph bound(graph);
    const int64_t parts = cpu::split_batch(bound, config_);
    cpu::ProgramRecord record;
    std::unique_ptr<Executable> program = cpu::compile_program(bound, config_, weights, true, record);
    return parts == 1 ? std::move(program) : cpu::repeat_for_parts(std::move(program), bound, parts);
  }

  bool takes_dynamic_shapes() const override { return true; }
  std::unique_ptr<DynamicExecutable> compile_dynamic(const Graph& graph) override {
    return cpu::make_dynamic_program(graph, config_, *shared_);
  }

 private:
  cpu::CpuConfig config_;
  std::shared_ptr<cpu::SharedWeights> shared_;
};

}  // namespace

std::shared_ptr<cpu::SharedWeights> cpu::make_shared_weights() {
  auto shared = std::make_shared<SharedWeights>();
  shared->spans_graphs = true;
  return shared;
}

std::unique_ptr<Backend> make_cpu_backend(const cpu::CpuConfig& config,
                                          std::shared_ptr<cpu::SharedWeights> shared) {
  return std::make_unique<CpuBackend>(config, std::move(shared));
}

}  // namespace rq
