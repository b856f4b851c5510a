#include "ops/quant/lookup.h"

#include <algorithm>

#include "ops/integer_checks.h"

namespace rq::ops {

void Lookup::infer_encoding(Relation& relation) const {
  require_narrow_integer(relation.operand(0), "the input");
  require_one_scale(relation.operand(1), "the table");
  relation.copy_encoding(relation.operand(1));
}

void Lookup::infer_shape(Relation& relation) const {
  require_whole_table(relation);
  relation.assign_shape(relation.shape(0));
}

void Lookup::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  // A 4-bit value sits in a whole byte, which the caller could have filled with anything.
  const IntegerRange domain = range_of(x.dtype());
  if (is_8_bit(x.dtype()) && bytes_of(call.result().dtype()) == 1) {
    // Whole constants pass through here when they change their sign.
    const std::span<const uint8_t> table = call.operand(1).as<uint8_t>();
    std::transform(x.as<uint8_t>().begin(), x.as<uint8_t>().end(), call.result().as<uint8_t>().begin(),
                   [=](uint8_t byte) { return table[static_cast<uint8_t>(byte - domain.min)]; });
    return;
  }
  for (int64_t i = 0; i < x.size(); ++i) {
    call.result().copy(i, call.operand(1), domain.clamp(x.integer(i)) - domain.min);
  }
}

}  // namespace rq::ops
