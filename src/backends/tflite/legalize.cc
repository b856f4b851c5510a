#include "backends/tflite/legalize.h"

#include "backends/tflite/operators/gemm_operands.h"
#include "ir/rewrite.h"
#include "ops/tensor/concat.h"
#include "passes/composites/merge.h"
#include "passes/layout/layout.h"

namespace rq::tflite {

#include "backends/tflite/LegalizerTable.inc"

namespace {

const LegalizerTable& legalizers() {
  static const LegalizerTable table(register_all);
  return table;
}

/// Whether both runtimes can do a copy from `size` elements as a reshape, a slice and a transpose.
bool is_rearrangement(const ops::StridedCopy& copy, int64_t size) {
  constexpr int most_axes_in_micro = 5;
  return copy.counts.size() <= most_axes_in_micro && Rearrangement::of(copy, size);
}

class GraphLegalizer {
 public:
  GraphLegalizer(const Graph& source, const LegalizeOptions& options)
      : source_(source), state_{source, options} {}

  LegalGraph run() && {
    choose_byte();
    for (const Port& port : source_.inputs()) {
      attempt({{port.name, "input"}}, [&](Builder& builder) { add_input(port, builder); });
      fill_if_missing(port.value);
    }
    for (const NodeId id : source_.nodes()) add_node(source_[id]);
    for (const Port& port : source_.outputs())
      attempt({{port.name, "output"}}, [&](Builder& builder) { add_output(port, builder); });
    require(refusals_.empty(), "{} cannot be written as TFLite:\n{}", counted(refusals_.size(), "node"),
            join(refusals_, "\n"));
    graph_.prune_and_sort();
    drop_repeated_nodes(state_.legal.departures);
    return std::move(state_.legal);
  }

 private:
  void choose_byte() {
    for (const NodeId id : source_.nodes()) {
      const Node& node = source_[id];
      const Type& result = source_.type(node.result());
      const bool is_forced = needs_uint8(source_, node);
      if (is_forced) state_.depart(departure::runtime, stays_uint8, node.origins);
      if (is_forced || (state_.options.activations == Unsigned::kept && result.dtype == DType::u8 &&
                        result.quantization)) {
        state_.byte = DType::u8;
      }
    }
    if (state_.byte == DType::u8 && state_.legal.departures.empty()) {
      state_.depart(departure::runtime,
                    "The activations are uint8 for the target. LiteRT runs that, and TFLite Micro does not.",
                    {});
    }
  }

  /// Runs `build`, and checks that there are kernels for the nodes that it adds. A refusal is kept for the
  /// end.
  void attempt(const Origins& origins, FunctionRef<void(Builder&)> build) {
    const auto place = [&] {
      return rq::format("{} ({})", quote(origins.front().name), escape(origins.front().op));
    };
    const auto build_and_check = [&] {
      const size_t first = graph_.node_count();
      Builder builder(graph_, {origins.front()});
      try {
        build(builder);
        for (size_t i = first; i < graph_.node_count(); ++i) check_kernel(graph_[static_cast<NodeId>(i)]);
      } catch (const Unsupported& refusal) {
        const std::string line = rq::format("  {}: {}", place(), refusal.diagnostic.reason);
        if (refusals_.empty() || refusals_.back() != line) refusals_.push_back(line);
      }
    };
    in_context([&] { return "node " + place(); }, build_and_check);
  }

  void check_kernel(const Node& node) {
    const std::string missing = builtin_form(graph_, node).missing_in_micro;
    // A uint8 model has said already that only LiteRT runs it.
    if (missing.empty() || state_.byte == DType::u8) return;
    state_.depart(departure::runtime,
                  rq::format("TFLite Micro has no {}, so only LiteRT runs the model.", missing),
                  node.origins);
  }

  /// Gives a value that was refused a placeholder, so that the nodes behind it are tried too. The placeholder
  /// is no input of the graph, because that of an empty or unused result must not reach the file.
  void fill_if_missing(ValueId value) {
    ValueId& held = state_.values[index_of(value)];
    if (held != ValueId::none) return;
    const Type type = storage_type(state_.type_for(source_.type(value)));
    held = graph_[graph_.add_node({BuiltinCall{Builtin::CUSTOM}}, {type})].result();
  }

  void add_node(const Node& node) {
    // A node that a rewrite added may have only its operand's name to go by.
    const ValueId named =
        source_[node.result()].name.empty() && !node.operands.empty() ? node.operands[0] : node.result();
    Origins origins = node.origins;
    if (origins.empty()) origins.push_back({source_[named].name, std::string(node.op.name())});
    attempt(origins, [&](Builder& builder) {
      if (legalizers()[node.op].empty())
        unsupported("no builtins are written for this form of {}", node.op.name());
      // Whatever reads an empty result is refused, unless it can do without it.
      const auto is_empty = [&](ValueId value) { return source_.type(value).element_count() == 0; };
      if (std::ranges::all_of(node.results, is_empty)) return;
      if (!node.op.is<ops::Concat>() && std::ranges::any_of(node.reads(), is_empty))
        unsupported("a tensor without elements");
      const DType dtype = source_.type(node.result()).dtype;
      if (is_float(dtype) && dtype != DType::f32)
        state_.depart(departure::rounding, rq::format("TFLite computes in float32, and not in {}.", dtype),
                      origins);
      legalizers()[node.op].front()(NodeLegalizer(state_, builder, node, origins));
    });
    for (const ValueId result : node.results) fill_if_missing(result);
  }

  /// The type that an input or output has in the file.
  Type port_type(const Port& port, const char* role) {
    const Type& type = source_.type(port.value);
    if (bits_of(type.dtype) == 4) unsupported("4-bit activations");
    if (type.quantization.is_blocked()) unsupported("scales in blocks");
    if (type.element_count() == 0) unsupported("a tensor without elements");
    if (state_.options.is_fragment) return type.quantization ? signed_form(type) : type;
    if (type.quantization && type.dtype == DType::u8 && state_.byte == DType::i8 &&
        !source_[port.value].constant)
      state_.depart(departure::interface, uint8_interface, {{port.name, role}});
    if (declarable(type) != type) {
      state_.depart(departure::interface,
                    "TFLite has no negative scales, so these hold the same integers but declare no scale.",
                    {{port.name, role}});
    }
    return type;
  }

  /// From or to the type of an input or output.
  static Expr across_interface(const Expr& x, const Type& type) {
    if (is_float(x.dtype()) != is_float(type.dtype)) return converted(x, type);
    return is_float(type.dtype) ? cast(x, type.dtype) : recoded(x, type);
  }

  void add_input(const Port& port, Builder& builder) {
    const Type type = port_type(port, "input");
    // An irregular input is copied here, since inside the graph only regular tensors declare their
    // quantization.
    const Expr x = viewed({builder, graph_.add_input(port.name, declarable(type)), type}, type);
    state_.values[index_of(port.value)] = across_interface(x, state_.type_for(type)).id();
  }

  void add_output(const Port& port, Builder& builder) {
    const Value& value = source_[port.value];
    const Type type = port_type(port, "output");
    const Expr held = value.constant
                          ? Expr::of(builder, value.constant)
                          : Expr(builder, state_.values[index_of(port.value)], state_.type_for(value.type));
    const Expr y = across_interface(held, type);
    const bool is_own_tensor = y.value().producer != NodeId::none && y.value().output_uses == 0;
    graph_.add_output(
        port.name,
        (is_own_tensor && y.value().type == declarable(type) ? y : copied(y, declarable(type))).id());
  }

  const Graph& source_;
  Legalization state_;
  Graph& graph_ = state_.legal.graph;
  std::vector<std::string> refusals_;
};

}  // namespace

LegalGraph legalize(Graph graph, const LegalizeOptions& options) {
  expand_composites(graph);
  expand_nodes(graph, [](const Node& node) { return legalizers()[node.op].empty(); });
  if (!options.is_fragment) arrange_for_tflite(graph, is_rearrangement, options.makes_hybrids);
  return GraphLegalizer(graph, options).run();
}

}  // namespace rq::tflite
