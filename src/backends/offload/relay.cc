#include "backends/offload/relay.h"

#include <cstring>
#include <unordered_map>

#include "base/checked.h"
#include "base/integers.h"
#include "plan/arena.h"

namespace rq {
namespace {

/// The arena holds room for one leg's pointers, then the tensors between legs and each leg's own arena.
class Relay final : public Executable {
 public:
  Relay(const Graph& graph, std::vector<Leg> legs) {
    for (size_t i = 0; const Port& input : graph.inputs()) slots_[input.value] = {Slot::In::input, i++};
    for (size_t i = 0; i < graph.outputs().size(); ++i) place_output(graph, i);

    std::vector<Block> blocks;
    size_t most_pointers = 0;
    for (Leg& leg : legs) {
      const auto now = std::ssize(legs_);
      const auto add_block = [&](int64_t bytes) {
        blocks.push_back({bytes, now, now});
        return Slot{Slot::In::block, blocks.size() - 1};
      };
      PlacedLeg placed{std::move(leg.executable), {}, leg.inputs.size()};
      for (const ValueId value : leg.inputs) {
        const Slot slot = placed.slots.emplace_back(slots_.at(value));
        if (slot.in == Slot::In::block) blocks[slot.index].last = now;
      }
      for (const ValueId value : leg.outputs) {
        if (!slots_.contains(value)) slots_[value] = add_block(graph.type(value).byte_count());
        placed.slots.push_back(slots_[value]);
      }
      placed.arena = add_block(placed.executable->arena_bytes());
      most_pointers = std::max(most_pointers, placed.slots.size());
      steps_.insert(steps_.end(), placed.executable->steps().begin(), placed.executable->steps().end());
      legs_.push_back(std::move(placed));
    }
    start_ = round_up(static_cast<int64_t>(most_pointers * sizeof(void*)), Buffer::alignment);
    layout_ = plan_arena(blocks, Buffer::alignment);
  }

  void run(const Invocation& invocation) const override {
    std::span<double> seconds = invocation.step_seconds;
    for (const PlacedLeg& leg : legs_) {
      const std::span pointers(reinterpret_cast<void**>(invocation.arena), leg.slots.size());
      for (size_t i = 0; i < pointers.size(); ++i) pointers[i] = address(leg.slots[i], invocation);
      const size_t timed = seconds.empty() ? 0 : leg.executable->steps().size();
      leg.executable->run({pointers.first(leg.input_count), pointers.subspan(leg.input_count),
                           static_cast<std::byte*>(address(leg.arena, invocation)), invocation.threads,
                           seconds.first(timed)});
      seconds = seconds.subspan(timed);
    }
    for (const Copy& copy : copies_)
      std::memcpy(invocation.outputs[copy.output], address(copy.from, invocation), copy.bytes);
  }

  int64_t arena_bytes() const override { return checked_add(start_, layout_.bytes); }
  const std::vector<StepInfo>& steps() const override { return steps_; }

 private:
  struct Slot {
    enum class In : uint8_t { input, output, constant, block };
    In in = In::block;
    size_t index = 0;
  };
  struct PlacedLeg {
    std::unique_ptr<Executable> executable;
    std::vector<Slot> slots;  ///< Its inputs, then its outputs.
    size_t input_count = 0;
    Slot arena{};
  };
  /// An output that is also an input, a constant or an earlier output.
  struct Copy {
    Slot from;
    size_t output;
    size_t bytes;
  };

  void place_output(const Graph& graph, size_t index) {
    const ValueId value = graph.outputs()[index].value;
    if (const Tensor* constant = graph.constant(value)) {
      slots_[value] = {Slot::In::constant, constants_.size()};
      constants_.push_back(constant->bytes());
    }
    const auto [entry, is_first] = slots_.try_emplace(value, Slot{Slot::In::output, index});
    const auto bytes = static_cast<size_t>(graph.type(value).byte_count());
    if (!is_first && bytes != 0) copies_.push_back({entry->second, index, bytes});
  }

  void* address(Slot slot, const Invocation& invocation) const {
    switch (slot.in) {
      case Slot::In::input: return const_cast<void*>(invocation.inputs[slot.index]);
      case Slot::In::output: return invocation.outputs[slot.index];
      case Slot::In::constant: return const_cast<std::byte*>(constants_[slot.index].data());
      case Slot::In::block: break;
    }
    return invocation.arena + start_ + layout_.offsets[slot.index];
  }

  std::unordered_map<ValueId, Slot> slots_;
  std::vector<PlacedLeg> legs_;
  std::vector<Copy> copies_;
  std::vector<Bytes> constants_;
  std::vector<StepInfo> steps_;
  ArenaLayout layout_;
  int64_t start_ = 0;
};

}  // namespace

std::unique_ptr<Executable> make_relay(const Graph& graph, std::vector<Leg> legs) {
  return std::make_unique<Relay>(graph, std::move(legs));
}

}  // namespace rq
