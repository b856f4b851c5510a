// The body of a chain becomes a list of calls to the ordinary loops, so the bytes are theirs. Each call reads
// and writes slots: first the operands' blocks, then a few temporary ones, which are used again once read.
// Arithmetic whose result only the next node reads joins that node's call, and so stays in registers.
#include "backends/cpu/operators/float_chain.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/integer_types.h"
#include "backends/cpu/operators/elementwise.h"
#include "backends/cpu/operators/floats.h"
#include "backends/cpu/operators/kernel_table.h"
#include "ops/fused.h"
#include "ops/math/binary.h"
#include "ops/math/unary.h"
#include "passes/lowering/lowering.h"

namespace rq::cpu {
namespace {

bool is_plain_byte(const Type& type) { return type.dtype == DType::u8 && type.quantization.is_per_tensor(); }

bool has_chain_step(const Graph& graph, const Node& node) {
  if (node.op.kind() == Kind::conversion && node.operands.size() == 1) {
    const Type& x = graph.type(node.operands[0]);
    const Type& y = graph.type(node.result());
    if (node.op.is<ops::Quantize>()) return x.dtype == DType::f32 && is_plain_byte(y);
    return node.op.is<ops::Dequantize>() && is_plain_byte(x);
  }
  if (node.op.kind() != Kind::elementwise || !node.attribute_inputs.empty() ||
      graph.type(node.result()).dtype != DType::f32)
    return false;
  if (node.op.is<ops::Cast>()) return storage_of(graph.type(node.operands[0]).dtype).has_value();
  const auto* binary = node.op.as<ops::Binary>();
  if (binary != nullptr && binary->function == ops::BinaryFunction::pow) {
    const Value& exponent = graph[node.operands[1]];
    return exponent.constant && exponent.type.element_count() == 1 &&
           std::isfinite(exponent.constant.view().number(0));
  }
  return float_unary_of(node.op) || float_operation_of(node.op);
}

class ChainProgram {
 public:
  explicit ChainProgram(const KernelContext& context) : kernels_(&context.kernels()) {
    const Graph& body = *context.node().op.body();
    std::vector<uint8_t> slots(body.value_count());
    for (uint8_t i = 0; const Port& input : body.inputs()) slots[index_of(input.value)] = i++;
    std::vector<uint8_t> unused;
    ValueId latest = ValueId::none;
    for (const NodeId id : body.nodes()) {
      const Node& node = body[id];
      const ValueId a = node.operands.front();
      const ValueId b = node.operands.back();
      const LoopCall call = call_for(context, node.op, slots[index_of(a)], slots[index_of(b)]);
      if (!(a == latest || b == latest) || body[latest].readers.size() != 1 ||
          (node.operands.size() == 2 && a == b) || !join(call, a != latest))
        calls_.push_back(call);
      if (unused.empty()) unused.push_back(static_cast<uint8_t>(first_temporary + temporaries_++));
      calls_.back().out = slots[index_of(latest = node.result())] = unused.back();
      unused.pop_back();
      const auto is_last_read = [&](ValueId value) {
        return body[value].producer != NodeId::none &&
               std::ranges::none_of(body[value].readers, [&](NodeId reader) { return reader > id; });
      };
      if (is_last_read(a)) unused.push_back(slots[index_of(a)]);
      if (b != a && is_last_read(b)) unused.push_back(slots[index_of(b)]);
      cycles_per_element_ += call.loop == LoopCall::Loop::steps ? 0.15 : 0.5;
    }
    for (size_t i = 0; context.has(i); ++i) scalars_ |= uint64_t{context.type(i).element_count() == 1} << i;
    for (const LoopCall& call : calls_) {
      if (call.loop != LoopCall::Loop::steps) scalars_ &= ~(uint64_t{1} << call.a);
    }
  }

  /// The operands of one element that no loop needs spread over a block.
  uint64_t scalars() const { return scalars_; }
  double cycles_per_element() const { return cycles_per_element_; }
  /// Only the last call writes the result, and only a power reads its operand after it has written.
  bool works_in_place() const { return calls_.back().loop != LoopCall::Loop::power; }
  int64_t scratch_bytes() const { return static_cast<int64_t>(temporaries_ * sizeof(ElementBlock<float>)); }

  void operator()(const BlockOperands& operands, uint8_t* out, int64_t count, uint8_t* scratch) const {
    const auto temporary = [&](size_t slot) {
      return reinterpret_cast<float*>(scratch) + (slot - first_temporary) * block_elements;
    };
    std::array<const void*, first_temporary + ops::ElementwiseChain::most_nodes> slots;
    std::ranges::copy(operands, slots.begin());
    for (size_t slot = first_temporary; slot < first_temporary + temporaries_; ++slot)
      slots[slot] = temporary(slot);
    for (const LoopCall& call : calls_)
      run(call, slots.data(), &call == &calls_.back() ? reinterpret_cast<float*>(out) : temporary(call.out),
          count);
  }

 private:
  static constexpr size_t first_temporary = std::tuple_size_v<BlockOperands>;
  using StepKind = kernels::FloatStep::Kind;

  struct LoopCall {
    enum class Loop : uint8_t { steps, unary, power, cast, dequantize, quantize };
    Loop loop = Loop::steps;
    uint8_t a = 0;
    uint8_t b = 0;
    uint8_t out = 0;
    kernels::FloatUnary unary{};
    std::optional<kernels::IntegerType> integers{};
    std::vector<kernels::FloatStep> steps{};
    kernels::QuantizeFloats quantization{};
  };

  static LoopCall call_for(const KernelContext& context, const Op& op, uint8_t a, uint8_t b) {
    using enum LoopCall::Loop;
    if (const auto function = float_unary_of(op)) {
      if (function->function != kernels::FloatFunction::clamp)
        return {.loop = unary, .a = a, .unary = *function};
      return {.a = a, .steps = {{.kind = StepKind::clamp, .low = function->alpha, .high = function->beta}}};
    }
    if (const auto operation = float_operation_of(op))
      return {.a = a, .steps = {{.operation = *operation, .operand = b}}};
    if (const auto* rounding = op.as<ops::Quantize>())
      return {.loop = quantize, .a = a, .quantization = byte_quantization(*rounding, context.result())};
    if (op.is<ops::Dequantize>())
      return {.loop = dequantize, .a = a, .quantization = byte_quantization({}, context.type(a))};
    if (!op.is<ops::Cast>()) return {.loop = power, .a = a, .b = b};
    return {.loop = context.dtype(a) == DType::i32 ? steps : cast,
            .a = a,
            .integers = storage_of(context.dtype(a))};
  }

  /// Appends a call's only step to the call before, whose result is its first operand or else its second.
  bool join(const LoopCall& call, bool is_second) {
    if (call.steps.empty() || calls_.back().loop != LoopCall::Loop::steps) return false;
    kernels::FloatStep& step = calls_.back().steps.emplace_back(call.steps.front());
    if (is_second) step = {StepKind::operate_reversed, step.operation, call.a};
    return true;
  }

  void run(const LoopCall& call, const void* const* slots, float* out, int64_t count) const {
    const auto* a = static_cast<const float*>(slots[call.a]);
    switch (call.loop) {
      case LoopCall::Loop::steps:
        return kernels_->float_steps(
            {slots, call.a, call.integers.has_value(), call.steps.data(), std::ssize(call.steps), scalars_},
            out, count);
      case LoopCall::Loop::unary: return kernels_->float_unary(a, call.unary, out, count);
      case LoopCall::Loop::power:
        return kernels_->float_power(a, *static_cast<const float*>(slots[call.b]), out, count);
      case LoopCall::Loop::cast: return kernels_->dequantize_integers({a, *call.integers}, 1, 0, out, count);
      case LoopCall::Loop::dequantize:
        return kernels_->dequantize(static_cast<const uint8_t*>(slots[call.a]), call.quantization.scale,
                                    call.quantization.range.zero_point, out, count);
      case LoopCall::Loop::quantize:
        return kernels_->quantize(a, call.quantization, reinterpret_cast<uint8_t*>(out), count);
    }
  }

  const kernels::Kernels* kernels_;
  std::vector<LoopCall> calls_;
  size_t temporaries_ = 0;
  uint64_t scalars_ = 0;
  double cycles_per_element_ = 0;
};

std::optional<OpKernel> float_chain_kernel(const KernelContext& context) {
  const ChainProgram program(context);
  OpKernel kernel = block_kernel("float chain", context, program.cycles_per_element(), program,
                                 program.scratch_bytes(), program.scalars());
  kernel.works_in_place = program.works_in_place();
  return kernel;
}

}  // namespace

void merge_float_chains(Graph& graph) {
  merge_elementwise_chains(graph, [&](const Node& node) { return has_chain_step(graph, node); });
}

void register_float_chain(KernelTable& table) { table.add<ops::ElementwiseChain>(float_chain_kernel); }

}  // namespace rq::cpu
