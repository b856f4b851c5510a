#include "ops/math/matrices.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/memory.h"
#include "ops/math/numbers.h"
#include "ops/nn/matmul.h"
#include "ops/tensor/strided.h"

namespace rq::ops {
namespace {

/// It overwrites the matrix, whose rows have n elements.
double determinant_of(std::vector<double>& matrix, int64_t n) {
  const auto row = [&](int64_t i) { return matrix.data() + i * n; };
  double product = 1;
  for (int64_t k = 0; k < n; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < n; ++i) pivot = std::abs(row(i)[k]) > std::abs(row(pivot)[k]) ? i : pivot;
    if (pivot != k) std::swap_ranges(row(k), row(k + 1), row(pivot));
    product *= pivot == k ? row(k)[k] : -row(k)[k];
    for (int64_t i = k + 1; i < n && row(k)[k] != 0; ++i) {
      const double factor = row(i)[k] / row(k)[k];
      for (int64_t j = k + 1; j < n; ++j) row(i)[j] -= factor * row(k)[j];
    }
  }
  return product;
}

/// A factor of a product seen as [batch..., rows, columns, depth], where it lacks the rows or the columns.
struct SpreadFactor {
  SpreadFactor(const Extents& stored, bool depth_last, bool is_left) {
    const bool is_vector = stored.size() == 1;
    const int64_t first = is_vector ? 1 : stored[stored.size() - 2];
    const int64_t outer = is_vector || depth_last ? first : stored.back();
    depth_stride = is_vector || depth_last ? 1 : outer;
    extents = stored.slice(0, std::max(stored.size() - 2, 0));
    extents.push_back(is_left ? outer : 1);
    extents.push_back(is_left ? 1 : outer);
  }

  /// Without the depth.
  Extents strides_in(const Extents& all, int64_t depth) const {
    Extents strides = broadcast_strides(extents, all);
    for (int axis = 0; axis < strides.size(); ++axis) {
      if (axis < strides.size() - 2 || depth_stride == 1) strides[axis] *= depth;
    }
    return strides;
  }

  Extents extents;
  int64_t depth_stride;
};

template <class T>
void add_multiple(T factor, const T* terms, int64_t stride, std::span<T> sums) {
  // Only the first loop is vectorized.
  if (stride == 1) {
    for (T& sum : sums) sum += factor * *terms++;
  } else {
    for (int64_t i = 0; i < std::ssize(sums); ++i) sums[i] += factor * terms[i * stride];
  }
}

}  // namespace

void Determinant::infer_shape(Relation& relation) const {
  require_floats(relation.operand(0));
  const Shape& x = relation.shape(0);
  require(x.rank() >= 2 && x.back().may_equal(x[x.rank() - 2]), "expected square matrices, found shape {}",
          x);
  relation.assign_shape(std::vector(x.dims().begin(), x.dims().end() - 2));
}

void Determinant::evaluate(const Call& call) const {
  if (call.result().size() == 0) return;
  const ConstView& x = call.operand(0);
  const int64_t n = x.extents().back();
  const MemoryClaim claim(8 * n * n, "a determinant");
  std::vector<double> matrix(n * n);
  for (int64_t index = 0; index < call.result().size(); ++index) {
    for (int64_t i = 0; i < n * n; ++i) matrix[i] = x.number(index * n * n + i);
    call.result().set_number(index, determinant_of(matrix, n));
  }
}

double Determinant::inner_work(const Relation& relation) const {
  return static_cast<double>(relation.operand(0).element_count()) *
         static_cast<double>(relation.shape(0).back().extent());
}

void WideMatMul::infer_encoding(Relation& relation) const {
  const Type& a = relation.operand(0);
  require(takes(a.dtype) && !a.quantization && a.encoding() == relation.operand(1).encoding(),
          "expected factors that are both f64, or integers of one type of 32 or 64 bits, found {} and {}", a,
          relation.operand(1));
  copy_first_encoding(relation);
}

void WideMatMul::infer_shape(Relation& relation) const { MatMul{transposed_b}.infer_shape(relation); }
int64_t WideMatMul::macs(const Relation& relation) const { return MatMul().macs(relation); }

void WideMatMul::evaluate(const Call& call) const {
  if (call.result().size() == 0) return;
  const ConstView& a = call.operand(0);
  const ConstView& b = call.operand(1);
  const SpreadFactor left(a.extents(), true, true);
  const SpreadFactor right(b.extents(), transposed_b, false);
  const int64_t depth = a.extents().back();
  const Extents all = broadcast(left.extents, right.extents).extents();
  const std::array strides{left.strides_in(all, depth), right.strides_in(all, depth)};
  const int64_t columns = all.back();
  const int64_t column_stride = strides[1].back();
  const auto multiply = [&]<class T>(T zero) {
    for_each_row(all, [&](const Extents& position, int64_t first) {
      const T* row = reinterpret_cast<const T*>(a.data()) + offset_of(position, strides[0]);
      const T* matrix = reinterpret_cast<const T*>(b.data()) + offset_of(position, strides[1]);
      T* sums = reinterpret_cast<T*>(call.result().data()) + first;
      std::fill_n(sums, columns, zero);
      for (int64_t k = 0; k < depth; ++k)
        add_multiple(row[k], matrix + k * right.depth_stride, column_stride, {sums, sums + columns});
    });
  };
  // Unsigned sums wrap to the same bits as signed ones.
  if (a.dtype() == DType::f64) return multiply(double{});
  bytes_of(a.dtype()) == 4 ? multiply(uint32_t{}) : multiply(uint64_t{});
}

}  // namespace rq::ops
