#include "ops/nn/matmul.h"

#include "base/checked.h"
#include "ops/nn/gemm.h"

namespace rq::ops {
namespace {

/// A factor as a stack of matrices whose rows run along the depth: [batch..., rows, depth].
struct MatrixStack {
  MatrixStack(const Extents& stored, bool depth_last) : extents(stored) {
    if (stored.size() == 1) extents = {1, stored[0]};
    strides = strides_of(extents);
    if (stored.size() > 1 && !depth_last) {
      std::swap(extents[row_axis()], extents.back());
      std::swap(strides[row_axis()], strides.back());
    }
  }

  int row_axis() const { return extents.size() - 2; }
  int64_t rows() const { return extents[row_axis()]; }
  int64_t depth() const { return extents.back(); }
  Extents batch() const { return extents.slice(0, row_axis()); }

  Extents extents;
  Extents strides;
};

template <class Term>
void multiply_stacks(const Call& call, bool transposed_b, const gemm::Writer& writer) {
  const MatrixStack a(call.operand(gemm::x).extents(), true);
  const MatrixStack b(call.operand(gemm::weights).extents(), transposed_b);
  const auto a_terms = gemm::terms<Term>(call, gemm::x, a.extents, a.strides, a.row_axis());
  const auto b_terms = gemm::terms<Term>(call, gemm::weights, b.extents, b.strides, b.row_axis());
  const Extents batch = call.result().extents().slice(0, std::max(a.row_axis(), b.row_axis()));
  const Extents a_strides = broadcast_strides(a.batch(), batch);
  const Extents b_strides = broadcast_strides(b.batch(), batch);
  const int64_t depth = a.depth();

  int64_t index = 0;
  for_each_position(batch, [&](const Extents& position, int64_t) {
    const Term* a_matrix = a_terms.data() + offset_of(position, a_strides) * a.rows() * depth;
    const Term* b_matrix = b_terms.data() + offset_of(position, b_strides) * b.rows() * depth;
    for (int64_t row = 0; row < a.rows(); ++row) {
      for (int64_t column = 0; column < b.rows(); ++column) {
        writer.write(index++, column,
                     gemm::add_products<Term>(0, a_matrix + row * depth, b_matrix + column * depth, depth));
      }
    }
  });
}

}  // namespace

void MatMul::infer_encoding(Relation& relation) const { gemm::infer_encoding(relation, rescale); }

void MatMul::infer_shape(Relation& relation) const {
  const Shape& a = relation.shape(gemm::x);
  const Shape& b = relation.shape(gemm::weights);
  require(a.rank() > 0 && b.rank() > 0, "expected vectors or matrices, found shapes {} and {}", a, b);
  const bool depth_last = transposed_b || b.rank() == 1;
  const Dim& depth = b[b.rank() - (depth_last ? 1 : 2)];
  require(a.back().may_equal(depth), "shapes {} and {} do not multiply: their depths are {} and {}", a, b,
          a.back(), depth);
  const int column_axis = b.rank() - (depth_last ? 2 : 1);
  gemm::check_channels(relation, rescale, column_axis);
  gemm::check_zero_points(relation, gemm::x_zero_point, a.rank() > 1 ? a[a.rank() - 2] : Dim(1));

  std::vector<Dim> result = broadcast(a.matrix_batch(), b.matrix_batch()).dims();
  if (a.rank() > 1) result.push_back(a[a.rank() - 2]);
  if (b.rank() > 1) result.push_back(b[column_axis]);
  relation.assign_shape(std::move(result));
}

void MatMul::evaluate(const Call& call) const {
  if (call.result().size() == 0) return;
  const gemm::Writer writer(call, rescale, clamp);
  if (is_float(call.operand(gemm::x).dtype())) {
    multiply_stacks<float>(call, transposed_b, writer);
  } else {
    multiply_stacks<int32_t>(call, transposed_b, writer);
  }
}

int64_t MatMul::macs(const Relation& relation) const {
  return checked_mul(relation.result().element_count(), relation.shape(gemm::x).back().extent());
}

AxisMap MatMul::axis_map(const Relation& relation) const {
  using enum gemm::Operand;
  AxisMap map(relation);
  const int rank = relation.shape(x).rank();
  if (rank < 2 || relation.shape(weights).rank() < 2 || relation.has(x_zero_point) ||
      relation.has(weights_zero_point))
    return map;
  map[x][rank - 2] = AxisUse::same(relation.result().shape.rank() - 2);
  return map.broadcast(relation, x, 2).broadcast(relation, weights, 2);
}

}  // namespace rq::ops
