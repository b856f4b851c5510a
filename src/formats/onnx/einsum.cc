// Einsum, as transpositions, sums and matrix products. Shapes and ranks may be unknown.
#include <set>

#include "formats/onnx/layers.h"
#include "formats/onnx/translators.h"
#include "ops/math/reduce.h"
#include "ops/nn/matmul.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/slice.h"

namespace rq::onnx {
namespace {

/// One character for each axis. Those under an ellipsis get digits, counted from the back as broadcasting
/// does.
using Labels = std::string;

constexpr std::string_view ellipsis_labels = "9876543210";
static_assert(ellipsis_labels.size() >= limits::rank);

struct Factor {
  ValueId value;
  Labels labels;
};

bool has_label(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels labels_in(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !has_label(others, label); });
  return labels;
}

Labels labels_outside(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return has_label(others, label); });
  return labels;
}

/// `covered` is the number of axes under the ellipsis, if there is one.
Labels parse_labels(std::string_view term, int64_t covered) {
  Labels labels(term);
  const size_t ellipsis = labels.find("...");
  if (ellipsis != Labels::npos) labels.erase(ellipsis, 3);
  for (const char label : labels) {
    require((label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z'),
            "expected letters and at most one ellipsis in a term, found {}", quote(term));
  }
  if (ellipsis != Labels::npos && covered > 0)
    labels.insert(ellipsis, ellipsis_labels.substr(ellipsis_labels.size() - covered));
  return labels;
}

/// Takes the diagonal of each two axes with one label, which then comes first.
Factor with_distinct_labels(NodeReader& node, Factor factor) {
  for (const char label : Labels(factor.labels)) {
    const auto first = static_cast<int64_t>(factor.labels.find(label));
    const auto last = static_cast<int64_t>(factor.labels.rfind(label));
    if (first == last) continue;
    Axes order = {first, last};
    Labels labels(1, label);
    for (int64_t axis = 0; axis < std::ssize(factor.labels); ++axis) {
      if (axis == first || axis == last) continue;
      order.push_back(axis);
      labels += factor.labels[axis];
    }
    const ValueId square = node.transpose(factor.value, order);
    const ValueId longer =
        node.binary(BinaryFunction::max, node.extent_of(square, 0), node.extent_of(square, 1));
    const ValueId positions = node.unsqueeze(node.positions_below(longer), {1});
    factor = {node.add(ops::GatherNd{}, {square, node.concat({positions, positions}, 1)}), labels};
  }
  return factor;
}

/// How many axes an ellipsis is taken to cover in an input of unknown rank: as many as leave room for a
/// product.
int64_t assumed_cover(std::string_view equation) {
  const std::set<char> used(equation.begin(), equation.end());
  return std::max<int64_t>(0,
                           limits::rank - 2 - std::ranges::count_if(used, [](char c) { return c >= 'A'; }));
}

/// x, with the axes under its term's ellipsis brought to `wanted` by adding or dropping leading ones of
/// extent 1. `wanted` is a list of one.
ValueId with_cover(NodeReader& node, ValueId x, std::string_view term, ValueId wanted,
                   const Type& declared = {}) {
  const auto before = static_cast<int64_t>(term.find("..."));
  const int64_t after = std::ssize(term) - before - 3;
  const int64_t end = after == 0 ? INT64_MAX : -after;
  const ValueId padded =
      node.concat({node.integer_list(std::vector<int64_t>(limits::rank, 1)), node.shape_of(x, before, end)});
  const ValueId covered = node.add_dynamic(ops::Slice{.ends = {INT64_MAX}}, {padded},
                                           {{"starts", node.minus(node.shape_of(padded), wanted)}});
  const ValueId shape = node.concat({node.shape_of(x, 0, before), covered, node.shape_of(x, end)});
  return node.add_dynamic(ops::Reshape{}, {x}, {{"shape", shape}}, declared);
}

bool has_ellipsis(std::string_view term) { return term.find("...") != std::string_view::npos; }

/// Sums over the axes that `wanted` does not name, and puts the others in its
/// order. It inserts an axis of extent 1 for each label that the factor lacks.
ValueId arranged(NodeReader& node, const Factor& factor, const Labels& wanted) {
  const auto positions = [](const Labels& labels, const Labels& among) {
    Axes axes;
    for (const char label : labels) axes.push_back(static_cast<int64_t>(among.find(label)));
    return axes;
  };
  const Axes summed = positions(labels_outside(factor.labels, wanted), factor.labels);
  const Axes inserted = positions(labels_outside(wanted, factor.labels), wanted);
  ValueId value = summed.empty() ? factor.value : node.add(ops::Reduce{.axes = summed}, {factor.value});
  value =
      node.transpose(value, positions(labels_in(wanted, factor.labels), labels_in(factor.labels, wanted)));
  return inserted.empty() ? value : node.add(ops::Unsqueeze{inserted}, {value});
}

/// `needed` names what the later factors and the result use. One axis of each factor and one that they
/// share form the matrices; all others broadcast.
Factor contracted(NodeReader& node, const Factor& a, const Factor& b, const Labels& needed) {
  const Labels shared = labels_in(a.labels, b.labels);
  const Labels left = labels_in(labels_outside(a.labels, shared), needed);
  const Labels right = labels_in(labels_outside(b.labels, shared), needed);
  const Labels summed = labels_outside(shared, needed);
  // A matrix product does not broadcast its depth.
  const auto is_flat = [&](const Factor& factor) {
    const Shape& shape = node.shape(factor.value);
    return shape.ranked() && shape[static_cast<int64_t>(factor.labels.find(summed.back()))].is(1);
  };
  if (summed.empty() || !has_gemm(node.dtype(a.value)) || is_flat(a) != is_flat(b)) {
    const Labels all = shared + left + right;
    const ValueId first = arranged(node, a, all);
    return {node.times(first, arranged(node, b, all)), all};
  }
  const char row = left.empty() ? '<' : left.back();
  const char column = right.empty() ? '>' : right.back();
  const char depth = summed.back();
  const Labels batch = labels_outside(shared + left + right, {row, column, depth});
  const ValueId rows = arranged(node, a, batch + row + depth);
  const ValueId product = node.add(ops::MatMul{}, {rows, arranged(node, b, batch + depth + column)});
  return {product, batch + row + column};
}

/// Without an arrow: the ellipsis, then each letter that appears once, in alphabetical order.
std::string implicit_result(std::string terms) {
  std::sort(terms.begin(), terms.end());
  std::string result = "...";
  for (const char label : terms) {
    if (label >= 'A' && terms.find(label) == terms.rfind(label)) result += label;
  }
  return result;
}

struct EinsumInputs {
  std::vector<Factor> factors;
  Labels all_labels;
  int64_t most_covered = 0;
  /// If that was assumed: how many axes the ellipsis really covers, as a list of one.
  ValueId really_covered = ValueId::none;
};

EinsumInputs einsum_inputs(NodeReader& node, std::string_view terms) {
  const int64_t assumed = assumed_cover(terms);
  EinsumInputs inputs;
  int64_t most_known = 0;
  for (ValueId input : node.all_inputs()) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const int64_t letters = std::ssize(parse_labels(term, 0));
    if (node.shape(input).ranked()) {
      most_known = std::max(most_known, node.rank(input) - letters);
    } else if (has_ellipsis(term)) {
      const ValueId own = node.minus(node.shape_of(node.shape_of(input)), node.integer_scalar(letters));
      inputs.really_covered = inputs.really_covered == ValueId::none
                                  ? own
                                  : node.binary(BinaryFunction::max, own, inputs.really_covered);
      input = with_cover(node, input, term, node.integer_list({assumed}),
                         {.shape = Shape::of_rank(letters + assumed)});
    } else {
      input = node.add_dynamic(ops::Reshape{}, {input}, {{"shape", node.shape_of(input)}},
                               {.shape = Shape::of_rank(letters)});
    }
    const Labels labels = parse_labels(term, node.rank(input) - letters);
    require(std::ssize(labels) == node.rank(input), "the term {} does not fit {}", quote(term),
            node.type(input));
    inputs.factors.push_back(with_distinct_labels(node, {input, labels}));
    inputs.most_covered = std::max(inputs.most_covered, node.rank(input) - letters);
    inputs.all_labels += labels;
  }
  if (inputs.really_covered != ValueId::none)
    inputs.really_covered =
        node.binary(BinaryFunction::max, inputs.really_covered, node.integer_scalar(most_known));
  return inputs;
}

Outputs read_einsum(NodeReader& node) {
  std::string equation(node.text("equation", ""));
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string terms = equation.substr(0, arrow);
  const auto count = static_cast<size_t>(std::count(terms.begin(), terms.end(), ',') + 1);
  require(count == node.input_count(), "expected {} for {}, found {}", counted(count, "input"),
          quote(equation), node.input_count());
  NodeReader::unsupported_if(count > 32, "more than 32 inputs");

  const auto [factors, all, most_covered, really_covered] = einsum_inputs(node, terms);
  const std::string result_term =
      arrow == std::string::npos ? implicit_result(terms) : equation.substr(arrow + 2);
  const Labels result = parse_labels(result_term, most_covered);
  require(labels_outside(result, all).empty(), "the result of {} has a label that no input has",
          quote(equation));
  require(std::set(result.begin(), result.end()).size() == result.size(),
          "the result of {} has a label twice", quote(equation));

  Factor product = factors[0];
  for (size_t i = 1; i < factors.size(); ++i) {
    Labels needed = result;
    for (size_t later = i + 1; later < factors.size(); ++later) needed += factors[later].labels;
    product = contracted(node, product, factors[i], needed);
    const Labels kept = labels_in(product.labels, needed);
    product = {arranged(node, product, kept), kept};
  }
  const ValueId y = arranged(node, product, result);
  return {really_covered != ValueId::none && has_ellipsis(result_term)
              ? with_cover(node, y, result_term, really_covered)
              : y};
}

}  // namespace

void register_einsum(ReaderTable& table) { table.insert(table.end(), {{"Einsum", read_einsum}}); }

}  // namespace rq::onnx
