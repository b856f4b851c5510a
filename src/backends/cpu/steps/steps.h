// Choosing the step for a node. Each function here returns nothing if its kernel does not take the node.
#pragma once

#include <optional>

#include "backends/cpu/site.h"

namespace rq::cpu {

std::string_view operator_name(const Node& node);

/// The first that takes the node, and otherwise the operator's own definition.
Step make_step(const Site& site);

Step reference_step(const Site& site);

std::optional<Step> depthwise_step(const Site& site);
std::optional<Step> winograd_step(const Site& site);
std::optional<Step> conv_step(const Site& site);
std::optional<Step> dense_step(const Site& site);
std::optional<Step> batch_matmul_step(const Site& site);
std::optional<Step> lstm_step(const Site& site);
std::optional<Step> recurrence_step(const Site& site);
std::optional<Step> max_pool_step(const Site& site);
std::optional<Step> average_pool_step(const Site& site);
std::optional<Step> integer_sum_step(const Site& site);
std::optional<Step> extreme_step(const Site& site);
std::optional<Step> arg_extreme_step(const Site& site);
std::optional<Step> nearest_resize_step(const Site& site);
std::optional<Step> linear_resize_step(const Site& site);
std::optional<Step> add_step(const Site& site);
std::optional<Step> mul_step(const Site& site);
std::optional<Step> lookup_step(const Site& site);
std::optional<Step> quantize_step(const Site& site);
std::optional<Step> dequantize_step(const Site& site);
std::optional<Step> strided_copy_step(const Site& site);
std::optional<Step> concat_step(const Site& site);
std::optional<Step> pad_step(const Site& site);
std::optional<Step> float_unary_step(const Site& site);
std::optional<Step> float_clip_step(const Site& site);
std::optional<Step> float_binary_step(const Site& site);
std::optional<Step> cast_step(const Site& site);
std::optional<Step> float_sum_step(const Site& site);
std::optional<Step> dynamic_quantize_step(const Site& site);
std::optional<Step> float_softmax_step(const Site& site);
std::optional<Step> table_softmax_step(const Site& site);
std::optional<Step> fixed_point_softmax_step(const Site& site);
std::optional<Step> tanh_gelu_step(const Site& site);
std::optional<Step> hard_swish_step(const Site& site);
std::optional<Step> layer_norm_step(const Site& site);
std::optional<Step> attention_step(const Site& site);
std::optional<Step> dynamic_matmul_step(const Site& site);
std::optional<Step> weight_only_step(const Site& site);
std::optional<Step> wide_depthwise_step(const Site& site);
std::optional<Step> wide_conv_step(const Site& site);
std::optional<Step> wide_dense_step(const Site& site);
std::optional<Step> wide_batch_matmul_step(const Site& site);
std::optional<Step> wide_add_step(const Site& site);
std::optional<Step> wide_mul_step(const Site& site);
std::optional<Step> wide_prelu_step(const Site& site);
std::optional<Step> channel_tables_step(const Site& site);
std::optional<Step> requantize_step(const Site& site);
std::optional<Step> wide_quantize_step(const Site& site);
std::optional<Step> wide_dequantize_step(const Site& site);
std::optional<Step> wide_lookup_step(const Site& site);
std::optional<Step> wide_resize_step(const Site& site);
std::optional<Step> compare_step(const Site& site);
std::optional<Step> integer_binary_step(const Site& site);
std::optional<Step> integer_clip_step(const Site& site);
std::optional<Step> where_step(const Site& site);
std::optional<Step> gather_step(const Site& site);

}  // namespace rq::cpu
