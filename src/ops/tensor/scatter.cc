#include "ops/tensor/scatter.h"

#include <cstring>
#include <vector>

#include "base/memory.h"
#include "numerics/rounding.h"
#include "ops/math/numbers.h"
#include "ops/tensor/indices.h"

namespace rq::ops {
namespace {

void infer_scattered_encoding(Relation& relation, Combination combination) {
  require_indices(relation.operand(1));
  require(relation.operand(2).encoding() == relation.operand(0).encoding(),
          "expected updates that are encoded like {}, found {}", relation.operand(0), relation.operand(2));
  if (combination != Combination::none) require_unquantized(relation.operand(0));
  copy_first_encoding(relation);
}

void infer_scattered_shape(Relation& relation, const Shape& updates) {
  in_context([] { return "the updates"; }, [&] { unify(updates, relation.shape(2)); });
  relation.assign_shape(relation.shape(0));
}

template <class T>
T combined(Combination combination, T old, T update) {
  switch (combination) {
    case Combination::add: return wrapping_add(old, update);
    case Combination::mul: return wrapping_mul(old, update);
    case Combination::max: return larger_of(old, update);
    case Combination::min: return smaller_of(old, update);
    case Combination::none:
    case Combination::mean: break;
  }
  return update;
}

void apply_updates(const Call& call, Combination combination, int64_t from, int64_t to, int64_t count) {
  const View& out = call.result();
  if (combination == Combination::none) return out.copy(to, call.operand(2), from, count);
  with_number_type(out.dtype(), [&]<class T>(T) {
    for (int64_t i = 0; i < count; ++i) {
      const T update = load_number<T>(call.operand(2), from + i);
      store_number(out, to + i, combined(combination, load_number<T>(out, to + i), update));
    }
  });
}

/// It takes what `for_each_indexed_slice` gives.
using VisitRun = FunctionRef<void(int64_t index, int64_t offset, int64_t count)>;

template <class T>
void scatter_means(const Call& call, FunctionRef<void(VisitRun)> for_each_run) {
  using Sum = std::conditional_t<std::integral<T>, Int128, double>;
  const View& out = call.result();
  const MemoryClaim claim(24 * out.size(), "the means of a scatter");
  std::vector<Sum> sums(out.size());
  std::vector<int64_t> updates(out.size());
  for_each_run([&](int64_t index, int64_t offset, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      sums[offset + i] += load_number<T>(call.operand(2), index + i);
      ++updates[offset + i];
    }
  });
  for (int64_t i = 0; i < out.size(); ++i) {
    if (updates[i] == 0) continue;
    const Sum sum = sums[i] + load_number<T>(out, i);
    const auto terms = static_cast<Sum>(updates[i]) + 1;
    const bool rounds_down = std::integral<T> && sum < 0;
    store_number(out, i, static_cast<T>((rounds_down ? sum - (terms - 1) : sum) / terms));
  }
}

void scatter(const Call& call, Combination combination, FunctionRef<void(VisitRun)> for_each_run) {
  const ConstView& x = call.operand(0);
  call.result().copy(0, x, 0, x.size());
  if (combination == Combination::mean)
    return with_number_type(x.dtype(), [&]<class T>(T) { scatter_means<T>(call, for_each_run); });
  for_each_run([&](int64_t index, int64_t offset, int64_t count) {
    apply_updates(call, combination, index, offset, count);
  });
}

}  // namespace

void ScatterElements::infer_encoding(Relation& relation) const {
  infer_scattered_encoding(relation, combination);
}

void ScatterElements::infer_shape(Relation& relation) const {
  const Shape& data = relation.shape(0);
  require_element_indices(data, relation.shape(1), normalize_axis(axis, data.rank()));
  infer_scattered_shape(relation, relation.shape(1));
}

void ScatterElements::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const auto for_each_element = [&](const auto& visit) {
    for_each_indexed_element(x.extents(), call.operand(1), normalize_axis(axis, x.rank()), visit);
  };
  scatter(call, combination, [&](VisitRun visit) {
    if (combination != Combination::none)
      return for_each_element([&](int64_t index, int64_t offset) { visit(index, offset, 1); });
    with_element_bits(x.dtype(), [&]<class T>(T) {
      for_each_element(
          [from = call.operand(2).data(), to = call.result().data()](int64_t index, int64_t offset) {
            std::memcpy(to + offset * sizeof(T), from + index * sizeof(T), sizeof(T));
          });
    });
  });
}

void ScatterNd::infer_encoding(Relation& relation) const { infer_scattered_encoding(relation, combination); }

void ScatterNd::infer_shape(Relation& relation) const {
  infer_scattered_shape(relation, shape_of_slices(relation.shape(0), relation.shape(1), 0));
}

void ScatterNd::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  scatter(call, combination,
          [&](VisitRun visit) { for_each_indexed_slice(x.extents(), call.operand(1), 0, visit); });
}

}  // namespace rq::ops
