// Lookup tables. A builtin takes a table's place only if its fixed-point kernel gives nearly the same
// entries, which the function that filled the table does not say. So each builtin that might is run on every
// input.
#include <cmath>
#include <functional>

#include "backends/tflite/node_legalizer.h"
#include "backends/tflite/unbiased.h"
#include "ir/sign.h"
#include "ops/quant/table_function.h"

namespace rq::tflite {
namespace {

struct Candidate {
  std::string_view name;
  std::function<Expr(const Expr&)> build;
  /// The encoding of its result, if TFLite fixes that.
  Type fixed{};
  /// Only a LEAKY_RELU has one.
  float negative_slope = 0;
};

Expr real_constant(const Expr& like, double real) {
  const Quantization step = Quantization::per_tensor(static_cast<float>(std::abs(real) / 127), 0);
  return like.constant(filled({like.dtype(), Shape::scalar(), step}, real < 0 ? -127 : 127));
}

/// A product with a constant, or a sum with one after the slope has gone into the scale.
void add_lines(std::vector<Candidate>& candidates, const ops::StraightLine& line, const Type& x,
               const Type& y) {
  const double scale = std::abs(line.slope) * x.quantization.scale();
  const double step = y.quantization.scale();
  if (scale < 0x1p-8 * step || scale > 64 * step) return;
  const auto product = [=](const Expr& in) {
    return quantized_binary(BinaryFunction::mul, in, real_constant(in, line.slope), y);
  };
  const auto sum = [=](const Expr& in) {
    return quantized_binary(line.slope > 0 ? BinaryFunction::add : BinaryFunction::sub,
                            real_constant(in, line.offset),
                            std::abs(std::abs(line.slope) - 1) < 1e-3 ? in : with_scale(in, scale), y);
  };
  if (is_8_bit(x.dtype)) candidates.push_back({"MUL", product});
  if (std::abs(line.offset) >= 0.25 * step && std::abs(line.offset) <= 0x1p15 * step)
    candidates.push_back({"ADD", sum});
}

/// Only builtins that both runtimes have, since gathering runs in both. Of equally good ones the first wins.
std::vector<Candidate> candidates_for(const ops::TableCurve& curve, const Type& x, const Type& y) {
  std::vector<Candidate> candidates;
  const auto add = [&](const BuiltinCall& call, const Type& fixed = {}) {
    const auto build = [=](const Expr& in) {
      return emit(call, {in}, (fixed.quantization ? fixed : y).with_shape(in.type().shape));
    };
    candidates.push_back({schema::EnumNameBuiltin(call.builtin), build, fixed});
  };
  const bool is_narrow = is_8_bit(x.dtype);
  const float scale = x.quantization.scale();
  // Outside these ranges the kernels' shifts overflow, or they refuse to prepare.
  if (scale > 0x1p-20F && scale < 1) {
    const Quantization wide = Quantization::per_tensor(0x1p-15F, 0);
    add({Builtin::LOGISTIC}, {x.dtype, {}, is_narrow ? Quantization::per_tensor(0x1p-8F, -128) : wide});
    add({Builtin::TANH}, {x.dtype, {}, is_narrow ? Quantization::per_tensor(0x1p-7F, 0) : wide});
  }
  if (const float ratio = scale / y.quantization.scale(); ratio > 0x1p-10F && ratio < 64) {
    add({Builtin::RELU});
    add({Builtin::ABS});
    if (is_narrow) add({Builtin::HARD_SWISH});
    if (is_narrow) add({Builtin::ELU});
    if (const float alpha = curve.negative_slope(); alpha > 0 && alpha < 64) {
      add({Builtin::LEAKY_RELU, BuiltinOptions::of(schema::Options::LeakyReluOptions, alpha)});
      candidates.back().negative_slope = alpha;
    }
  }
  add_lines(candidates, curve.fitted_line(curve.extremes()), x, y);
  return candidates;
}

/// How many entries differ, or nothing if one does by more than a step, or if they lean one way.
std::optional<int64_t> misses(const ConstView& table, const ConstView& found, IntegerRange bounds) {
  int64_t count = 0;
  for (int64_t i = 0; i < table.size(); ++i) {
    const int64_t distance = std::abs(bounds.clamp(found.integer(i)) - table.integer(i));
    if (distance > 1) return std::nullopt;
    count += distance;
  }
  return is_8_bit(table.dtype()) && is_biased(table, found, bounds) ? std::nullopt : std::optional(count);
}

/// The candidate's entries in XNNPACK, if that rescales them more coarsely than the reference kernels do.
std::optional<Tensor> responses_in_xnnpack(const Candidate& candidate, const Type& x, const Type& y) {
  if (!is_8_bit(x.dtype) || !is_8_bit(y.dtype)) return std::nullopt;
  if (candidate.negative_slope > 0)
    return rescaled_in_xnnpack(every_value_of(x), y, candidate.negative_slope);
  const std::optional<Tensor> fixed =
      candidate.fixed.quantization ? responses(x, candidate.build) : std::nullopt;
  return fixed ? std::optional(rescaled_in_xnnpack(*fixed, y)) : std::nullopt;
}

/// Says whether there is a builtin within one step, and without a bias.
bool try_builtin(const NodeLegalizer& node, const ops::TableCurve& curve) {
  const Expr x = node.operand();
  const Tensor table = signed_form(node.operand(1)).tensor();
  const Type y = table.type().encoding();
  const auto [least, most] = std::ranges::minmax(table.view().integers());
  const IntegerRange extremes{least, most};

  std::optional<Candidate> best;
  int64_t fewest = INT64_MAX;
  bool needs_clamp = false;
  for (const Candidate& candidate : candidates_for(curve, signed_form(x.type()), y)) {
    const std::optional<Tensor> found =
        responses(signed_form(x.type()), [&](const Expr& all) { return converted(candidate.build(all), y); });
    if (!found) continue;
    const std::optional<int64_t> unclamped = misses(table.view(), found->view(), range_of(y.dtype));
    const std::optional<int64_t> count =
        unclamped ? unclamped : misses(table.view(), found->view(), extremes);
    if (!count || *count >= fewest) continue;
    const std::optional<Tensor> in_xnnpack = responses_in_xnnpack(candidate, signed_form(x.type()), y);
    if (in_xnnpack && is_biased(table.view(), in_xnnpack->view(), unclamped ? range_of(y.dtype) : extremes))
      continue;
    best = candidate;
    fewest = *count;
    needs_clamp = !unclamped;
  }
  if (!best) return false;

  if (fewest > 0)
    node.depart(departure::rounding,
                rq::format("Written as {}, whose result can be one step off.", best->name));
  if (best->fixed.quantization && best->fixed != y)
    node.depart(departure::rescale,
                rq::format("TFLite fixes the scale of {}, so a QUANTIZE follows it.", best->name));
  const Expr result = converted(best->build(signed_form(x)), y);
  node.define(needs_clamp ? clamped(result, clamp_to(extremes)) : result);
  return true;
}

void legalize_lookup(const NodeLegalizer& node) {
  const DType dtype = node.source_operand().type.dtype;
  if (bits_of(dtype) == 4) {
    const Expr position = cast(node.stored_values(), DType::i32) - static_cast<double>(range_of(dtype).min);
    return node.define_moved(gathered(node.operand(1), 0, position));
  }
  const std::optional<ops::TableCurve> curve = ops::TableCurve::of(node.source_graph(), node.source());
  if (curve && !node.must_be_exact() && node.is_all_regular(1) && try_builtin(node, *curve)) return;
  node.define_moved(looked_up(node.operand(), node.operand(1)));
}

}  // namespace

void register_tables(LegalizerTable& table) { table.add<ops::Lookup>(legalize_lookup); }

}  // namespace rq::tflite
