// Checks that operators with integer arithmetic share. `role` names the tensor in the message.
#pragma once

#include <string_view>

#include "ir/arithmetic.h"
#include "ir/relation.h"

namespace rq::ops {

/// At most 16 bits, so that no sum of products of such values leaves 64 bits.
void require_narrow_integer(const Type& type, std::string_view role);

/// One scale and zero point in all, or none.
void require_one_scale(const Type& type, std::string_view role);

/// Operand 1 has an entry for each value that operand 0 can hold.
void require_whole_table(const Relation& relation);

/// A node that rescales cannot infer its result's encoding, so that must be declared.
void require_declared_integer_result(const Relation& relation);

/// One multiplier, or one for each of `channels`.
void require_multipliers(const Rescale& rescale, const Dim& channels = 1);

}  // namespace rq::ops
