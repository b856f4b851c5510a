// A table is written as the function that it samples, which runtimes fuse with the quantization around it.
// Where no function is known, it is a Gather.
#include <cmath>
#include <optional>

#include "formats/onnx/writer/translators.h"
#include "ir/interpreter.h"
#include "numerics/rounding.h"
#include "ops/quant/lookup.h"

namespace rq::onnx::writer {
namespace {

/// A function that a table may hold. Without `unary` it is the identity.
struct Candidate {
  std::optional<ops::Unary> unary{};
  ops::Clamp clamp{};
};

/// The table of a node whose operand and result are both quantized.
class Samples {
 public:
  Samples(const Type& x, const Tensor& table) : x_(x), table_(table.view()) {}

  /// How many entries the candidate misses by one step. Empty if it misses any by more.
  std::optional<int64_t> misses(const Candidate& candidate) const {
    const Quantization& y = table_.quantization();
    const IntegerRange range = candidate.clamp.range(table_.element());
    int64_t count = 0;
    for (int64_t i = 0; i < table_.size(); ++i) {
      const float real = candidate.unary ? (*candidate.unary)(argument(i)) : argument(i);
      // Runtimes differ in what they make of NaN.
      if (std::isnan(real)) return std::nullopt;
      const int64_t error =
          range.clamp(round_ties_even(real / y.scale()) + y.zero_point()) - table_.integer(i);
      if (std::abs(error) > 1) return std::nullopt;
      count += std::abs(error);
    }
    return count;
  }

  ops::Clamp extremes() const {
    const std::vector<int64_t> entries = table_.integers();
    const auto [least, most] = std::minmax_element(entries.begin(), entries.end());
    return {static_cast<double>(*least), static_cast<double>(*most)};
  }

  /// By least squares, over the negative arguments whose results are not saturated.
  double negative_slope() const {
    const IntegerRange range = range_of(table_.element());
    double products = 0;
    double squares = 0;
    for (int64_t i = 0; i < table_.size(); ++i) {
      const int64_t entry = table_.integer(i);
      if (argument(i) >= 0 || entry == range.min || entry == range.max) continue;
      const Quantization& y = table_.quantization();
      products += double{argument(i)} * y.scale() * static_cast<double>(entry - y.zero_point());
      squares += double{argument(i)} * argument(i);
    }
    return squares > 0 ? products / squares : 0;
  }

 private:
  float argument(int64_t index) const {
    return x_.quantization.scale() *
           static_cast<float>(range_of(x_.element).min + index - x_.quantization.zero_point());
  }

  const Type& x_;
  ConstView table_;
};

/// The table's own rounding skews the fitted slope a little, so a round number near it is more likely the
/// true one.
Candidate leaky_rectifier_for(const Samples& samples) {
  const auto with_slope = [](double slope) {
    return Candidate{ops::Unary{ops::UnaryFunction::leaky_relu, static_cast<float>(slope)}};
  };
  const double fitted = samples.negative_slope();
  for (const double unit : {1e1, 1e2, 1e3}) {
    const double slope = std::round(fitted * unit) / unit;
    if (std::abs(slope - fitted) <= 0.05 * std::abs(fitted) && samples.misses(with_slope(slope)))
      return with_slope(slope);
  }
  return with_slope(fitted);
}

/// The simpler ones first.
std::vector<Candidate> candidates_for(const Samples& samples) {
  using enum ops::UnaryFunction;
  std::vector<Candidate> all = {{}, {.clamp = samples.extremes()}};
  for (const ops::UnaryFunction function :
       {sigmoid, tanh, hard_swish, abs, neg, exp, log, rsqrt, gelu, gelu_tanh})
    all.push_back({ops::Unary{function}});
  all.push_back({ops::Unary{elu, 1}});
  all.push_back({ops::Unary{hard_sigmoid, 1.0F / 6, 0.5F}});
  all.push_back({ops::Unary{hard_sigmoid, 0.2F, 0.5F}});
  all.push_back(leaky_rectifier_for(samples));
  return all;
}

bool write_as_known_function(NodeWriter& node, const Tensor& table) {
  const auto is_activation = [](const Type& type) { return can_quantize_linear(type) && type.quantization; };
  if (!is_activation(node.type(0)) || !is_activation(table.type())) return false;
  const Samples samples(node.type(0), table);
  std::optional<Candidate> best;
  int64_t fewest = INT64_MAX;
  for (const Candidate& candidate : candidates_for(samples)) {
    const int64_t misses = fewest == 0 ? INT64_MAX : samples.misses(candidate).value_or(INT64_MAX);
    if (misses >= fewest) continue;
    best = candidate;
    fewest = misses;
  }
  if (!best) return false;
  if (fewest > 0) {
    node.depart(
        Departure::Kind::rounding,
        "A table is written as the function that it samples, which differs from it by at most one step.");
  }
  const Wire x = node.real(0);
  const size_t first = node.draft().nodes.size();
  node.define_real(best->unary ? add_unary(node, *best->unary, x) : x, best->clamp);
  node.name_principal(first);
  return true;
}

/// Whether the table still is what its source gives. A pass may have changed the one and kept the other.
bool is_filled_by(const Graph& source, const Type& x, const Tensor& table) {
  const Type& domain = source.type(source.inputs().front().value);
  if (domain.encoding() != x.encoding()) return false;
  const Tensor arguments = every_value_of(domain);
  return interpret(source, {&arguments, 1}).front() == table;
}

void write_as_gather(NodeWriter& node) {
  Wire positions = node.stored_as(0, Element::i32);
  if (const int64_t least = range_of(node.type(0).element).min; least != 0)
    positions = node.add("Sub", {positions, node.scalar(Element::i32, static_cast<double>(least))});
  const Carrier carrier = Carrier::of_stored(node.type(1), Takes::whole_bytes);
  node.define_carried(node.add_principal("Gather", {node.carried(1, carrier), positions}), carrier);
}

void write_lookup(NodeWriter& node, const ops::Lookup& op) {
  const Tensor* table = node.constant_operand(1);
  if (table != nullptr && op.source && is_filled_by(*op.source, node.type(0), *table)) {
    node.write_body(*op.source);
  } else if (table == nullptr || !write_as_known_function(node, *table)) {
    write_as_gather(node);
  }
}

}  // namespace

Translators table_translators() { return {translator<ops::Lookup, write_lookup>()}; }

}  // namespace rq::onnx::writer
