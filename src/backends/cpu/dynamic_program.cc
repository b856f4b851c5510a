// Compiling a graph for each new shape, where possible by patching the program for an earlier one.
//
// From one token to the next, a decoder changes only where it appends to its cache and attends to it. Those
// few steps get new kernels, and their blocks that have grown move to the end of the arena. Everything else
// is shared.
#include "backends/cpu/dynamic_program.h"

#include <mutex>

#include "backends/cpu/batch_parts.h"
#include "backends/cpu/bound_moves.h"
#include "backends/cpu/program_compiler.h"
#include "base/checked.h"

namespace rq::cpu {
namespace {

/// A program that was compiled whole.
struct BaseProgram {
  explicit BaseProgram(std::shared_ptr<const BoundGraph> from)
      : bound(from), merged(std::move(from)), producers(merged.types().size()) {}

  std::shared_ptr<const BoundGraph> bound;
  BoundGraph merged;
  /// Null for a value that no run needs.
  std::vector<const Node*> producers;
  ProgramRecord record;
  std::shared_ptr<const Program> program;
};

class ProgramPatcher {
 public:
  ProgramPatcher(const BaseProgram& base, const std::shared_ptr<const BoundGraph>& bound,
                 const CpuConfig& config, PackedWeights& weights)
      : base_(base), graph_(bound), config_(config), weights_(weights), loads_(base.record.loads) {
    graph_.nodes.clear();
    for (const size_t position : bound->rebound) {
      const Node* node = bound->nodes[position];
      if (base.producers[index_of(node->result())] != nullptr) graph_.nodes.push_back(node);
    }
    std::vector<const Node*> producers = base.producers;
    merge_bound_moves(graph_, producers);
    program_->base = base.program;
    program_->placed_steps = base.program->placed_steps;
    program_->copies = base.program->copies;
    program_->offsets = base.program->offsets;
    program_->constants = base.program->constants;
    program_->own_kernels.reserve(graph_.nodes.size());
  }

  /// Null if the steps would not be the same ones, on the same tensors, or if the arena would be far too
  /// large.
  std::shared_ptr<const Program> patched() && {
    for (const Node* node : graph_.nodes) {
      if (!in_context([&] { return describe(graph_.source_of(*node)); }, [&] { return replace_step(*node); }))
        return nullptr;
    }
    if (shrinks_far_) return nullptr;
    for (const auto& [index, value] : base_.record.bound_constants)
      program_->constants[index] = program_->own_constants.emplace_back(graph_.known(value)->bytes()).data();
    for (OutputCopy& copy : program_->copies)
      copy.bytes = static_cast<size_t>(graph_.type(graph_.graph().outputs()[copy.output].value).byte_count());
    const ArenaLayout layout = plan_arena(moved_, Buffer::alignment);
    for (size_t i = 0; i < moved_.size(); ++i)
      program_->offsets[moved_indices_[i]] = base_.program->bytes + layout.offsets[i];
    program_->bytes = checked_add(base_.program->bytes, layout.bytes);
    choose_threads(*program_, loads_, config_);
    return std::move(program_);
  }

 private:
  bool replace_step(const Node& node) {
    const Node* before = base_.producers[index_of(node.result())];
    if (before == nullptr || before->operands != node.operands || before->results != node.results ||
        (before->op.kind() == Kind::view) != (node.op.kind() == Kind::view))
      return false;
    const int32_t index = base_.record.steps[index_of(node.result())];
    if (index < 0) return true;
    PlacedStep& step = program_->placed_steps[index];
    if (step.is_fused) return false;
    MadeKernel made(graph_, KernelContext(config_, graph_, weights_, base_.record.in_arena, node));
    if (made.kernel.packed_from != step.kernel->packed_from) return false;
    step.kernel = &program_->own_kernels.emplace_back(std::move(made.kernel));
    step.checks_interrupt |= step.kernel->has_unknown_cost;
    loads_[index] = made.load;
    for (size_t i = 0; i < node.results.size(); ++i) {
      const TensorSlot place = step.places[node.operands.size() + i];
      if (place.area == TensorSlot::Area::arena)
        make_room(place.index, graph_.type(node.results[i]).byte_count() + arena_slack);
    }
    if (step.scratch.area == TensorSlot::Area::arena) make_room(step.scratch.index, made.scratch_block_bytes);
    return step.scratch.area == TensorSlot::Area::arena || made.scratch_block_bytes == 0;
  }

  void make_room(int32_t index, int64_t bytes) {
    const Block& block = base_.record.blocks[index];
    shrinks_far_ |= block.bytes > (1 << 20) && block.bytes / 2 > bytes;
    if (bytes <= block.bytes) return;
    moved_.push_back({bytes, block.first, block.last});
    moved_indices_.push_back(index);
  }

  const BaseProgram& base_;
  BoundGraph graph_;
  const CpuConfig& config_;
  PackedWeights& weights_;
  std::vector<StepLoad> loads_;
  std::vector<Block> moved_;
  std::vector<int32_t> moved_indices_;
  bool shrinks_far_ = false;
  std::shared_ptr<Program> program_ = std::make_shared<Program>();
};

class DynamicProgram final : public DynamicExecutable {
 public:
  DynamicProgram(const Graph& graph, const CpuConfig& config, SharedWeights& shared)
      : config_(config), weights_(graph, shared) {}

  std::shared_ptr<const BoundGraph> base() override {
    const std::shared_ptr<const BaseProgram> base = latest_base();
    return base ? base->bound : nullptr;
  }

  std::shared_ptr<const Executable> bind(std::shared_ptr<const BoundGraph> graph,
                                         bool is_described) override {
    const std::shared_ptr<const BaseProgram> base = latest_base();
    if (base && graph->base() == base->bound.get() && !is_described) {
      std::shared_ptr<const Program> program = ProgramPatcher(*base, graph, config_, weights_).patched();
      if (program) return program;
    }
    // A binding that is built on another becomes no base, or there would be ever longer chains of them.
    const bool is_whole = graph->base()->base() == nullptr;
    auto made = std::make_shared<BaseProgram>(std::move(graph));
    made->merged.drop_unneeded_nodes();
    merge_bound_moves(made->merged, made->producers);
    made->merged.drop_unneeded_nodes();
    const int64_t parts = split_batch(made->merged, config_);
    made->program = compile_program(made->merged, config_, weights_, is_described, made->record);
    std::shared_ptr<const Executable> executable = made->program;
    if (parts > 1) executable = repeat_for_parts(executable, made->merged, parts);
    if (parts > 1 || !is_whole) made = nullptr;
    const std::lock_guard held(lock_);
    std::swap(base_, made);
    return executable;
  }

 private:
  std::shared_ptr<const BaseProgram> latest_base() {
    const std::lock_guard held(lock_);
    return base_;
  }

  CpuConfig config_;
  PackedWeights weights_;
  /// Held only to read or swap the pointer.
  std::mutex lock_;
  std::shared_ptr<BaseProgram> base_;
};

}  // namespace

std::unique_ptr<DynamicExecutable> make_dynamic_program(const Graph& graph, const CpuConfig& config,
                                                        SharedWeights& shared) {
  return std::make_unique<DynamicProgram>(graph, config, shared);
}

}  // namespace rq::cpu
