#include "ops/math/top_k.h"

#include "ops/math/numbers.h"
#include "ops/tensor/strided.h"

namespace rq::ops {
namespace {

/// The best positions so far, as a heap with the worst on top. It lives in the result, so a run allocates
/// nothing; the standard heap functions cannot take its stride.
template <class Score>
struct PositionHeap {
  int64_t& operator[](int64_t slot) const { return positions[slot * stride]; }

  /// NaN is above every number.
  template <class T>
  bool beats(T a, T b) const {
    if (smallest) std::swap(a, b);
    return !(a <= b) && !std::isnan(b);
  }
  /// Of equal scores, the first is the better.
  bool is_better(int64_t i, int64_t j) const {
    return i < j ? !beats(score(j), score(i)) : beats(score(i), score(j));
  }

  void sift_down(int64_t slot, int64_t size) const {
    for (int64_t child = 2 * slot + 1; child < size; slot = child, child = 2 * slot + 1) {
      if (child + 1 < size && is_better((*this)[child], (*this)[child + 1])) ++child;
      if (!is_better((*this)[slot], (*this)[child])) return;
      std::swap((*this)[slot], (*this)[child]);
    }
  }

  /// Leaves the best k of the positions below `length`, in order.
  void select(int64_t k, int64_t length) const {
    for (int64_t slot = 0; slot < k; ++slot) (*this)[slot] = slot;
    for (int64_t slot = k / 2; slot >= 0; --slot) sift_down(slot, k);
    for (int64_t position = k; position < length; ++position) {
      const auto worst = score((*this)[0]);
      while (position < length && !beats(score(position), worst)) ++position;
      if (position == length) break;
      (*this)[0] = position;
      sift_down(0, k);
    }
    for (int64_t size = k - 1; size > 0; --size) {
      std::swap((*this)[0], (*this)[size]);
      sift_down(0, size);
    }
  }

  int64_t* positions;
  int64_t stride;
  Score score;
  bool smallest;
};

}  // namespace

void TopK::infer_encoding(Relation& relation) const {
  const Type& x = relation.operand(0);
  require(x.quantization.size() <= 1, "expected an operand with at most one scale, found {}", x);
  relation.copy_encoding(x, 0);
  relation.assign_dtype(DType::i64, 1);
}

void TopK::infer_shape(Relation& relation) const {
  Shape shape = relation.shape(0);
  Dim& along = shape[normalize_axis(axis, shape.rank())];
  require(k >= 0 && (!along.known() || k <= along.extent()), "expected a k from 0 to {}, found {}", along, k);
  along = k;
  relation.assign_shape(shape, 0);
  relation.assign_shape(shape, 1);
}

void TopK::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const View& values = call.result(0);
  if (values.size() == 0) return;
  const int along = normalize_axis(axis, x.rank());
  const AxisSplit from(x.extents(), along);
  const AxisSplit to(values.extents(), along);
  for (int64_t lane = 0; lane < from.lanes(); ++lane) {
    int64_t* positions = &call.result(1).as<int64_t>()[to.at(lane, 0)];
    const int64_t first = from.at(lane, 0);
    const auto select = [&](auto numbers) {
      const auto score = [numbers, first, step = from.inner](int64_t i) { return numbers[first + i * step]; };
      PositionHeap<decltype(score)>{positions, to.inner, score, smallest}.select(k, from.length);
    };
    // Scores are often bytes, and there may be a million.
    if (x.dtype() == DType::u8) {
      select(x.as<uint8_t>());
    } else {
      with_number_type(x.dtype(), [&]<class T>(T) { select(numbers_of<T>(x)); });
    }
    for (int64_t i = 0; i < k; ++i) values.copy(to.at(lane, i), x, from.at(lane, positions[i * to.inner]));
  }
}

}  // namespace rq::ops
