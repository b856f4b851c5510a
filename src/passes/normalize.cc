#include "passes/normalize.h"

#include "ir/regions.h"
#include "passes/composites/patterns.h"
#include "passes/composites/spellings.h"
#include "passes/control/control.h"
#include "passes/fold_constants.h"
#include "passes/half_precision.h"
#include "passes/pass.h"
#include "passes/qdq/rules.h"

namespace rq {
namespace {

/// Applies the rules of these groups together, those of an earlier group first.
template <std::vector<Rule> (*... Groups)()>
void apply_rule_groups(Graph& graph) {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> all;
    for (const std::vector<Rule>& group : {Groups()...}) all.insert(all.end(), group.begin(), group.end());
    return all;
  }();
  apply_rules(graph, rules);
}

void fold_around_matmuls(Graph& graph) {
  static const CompositePattern patterns[] = {composites::weight_only_matmul()};
  merge_composites(graph, patterns);
  fold_constants(graph);
}

auto folding_for(FloatWeights weights) {
  if (weights == FloatWeights::kept_in_matmuls) return fold_around_matmuls;
  return weights == FloatWeights::folded ? fold_constants : fold_constants_except_weights;
}

/// All but what concerns the model's own inputs and outputs.
void normalize_inside(Graph& graph, FloatWeights weights) {
  using namespace qdq;
  // An ONNX file stays in half precision, unless QDQ groups have to form. Even then its weights do.
  const bool for_onnx = weights == FloatWeights::kept_quantized;
  const DType written_half = for_onnx ? half_type_of_qdq_groups(graph) : DType::unknown;
  const bool widens = !for_onnx || is_half(written_half);
  const auto widen = [=](Graph& each) {
    if (widens) compute_halves_in_f32(each);
  };
  const auto settle = [=](Graph& each) {
    if (widens) settle_half_roundings(each);
  };
  const auto widen_inlined = [=, had_regions = has_control_flow(graph)](Graph& each) {
    if (!had_regions) return;
    widen(each);
    fold_constants_except_dequantize(each);
  };
  const auto narrow = [=](Graph& each) {
    if (is_half(written_half)) narrow_constants(each, written_half);
  };
  const auto normalize_region = [=](Graph& region) { normalize_inside(region, weights); };
  const Pass passes[] = {
      {"compute-halves-in-f32", widen},
      {"keep-tied-weights", apply_rule_groups<tied_weight_rules>},
      {"fold-around-weights", fold_constants_except_dequantize},
      {"inline-branches", inline_known_branches},
      {"compute-inlined-halves-in-f32", widen_inlined},
      {"settle-half-roundings", settle},
      {"enter-regions", [=](Graph& outer) { enter_regions(outer, normalize_region); }},
      {"resolve-control-flow", resolve_control_flow},
      {"move-parameters-into-types", apply_rule_groups<parameter_rules, carrying_rules, padding_rules>},
      {"spell-out-computed-clips", spell_out_computed_clips},
      {"query-shapes-of-integers", query_shapes_of_integers},
      {"form-qdq-groups", apply_rule_groups<sinking_rules, requantizing_rules, gemm_rules, arithmetic_rules,
                                            lookup_rules, hoisting_rules>},
      {"form-open-products", apply_rule_groups<unrequantized_gemm_rules, requantizing_rules>},
      {"fold-constants", folding_for(weights)},
      {"unify-spellings", apply_rule_groups<padding_rules, spelling_rules>},
      {"narrow-constants", narrow},
  };
  run_passes(graph, passes);
}

}  // namespace

void normalize(Graph& graph, FloatWeights weights) {
  normalize_inside(graph, weights);
  const Pass passes[] = {{"quantize-interface", qdq::quantize_interface}};
  run_passes(graph, passes);
}

}  // namespace rq
