#include "ops/integer_checks.h"

namespace rq::ops {

void require_narrow_integer(const Type& type, std::string_view role) {
  require(is_narrow_integer(type.dtype), "expected integers of at most 16 bits for {}, found {}", role,
          type.dtype);
}

void require_one_scale(const Type& type, std::string_view role) {
  require(type.quantization.size() <= 1, "expected one scale for {}, found {}", role,
          type.quantization.size());
}

void require_whole_table(const Relation& relation) {
  const DType dtype = relation.operand(0).dtype;
  const Shape whole{int64_t{1} << bits_of(dtype)};
  require(relation.shape(1).may_equal(whole), "expected a table of shape {} for {}, found {}", whole, dtype,
          relation.shape(1));
}

void require_declared_integer_result(const Relation& relation) {
  const Type& result = relation.result();
  require(is_integer(result.dtype), "expected a declared integer type for the result, found {}",
          result.dtype);
  require_one_scale(result, "the result");
}

void require_multipliers(const Rescale& rescale, const Dim& channels) {
  const int64_t count = std::ssize(rescale.multipliers);
  if (count == 1 || (count > 0 && channels.may_equal(count))) return;
  if (channels.is(1)) fail("expected one multiplier, found {}", count);
  fail("expected one multiplier, or one for each of {} channels, found {}", channels, count);
}

}  // namespace rq::ops
