#include "backends/cpu/program_compiler.h"

#include <algorithm>
#include <optional>

#include "backends/cpu/fusion.h"
#include "backends/cpu/tensor_parts.h"
#include "base/checked.h"
#include "base/interrupt.h"
#include "ir/type_inference.h"

namespace rq::cpu {
namespace {

class ProgramCompiler {
 public:
  ProgramCompiler(const BoundGraph& graph, const CpuConfig& config, PackedWeights& weights,
                  ProgramRecord& record)
      : graph_(graph),
        config_(config),
        weights_(weights),
        record_(record),
        owners_(graph.types().size()),
        places_(owners_.size()) {
    record.in_arena.resize(owners_.size());
    record.steps.assign(owners_.size(), -1);
  }

  std::unique_ptr<Program> compile(bool is_described) {
    find_owners();
    place_ports();
    parts_ = find_tensor_parts(graph_, owners_, record_.in_arena);
    reserve();
    append_steps();
    add_output_copies();
    choose_threads(*program_, record_.loads, config_);
    lay_out_arena();
    if (is_described) describe_steps();
    return std::move(program_);
  }

 private:
  TensorSlot& place_of(ValueId value) { return places_[index_of(owners_[index_of(value)])]; }

  /// A view, such as a reshape, shares its operand's memory. Its owner is the first value in the chain.
  void find_owners() {
    for (size_t i = 0; i < owners_.size(); ++i) owners_[i] = static_cast<ValueId>(i);
    for (const Node* node : graph_.nodes) {
      if (!needs_step(node)) owners_[index_of(node->result())] = owners_[index_of(node->operands[0])];
    }
  }

  void place_ports() {
    for (int32_t i = 0; const Port& input : graph_.graph().inputs())
      place_of(input.value) = {TensorSlot::Area::input, i++};
    for (int32_t i = 0; const Port& output : graph_.graph().outputs()) {
      if (is_unplaced_result(output.value)) place_of(output.value) = {TensorSlot::Area::output, i};
      ++i;
    }
    for (const Node* node : graph_.nodes) {
      for (const ValueId result : node->results)
        record_.in_arena[index_of(result)] = is_unplaced_result(result);
    }
  }

  void reserve() {
    size_t steps = 0;
    size_t places = 0;
    for (const Node* node : graph_.nodes) {
      steps += needs_step(node) ? 1 : 0;
      places += needs_step(node) ? node->operands.size() + node->results.size() : 0;
    }
    program_->placed_steps.reserve(steps);
    program_->own_kernels.reserve(steps);
    program_->own_places.reserve(places);
    record_.blocks.reserve(2 * steps);
    record_.loads.reserve(steps);
  }

  bool is_unplaced_result(ValueId value) {
    return place_of(value).area == TensorSlot::Area::nowhere && !graph_.is_known(owners_[index_of(value)]);
  }

  TensorSlot add_block(int64_t bytes) {
    const auto now = std::ssize(program_->placed_steps);
    record_.blocks.push_back({bytes, now, now});
    return {TensorSlot::Area::arena, static_cast<int32_t>(record_.blocks.size() - 1)};
  }

  TensorSlot add_constant(ValueId value) {
    const size_t index = program_->constants.size();
    if (!graph_.graph()[value].constant) record_.bound_constants.emplace_back(index, value);
    program_->constants.push_back(program_->own_constants.emplace_back(graph_.known(value)->bytes()).data());
    return {TensorSlot::Area::constant, static_cast<int32_t>(index)};
  }

  /// Returns the value's slot, allocating it on first use, and extends its lifetime to the current step.
  TensorSlot use(ValueId value) {
    int32_t byte_offset = 0;
    if (const auto part = parts_.find(owners_[index_of(value)]); part != parts_.end()) {
      value = part->second.whole;
      byte_offset = part->second.byte_offset;
    }
    TensorSlot& place = place_of(value);
    if (place.area == TensorSlot::Area::nowhere) {
      place = record_.in_arena[index_of(value)] ? add_block(graph_.type(value).byte_count() + arena_slack)
                                                : add_constant(owners_[index_of(value)]);
    }
    if (place.area == TensorSlot::Area::arena)
      record_.blocks[place.index].last = std::ssize(program_->placed_steps);
    return {place.area, place.index, place.byte_offset + byte_offset};
  }

  void append_steps() {
    nodes_.reserve(program_->placed_steps.capacity());
    for (const Node* node : graph_.nodes) {
      if (!needs_step(node)) continue;
      check_interrupt();
      in_context([&] { return describe(graph_.source_of(*node)); },
                 [&] {
                   nodes_.push_back(
                       {node, {graph_, KernelContext(config_, graph_, weights_, record_.in_arena, *node)}});
                 });
    }
    const Fusion fusion(graph_, owners_, config_);
    for (std::span rest(nodes_); !rest.empty();) {
      fusion.bring_rider_next(rest);
      const std::vector<ChainMember> chain = fusion.chain_at(rest);
      const size_t count = !chain.empty() ? chain.size() : fusion.has_rider(rest) ? 2 : 1;
      if (!chain.empty()) {
        append_chain(rest.first(count), chain);
      } else {
        if (count == 2 && fusion.rides_in_place(rest))
          place_of(rest[0].node->result()) = use(rest[1].node->result());
        append_step(rest[0], count == 2 ? &rest[1] : nullptr);
      }
      rest = rest.subspan(count);
    }
  }

  /// An operand that is packed has no place, and nor has a tensor inside a chain.
  void place_tensors(const MadeNode& each, const ChainMember* member = nullptr, bool is_last = true) {
    const Node& node = *each.node;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const bool is_placed = node.operands[i] != ValueId::none && i < each.made.kernel.packed_from &&
                             (member == nullptr || !member->reads_previous[i]);
      program_->own_places.push_back(is_placed ? use(node.operands[i]) : TensorSlot());
    }
    for (const ValueId result : node.results)
      program_->own_places.push_back(is_last ? use(result) : TensorSlot());
    record_.steps[index_of(node.result())] = static_cast<int32_t>(program_->placed_steps.size());
  }

  PlacedKernel keep_kernel(OpKernel& kernel, size_t first_place, size_t operand_count) {
    return {&program_->own_kernels.emplace_back(std::move(kernel)),
            std::span(program_->own_places).subspan(first_place), static_cast<uint32_t>(operand_count)};
  }

  PlacedKernel place_kernel(MadeNode& each) {
    const size_t first = program_->own_places.size();
    place_tensors(each);
    return keep_kernel(each.made.kernel, first, each.node->operands.size());
  }

  void append_chain(std::span<const MadeNode> nodes, std::span<const ChainMember> members) {
    const size_t first = program_->own_places.size();
    double cycles = 0;
    for (size_t i = 0; i < nodes.size(); ++i) {
      place_tensors(nodes[i], &members[i], i + 1 == nodes.size());
      cycles += nodes[i].made.cycles;
    }
    MadeKernel made(band_chain_kernel(members, cycles, config_), {cycles, nodes.front().made.load.bytes},
                    cycles, config_.threads);
    PlacedStep step{keep_kernel(made.kernel, first, program_->own_places.size() - first)};
    step.is_fused = true;
    finish_step(step, made);
  }

  void append_step(MadeNode& main, MadeNode* rider) {
    MadeKernel& made = main.made;
    PlacedStep step{place_kernel(main)};
    if (rider != nullptr) {
      step.rider = place_kernel(*rider);
      step.is_fused = true;
      made.scratch_block_bytes = checked_add(made.scratch_block_bytes, rider->made.scratch_block_bytes);
      made.cycles += rider->made.cycles;
      if (made.load.cycles > 0) made.load.cycles += rider->made.cycles;
    }
    finish_step(step, made);
  }

  void finish_step(PlacedStep& step, const MadeKernel& made) {
    record_.loads.push_back(made.load);
    most_pointers_ = std::max(most_pointers_, step.places.size() + step.rider.places.size());
    if (made.scratch_block_bytes != 0) step.scratch = add_block(made.scratch_block_bytes);
    step.checks_interrupt = is_check_due(made.cycles, made.load.bytes) || step.kernel->has_unknown_cost;
    program_->placed_steps.push_back(step);
  }

  /// A step can be as short as reading the clock, so a run checks for an interrupt only after enough work.
  bool is_check_due(double cycles, double bytes) {
    constexpr double work_between_checks = 1e7;
    unchecked_work_ += cycles + bytes;
    if (unchecked_work_ < work_between_checks) return false;
    unchecked_work_ = 0;
    return true;
  }

  void add_output_copies() {
    for (size_t i = 0; i < graph_.graph().outputs().size(); ++i) {
      const ValueId value = graph_.graph().outputs()[i].value;
      const TensorSlot place = use(value);
      if (place.area != TensorSlot::Area::output || std::cmp_not_equal(place.index, i))
        program_->copies.push_back({place, i, static_cast<size_t>(graph_.type(value).byte_count())});
    }
  }

  void lay_out_arena() {
    ArenaLayout layout = plan_arena(record_.blocks, Buffer::alignment);
    const int64_t start = round_up(static_cast<int64_t>(most_pointers_ * sizeof(void*)), Buffer::alignment);
    for (int64_t& offset : layout.offsets) offset += start;
    program_->offsets = std::move(layout.offsets);
    program_->bytes = start + layout.bytes;
  }

  void add_to_description(const Node& node, StepInfo& info) const {
    for (const Origin& origin : graph_.source_of(node).origins) {
      if (std::ranges::count(info.origins, origin) == 0) info.origins.push_back(origin);
    }
    info.result = graph_.type(node.result());
    info.macs += node.op.macs(NodeTypes(graph_.types(), node));
  }

  void describe_steps() {
    // A block that is copied to an output lives one step past the last.
    std::vector<int64_t> change(program_->placed_steps.size() + 2);
    for (const Block& block : record_.blocks) {
      change[block.first] += block.bytes;
      change[block.last + 1] -= block.bytes;
    }
    int64_t live = 0;
    for (const auto& [node, made] : nodes_) {
      const auto step = static_cast<size_t>(record_.steps[index_of(node->result())]);
      if (step == program_->infos.size()) {
        live += change[step];
        const PlacedStep& placed = program_->placed_steps[step];
        const std::string rider = placed.rider.kernel != nullptr ? " + " + placed.rider.kernel->name : "";
        program_->infos.push_back({graph_.source_of(*node).origins,
                                   std::string(node->op.name()),
                                   placed.kernel->name + rider,
                                   {},
                                   0,
                                   live});
      }
      add_to_description(*node, program_->infos.back());
    }
  }

  const BoundGraph& graph_;
  const CpuConfig& config_;
  PackedWeights& weights_;
  ProgramRecord& record_;
  std::vector<ValueId> owners_;
  std::vector<TensorSlot> places_;
  std::map<ValueId, TensorPart> parts_;
  /// Those that need a step, in the order of their steps once these exist.
  std::vector<MadeNode> nodes_;
  size_t most_pointers_ = 0;
  double unchecked_work_ = 0;
  std::unique_ptr<Program> program_ = std::make_unique<Program>();
};

}  // namespace

void choose_threads(Program& program, std::span<const StepLoad> loads, const CpuConfig& config) {
  if (config.threads == 1) return;
  const std::vector<bool> divided = choose_threaded_steps(loads, config);
  for (size_t i = 0; i < divided.size(); ++i) program.placed_steps[i].uses_threads = divided[i];
}

std::unique_ptr<Program> compile_program(const BoundGraph& graph, const CpuConfig& config,
                                         PackedWeights& weights, bool is_described, ProgramRecord& record) {
  return ProgramCompiler(graph, config, weights, record).compile(is_described);
}

}  // namespace rq::cpu
