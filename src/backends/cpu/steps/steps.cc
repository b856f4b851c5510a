#include "backends/cpu/steps/steps.h"

#include "ops/composite.h"

namespace rq::cpu {
namespace {

struct Choice {
  std::string_view op;  ///< An operator or a composite.
  std::optional<Step> (*make)(const Site&);
};

constexpr Choice choices[] = {
    {"conv", depthwise_step},
    {"conv", wide_depthwise_step},
    {"conv", winograd_step},
    {"conv", conv_step},
    {"conv", wide_conv_step},
    {"matmul", dense_step},
    {"matmul", batch_matmul_step},
    {"matmul", wide_dense_step},
    {"matmul", wide_batch_matmul_step},
    {"fixed_point_lstm", lstm_step},
    {"recurrence", recurrence_step},
    {"max_pool", max_pool_step},
    {"average_pool", average_pool_step},
    {"reduce", integer_sum_step},
    {"reduce", extreme_step},
    {"arg_extreme", arg_extreme_step},
    {"resize", nearest_resize_step},
    {"resize", linear_resize_step},
    {"resize", wide_resize_step},
    {"quantized_add", add_step},
    {"quantized_add", wide_add_step},
    {"quantized_mul", mul_step},
    {"quantized_mul", wide_mul_step},
    {"quantized_prelu", channel_tables_step},
    {"quantized_prelu", wide_prelu_step},
    {"quantized_div", channel_tables_step},
    {"lookup", lookup_step},
    {"lookup", wide_lookup_step},
    {"quantize", quantize_step},
    {"quantize", wide_quantize_step},
    {"dequantize", dequantize_step},
    {"dequantize", wide_dequantize_step},
    {"requantize", requantize_step},
    {"strided_copy", strided_copy_step},
    {"concat", concat_step},
    {"pad", pad_step},
    {"gather", gather_step},
    {"unary", float_unary_step},
    {"clip", float_clip_step},
    {"clip", integer_clip_step},
    {"binary", float_binary_step},
    {"binary", compare_step},
    {"binary", integer_binary_step},
    {"where", where_step},
    {"cast", cast_step},
    {"reduce", float_sum_step},
    {"dynamic_quantize", dynamic_quantize_step},
    {"softmax", float_softmax_step},
    {"table_softmax", table_softmax_step},
    {"fixed_point_softmax", fixed_point_softmax_step},
    {"gelu_tanh", tanh_gelu_step},
    {"hard_swish", hard_swish_step},
    {"layer_norm", layer_norm_step},
    {"attention", attention_step},
    {"dynamic_matmul", dynamic_matmul_step},
    {"weight_only_matmul", weight_only_step},
};

}  // namespace

std::string_view operator_name(const Node& node) {
  const auto* composite = node.op.as<ops::Composite>();
  return composite != nullptr ? composite->name : node.op.name();
}

Step make_step(const Site& site) {
  if (touches_empty_tensor(site.graph(), site.node())) return reference_step(site);
  for (const Choice& choice : choices) {
    if (choice.op != operator_name(site.node())) continue;
    if (std::optional<Step> step = choice.make(site)) return std::move(*step);
  }
  return reference_step(site);
}

}  // namespace rq::cpu
