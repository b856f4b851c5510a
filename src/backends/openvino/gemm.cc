#include "backends/openvino/gemm.h"

#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/x86_features.h"
#include "ir/builder.h"
#include "ops/nn/conv.h"
#include "ops/nn/gemm.h"
#include "ops/nn/matmul.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/reshape.h"
#include "passes/fold_constants.h"
#include "passes/lowering/lowering.h"

namespace rq::openvino {
namespace {

using ops::gemm::weights;
using ops::gemm::x;

/// OpenVINO runs any other GEMM in float, whatever its weights.
bool has_byte_input_with_fixed_parameters(const Graph& graph, const Node& gemm) {
  return is_8_bit(graph.type(gemm.operands[x]).dtype) &&
         gemm.operand(ops::gemm::x_zero_point) == ValueId::none &&
         gemm.operand(ops::gemm::weights_zero_point) == ValueId::none;
}

bool has_zero_point(const Type& type) { return type.quantization.zero_point_range() != IntegerRange{0, 0}; }

/// The same real values with zero points of 0, or nothing if `dtype` cannot hold them.
Constant centered(const Tensor& tensor, DType dtype) {
  const ConstView stored = tensor.view();
  const Quantization& old = stored.quantization();
  const int64_t run = old.is_per_axis() ? strides_of(stored.extents())[old.axis()] : 1;
  Type type{dtype, tensor.type().shape};
  if (old) type.quantization = Quantization::per_axis(old.scales(), {0}, old.axis());

  bool fits = true;
  const Tensor result = Tensor::make(type, [&](const View& view) {
    for (int64_t i = 0; fits && i < stored.size(); ++i) {
      const int64_t value = stored.integer(i) - old.zero_point(old.is_per_axis() ? i / run % old.size() : 0);
      fits = range_of(dtype).contains(value);
      view.set_integer(i, value);
    }
  });
  return fits ? Constant(result) : Constant();
}

/// The reduction axis (K) of each operand of a GEMM.
struct ReductionAxes {
  int x_axis = 0;
  int weights_axis = 0;
  int64_t groups = 1;
};

ReductionAxes reduction_axes(const Graph& graph, const Node& gemm) {
  const int x_rank = graph.type(gemm.operands[x]).shape.rank();
  const int rank = graph.type(gemm.operands[weights]).shape.rank();
  const auto of_convolution = [&](const auto& op) {
    return ReductionAxes{ops::channel_axis(op.layout, rank), ops::channel_axis(op.layout, rank), op.groups};
  };
  if (const auto* conv = gemm.op.as<ops::Conv>()) return of_convolution(*conv);
  if (const auto* conv = gemm.op.as<ops::ConvTranspose>()) return of_convolution(*conv);
  return {x_rank - 1, gemm.op.as<ops::MatMul>()->transposed_b || rank == 1 ? rank - 1 : rank - 2};
}

bool is_depthwise(const Graph& graph, const Node& gemm) {
  const ReductionAxes depth = reduction_axes(graph, gemm);
  const Extents filter = graph.type(gemm.operands[weights]).extents();
  return gemm.op.is<ops::Conv>() && depth.groups > 1 && filter[0] == depth.groups &&
         filter[depth.weights_axis] == 1;
}

bool may_saturate(const Graph& graph, const Node& gemm) {
  const ValueId operand = gemm.operands[weights];
  if (!has_byte_input_with_fixed_parameters(graph, gemm) || !is_8_bit(graph.type(operand).dtype))
    return false;
  // The depthwise kernel widens each product before it adds, so it cannot saturate.
  if (is_depthwise(graph, gemm)) return false;
  const Tensor* constant = graph.constant(operand);
  if (constant == nullptr) return true;
  if (constant->type().dtype != DType::i8 || has_zero_point(constant->type())) return false;
  const std::span<const int8_t> values = constant->view().as<int8_t>();
  return std::ranges::any_of(values, [](int8_t w) { return std::abs(w) > largest_safe_weight; });
}

/// Doubles `axis`: first come the halves w / 2 of the weights, and then the remainders w - w / 2.
Tensor halves(const Tensor& whole, int axis) {
  Extents extents = whole.type().extents();
  const auto run = static_cast<size_t>(extents.slice(axis, extents.size()).product());
  extents[axis] *= 2;
  return Tensor::make(whole.type().with_shape(extents), [&](const View& view) {
    const std::span<const int8_t> from = whole.view().as<int8_t>();
    const std::span<int8_t> to = view.as<int8_t>();
    for (size_t i = 0; i < from.size(); ++i) {
      const size_t first = i + i / run * run;
      to[first] = static_cast<int8_t>(from[i] / 2);
      to[first + run] = static_cast<int8_t>(from[i] - to[first]);
    }
  });
}

/// Repeats the input channels of each group, to match the weights from `halves`.
ValueId doubled(Builder& builder, ValueId input, const ReductionAxes& depth) {
  if (depth.groups == 1) return builder.add(ops::Concat{depth.x_axis}, {input, input});
  Extents extents = builder.type(input).extents();
  const int64_t rows = extents.slice(0, depth.x_axis).product() * depth.groups;
  const ValueId groups = builder.add(ops::Reshape{{rows, -1}}, {input});
  extents[depth.x_axis] *= 2;
  return builder.add(ops::Reshape{extents}, {builder.add(ops::Concat{1}, {groups, groups})});
}

ValueId widened(Builder& builder, ValueId operand) {
  const Quantization symmetric = Quantization::per_tensor(builder.type(operand).quantization.scale(), 0);
  return builder.add(ops::Requantize{{Rounding::float32, {Multiplier::exactly(1)}}}, {operand},
                     {DType::i16, {}, symmetric});
}

}  // namespace

std::vector<NodeId> integer_gemms(const Graph& graph) {
  std::vector<NodeId> gemms = graph.nodes();
  std::erase_if(gemms, [&](NodeId id) {
    const Node& node = graph[id];
    return node.op.kind() != Kind::gemm || is_float(graph.type(node.operands[x]).dtype);
  });
  return gemms;
}

void to_kernel_signs(Graph& graph, const DisabledWorkarounds& disabled) {
  if (integer_gemms(graph).empty()) return;
  to_unsigned_activations(graph);
  graph.prune_and_sort();
  fold_constants(graph);
  std::map<std::pair<ValueId, bool>, ValueId> signed_forms;
  for (const NodeId id : integer_gemms(graph)) {
    const ValueId operand = graph[id].operands[weights];
    const Type& type = graph.type(operand);
    const bool has_form = type.dtype == DType::i8 && !has_zero_point(type);
    if (has_form || !graph[operand].constant || !has_byte_input_with_fixed_parameters(graph, graph[id]))
      continue;
    const bool is_transposed = graph[id].op.is<ops::ConvTranspose>();
    const auto [entry, is_new] = signed_forms.try_emplace({operand, is_transposed}, operand);
    if (is_new) {
      Constant form = centered(*graph.constant(operand), DType::i8);
      // A transposed convolution would lose the zero point of its weights. In 16 bits they need none.
      if (!form && is_transposed && !disabled.contains(Workaround::transposed_zero_point))
        form = centered(*graph.constant(operand), DType::i16);
      if (form) entry->second = graph.add_constant(std::move(form), graph[operand].name);
    }
    graph.set_operand(id, weights, entry->second);
  }
  graph.prune_and_sort();
}

std::string why_in_float(const Graph& graph, const Node& gemm) {
  const Type& input = graph.type(gemm.operands[x]);
  const Type& operand = graph.type(gemm.operands[weights]);
  if (bits_of(input.dtype) > 8) return "it has no kernels for 16 bits; quantize to 8";
  if (!has_byte_input_with_fixed_parameters(graph, gemm) || !input.quantization)
    return "it has no kernels for dynamic quantization; quantize statically";
  if (graph[gemm.operands[weights]].constant && (operand.dtype != DType::i8 || has_zero_point(operand)))
    return "it has no kernels for weights with a zero point or in 16 bits; quantize them symmetrically to "
           "int8";
  if (gemm.op.is<ops::ConvTranspose>() && has_zero_point(input))
    return "it has no transposed convolution for an input with a zero point";
  if (!graph.type(gemm.result()).quantization || !is_8_bit(graph.type(gemm.result()).dtype))
    return "it needs a result in 8 bits; quantize the result";
  if (!graph[gemm.operands[weights]].constant) return "it has few kernels for the product of two activations";
  return "";
}

// The kernels are oneDNN's, which reads its variable under an older name too.
std::string kernel_isa_cap() {
  for (const char* name : {"ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"}) {
    if (const char* cap = std::getenv(name); cap != nullptr && *cap != 0) return cap;
  }
  return "";
}

Saturating saturating_kernels() {
#if defined(__x86_64__)
  const std::string cap = kernel_isa_cap();
  const auto is_cap = [&](const char* isa) { return strcasecmp(cap.c_str(), isa) == 0; };
  if (std::ranges::any_of(std::array{"SSE41", "AVX", "AVX2", "AVX512_CORE"}, is_cap)) return Saturating::all;
  const X86Features& features = x86_features();
  // Where there is AVX-512 it is preferred, with or without its VNNI.
  if (features.avx512 && !is_cap("AVX2_VNNI") && !is_cap("AVX2_VNNI_2"))
    return features.avx512_vnni ? Saturating::none : Saturating::all;
  return features.avx_vnni ? Saturating::grouped : Saturating::all;
#else
  return Saturating::none;
#endif
}

std::vector<NodeId> gemms_that_may_saturate(const Graph& graph, Saturating kernels) {
  if (kernels == Saturating::none) return {};
  std::vector<NodeId> gemms = integer_gemms(graph);
  std::erase_if(gemms, [&](NodeId id) {
    return (kernels == Saturating::grouped && reduction_axes(graph, graph[id]).groups == 1) ||
           !may_saturate(graph, graph[id]);
  });
  return gemms;
}

void avoid_saturation(Graph& graph, Saturating kernels) {
  for (const NodeId id : gemms_that_may_saturate(graph, kernels)) {
    const Node& gemm = graph[id];
    Builder builder(graph, gemm.origins);
    const ValueId operand = gemm.operands[weights];
    if (!graph[operand].constant) {
      graph.set_operand(id, weights, widened(builder, operand));
      continue;
    }
    const ReductionAxes depth = reduction_axes(graph, gemm);
    graph.set_operand(id, x, doubled(builder, gemm.operands[x], depth));
    graph.set_operand(id, weights, builder.constant(halves(*graph.constant(operand), depth.weights_axis)));
  }
  graph.prune_and_sort();
}

}  // namespace rq::openvino
