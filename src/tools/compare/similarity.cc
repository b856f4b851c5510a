#include "tools/compare/similarity.h"

#include "ops/math/unary.h"
#include "ops/quant/lookup.h"
#include "tools/graph_queries.h"
#include "tools/inputs/shapes.h"

namespace rq::comparing {
namespace {

/// What each sign adds to a score, in dB. They matter where the values are all alike, or all wrong.
namespace bonus {
constexpr double same_name = 3;
constexpr double same_place_in_chain = 1;
constexpr double same_shape = 0.5;
constexpr double usual_layout = 0.1;
}  // namespace bonus

/// Narrow plain integers wrap, so they stand for the same numbers only in the same type.
bool are_commensurate(const Type& a, const Type& b) {
  if (has_real_values(a) || has_real_values(b)) return has_real_values(a) && has_real_values(b);
  return a.dtype == b.dtype || std::min(bits_of(a.dtype), bits_of(b.dtype)) >= 32;
}

/// As a convolution is before its batch normalization and activation.
bool leads_to_function(const Graph& graph, ValueId value) {
  const Node* reader = graph.sole_reader(value);
  if (reader == nullptr || !(reader->op.kind() == Kind::elementwise || reader->op.is<ops::Lookup>()))
    return false;
  return std::all_of(reader->operands.begin(), reader->operands.end(),
                     [&](ValueId operand) { return operand == value || graph[operand].constant; });
}

/// Sets `snr`, and `score` without the bonuses.
void compare_values(Similarity& similarity, const RealView& expected, const RealView& found, int64_t count) {
  constexpr int64_t most = 2048;
  // A prime above any count, so that the positions are distinct and follow no axis.
  constexpr int64_t stride = 5'915'587'277;
  SignalAndNoise power;
  double found_energy = 0;
  for (int64_t i = 0; i < std::min(count, most); ++i) {
    const double theirs = expected[i * stride % count];
    const double ours = found[i * stride % count];
    power.add(theirs, ours);
    found_energy += is_measurable(theirs) && is_measurable(ours) ? ours * ours : 0;
  }
  similarity.snr = std::min(power.snr(), Similarity::perfect_snr);
  // Values under a wrong scale still rise and fall with their partner's, so the best gain counts too, though
  // never enough to convince by itself.
  constexpr double most_at_best_gain = 12;
  const double product = std::max((power.signal + found_energy - power.noise) / 2, 0.0);
  const double explained = found_energy > 0 ? product * product / found_energy : 0;
  const double at_best_gain =
      explained > 0 ? decibels(power.signal, std::max(power.signal - explained, 0.0)) : 0;
  similarity.score = std::max(similarity.snr, std::min(at_best_gain, most_at_best_gain));
}

/// A ReLU that the candidate holds only as its range. The tensor before it is then not the partner, even on a
/// sample with nothing to clip.
bool has_folded_clip(const GraphRun& candidate, const GraphRun& baseline, const TensorPair& pair) {
  const Node* reader = baseline.graph.sole_reader(pair.baseline);
  const auto* clip = reader != nullptr ? reader->op.as<ops::Clip>() : nullptr;
  const std::optional<TensorRange> range = representable_range(candidate.graph, pair.candidate);
  return clip != nullptr && range && is_float(baseline.graph.type(pair.baseline).dtype) &&
         range->low >= clip->clamp.min - range->step && range->high <= clip->clamp.max + range->step;
}

}  // namespace

std::string_view bare_name(std::string_view name) {
  for (const std::string_view suffix : {"_QuantizeLinear_Output", "_QuantizeLinear_Input",
                                        "_DequantizeLinear_Output", "_quantized", "_int8", "_int16"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  return name;
}

bool can_pair(const GraphRun& candidate, const GraphRun& baseline, const TensorPair& pair) {
  const std::optional<Tensor>& ours = candidate.tensors[index_of(pair.candidate)];
  const std::optional<Tensor>& theirs = baseline.tensors[index_of(pair.baseline)];
  return ours && theirs && ours->type().element_count() == theirs->type().element_count() &&
         are_commensurate(ours->type(), theirs->type()) && !has_folded_clip(candidate, baseline, pair);
}

Similarity similarity_of(const GraphRun& candidate, const GraphRun& baseline, const TensorPair& pair,
                         const Tensor& values) {
  const Tensor& found = *candidate.tensors[index_of(pair.candidate)];
  const Extents extents = values.type().extents();
  const std::string_view name = bare_name(candidate.graph[pair.candidate].name);
  const bool same_name = !name.empty() && name == bare_name(baseline.graph[pair.baseline].name);
  const bool same_place =
      leads_to_function(candidate.graph, pair.candidate) == leads_to_function(baseline.graph, pair.baseline);

  std::optional<Similarity> best;
  for (const RelativeLayout layout : all_layouts) {
    if (layout != RelativeLayout::same && extents.size() < 3) continue;
    Similarity each{.pair = {pair.candidate, pair.baseline, layout}, .same_name = same_name};
    compare_values(each, RealView(values), RealView(found, layout, extents), extents.product());
    each.same_shape =
        equal_but_for_unit_axes(extents.permuted(axis_order(layout, extents.size())), found.type().extents());
    each.score += (same_name ? bonus::same_name : 0) + (same_place ? bonus::same_place_in_chain : 0) +
                  (each.same_shape ? bonus::same_shape : 0) +
                  (layout == pair.layout ? bonus::usual_layout : 0);
    if (!best || each.score > best->score) best = each;
  }
  return *best;
}

}  // namespace rq::comparing
