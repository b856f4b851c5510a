// The distances between two sets of points, as exporters write them for nearest neighbours.
#include "formats/onnx/layers.h"
#include "formats/onnx/translators.h"
#include "ops/math/reduce.h"
#include "ops/math/unary.h"

namespace rq::onnx {
namespace {

/// |a - b|^2 = |a|^2 - 2 a.b + |b|^2, which rounding can take just below 0.
Outputs read_cdist(NodeReader& node) {
  const bool is_squared = node.choice("metric", enum_names("sqeuclidean", "euclidean")) == 0;
  const ValueId a = node.input(0);
  const ValueId b = node.input(1);
  const auto may_be_matrix = [&](ValueId x) { return !node.shape(x).ranked() || node.rank(x) == 2; };
  require(may_be_matrix(a) && may_be_matrix(b), "expected two matrices, found shapes {} and {}",
          node.shape(a), node.shape(b));
  const auto squared_norms = [&](ValueId points, bool as_column) {
    return node.add(ops::Reduce{.axes = {1}, .keep_axes = as_column}, {node.times(points, points)});
  };
  const ValueId products =
      matmul_plus(node, node.times(a, node.like(a, -2)), b, squared_norms(b, false), true);
  const ValueId squares = node.add(ops::Clip{{.min = 0}}, {node.plus(products, squared_norms(a, true))});
  return {is_squared ? squares : node.unary(UnaryFunction::sqrt, squares)};
}

}  // namespace

void register_distances(ReaderTable& table) { table.push_back({"CDist", read_cdist, "", microsoft}); }

}  // namespace rq::onnx
