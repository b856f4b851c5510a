#include "backends/cpu/steps/steps.h"

namespace rq::cpu {
namespace {

struct Choice {
  std::string_view op;
  std::optional<Step> (*make)(const Site&);
};

constexpr Choice choices[] = {
    {"conv", depthwise_step},        {"conv", conv_step},
    {"matmul", dense_step},          {"matmul", batch_matmul_step},
    {"max_pool", max_pool_step},     {"average_pool", average_pool_step},
    {"reduce", byte_sum_step},       {"arg_extreme", arg_extreme_step},
    {"resize", nearest_resize_step}, {"resize", linear_resize_step},
    {"quantized_add", add_step},     {"quantized_mul", mul_step},
    {"lookup", lookup_step},         {"quantize", quantize_step},
    {"dequantize", dequantize_step}, {"strided_copy", strided_copy_step},
    {"concat", concat_step},         {"pad", pad_step},
};

bool touches_empty_tensor(const Site& site) {
  for (size_t i = 0; i < site.node().operands.size(); ++i) {
    if (site.has(i) && site.type(i).element_count() == 0) return true;
  }
  return site.result().element_count() == 0;
}

}  // namespace

Step make_step(const Site& site) {
  if (touches_empty_tensor(site)) return reference_step(site);
  for (const Choice& choice : choices) {
    if (choice.op != site.node().op.name()) continue;
    if (std::optional<Step> step = choice.make(site)) return std::move(*step);
  }
  return reference_step(site);
}

}  // namespace rq::cpu
