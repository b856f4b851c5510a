#include "ops/tensor/concat.h"

#include "ops/tensor/strided.h"

namespace rq::ops {

void Concat::infer_encoding(Relation& relation) const {
  copy_first_encoding(relation);
  const Type first = relation.operand(0).encoding();
  for (size_t i = 1; i < relation.operand_count(); ++i) {
    require(relation.operand(i).encoding() == first, "expected operand {} to be encoded like {}, found {}", i,
            relation.operand(0), relation.operand(i));
  }
}

void Concat::infer_shape(Relation& relation) const {
  Shape joined = relation.shape(0);
  const int along = normalize_axis(axis, joined.rank());
  for (size_t i = 1; i < relation.operand_count(); ++i) {
    const Shape& part = relation.shape(i);
    require(part.may_equal(joined, along), "expected operand {} to differ from {} on axis {} alone, found {}",
            i, relation.shape(0), along, part);
    for (int k = 0; k < joined.rank(); ++k) {
      joined[k] = k == along ? joined[k] + part[k] : unify(joined[k], part[k]);
    }
  }
  relation.assign_shape(std::move(joined));
}

void Concat::evaluate(const Call& call) const {
  const View& out = call.result();
  if (out.size() == 0) return;
  const int64_t outer = AxisSplit(out.extents(), normalize_axis(axis, out.rank())).outer;
  int64_t written = 0;
  for (int64_t row = 0; row < outer; ++row) {
    for (const ConstView& part : call.operands) {
      const int64_t run = part.size() / outer;
      out.copy(written, part, row * run, run);
      written += run;
    }
  }
}

AxisMap Concat::axis_map(const Relation& relation) const {
  AxisMap map(relation);
  for (size_t i = 0; i < relation.operand_count(); ++i) map.same_but(i, {axis});
  return map;
}

}  // namespace rq::ops
