// Choosing the step for a node. Each function here returns nothing if its kernel does not take the node.
#pragma once

#include <optional>

#include "backends/cpu/site.h"

namespace rq::cpu {

/// The first that takes the node, and otherwise the operator's own definition.
Step make_step(const Site& site);

Step reference_step(const Site& site);

std::optional<Step> depthwise_step(const Site& site);
std::optional<Step> conv_step(const Site& site);
std::optional<Step> dense_step(const Site& site);
std::optional<Step> batch_matmul_step(const Site& site);
std::optional<Step> max_pool_step(const Site& site);
std::optional<Step> average_pool_step(const Site& site);
std::optional<Step> byte_sum_step(const Site& site);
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

}  // namespace rq::cpu
