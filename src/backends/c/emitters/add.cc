#include <algorithm>

#include "backends/c/emitters/broadcast.h"
#include "backends/c/emitters/emitters.h"
#include "ops/quant/binary.h"

namespace rq::c {
namespace {

/// The largest magnitude of an operand after it has been shifted up.
int64_t largest_term(const Type& type, int32_t headroom) {
  const IntegerRange range = stored_range(type.element);
  const int64_t zero_point = type.quantization.zero_point();
  return std::max(range.max - zero_point, zero_point - range.min) << headroom;
}

}  // namespace

bool emit_add(Site& site) {
  const auto* op = site.op<ops::QuantizedAdd>();
  const Type& y = site.result_type();
  if (op == nullptr || op->lhs.rounding != op->rhs.rounding || !fits_int32(y.element)) return false;
  const Type& a = site.type(0);
  const Type& b = site.type(1);
  const int64_t left = largest_term(a, op->headroom);
  const int64_t right = largest_term(b, op->headroom);
  const auto rescaled = [](const ops::Rescale& rescale, int64_t term) {
    return std::min(std::abs(rescale(term)), int64_t{1} << 61) + 1;
  };
  const int64_t sum = rescaled(op->lhs, left) + rescaled(op->rhs, right);
  if (sum > int64_t{1} << 61) {
    site.refuse("sum-range", "expected the rescaled operands of a sum to stay below 2^61",
                "give the operands and the result scales that are nearer to each other");
  }
  const auto is_quick = [](const ops::Rescale& rescale, int64_t term) {
    return rescale.rounding == Rounding::two_step && rescales_quickly(term, rescale.at(0));
  };
  const std::string kernel =
      bytes_of(y.element) <= 2 && is_quick(op->lhs, left) && is_quick(op->rhs, right) &&
              is_quick(op->rescale, sum)
          ? rq::format("rq_add_quick_{}_{}_{}", tag(a.element), tag(b.element), tag(y.element))
          : rq::format("rq_add_{}_{}_{}_{}_{}", tag(a.element), tag(b.element), tag(op->lhs.rounding),
                       tag(op->rescale.rounding), tag(y.element));
  const auto multiplier = [](const ops::Rescale& rescale) {
    return literal(rescale.at(0), rescale.rounding);
  };
  const std::string addition = site.record("addition", "rq_addition",
                                           {{"a_zero_point", a.quantization.zero_point()},
                                            {"b_zero_point", b.quantization.zero_point()},
                                            {"headroom", op->headroom},
                                            {"b_sign", op->subtract ? -1 : 1},
                                            {"a's multiplier", multiplier(op->lhs)},
                                            {"b's", multiplier(op->rhs)},
                                            {"the sum's", multiplier(op->rescale)},
                                            {"output: zero point, min, max", output_literal(y, op->clamp)}});
  call_for_each_run(site, kernel, {addition}, {0, 1});
  return true;
}

}  // namespace rq::c
