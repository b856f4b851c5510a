#include "backends/cpu/packing/int64_epilogue.h"

#include <cmath>

#include "base/integers.h"
#include "numerics/rounding.h"

namespace rq::cpu {
namespace {

/// One entry of each list of a `FixedRescale`.
struct TwoShifts {
  int64_t multiplier = 0;
  int first = 0;
  int second = 0;
};

TwoShifts as_two_shifts(Multiplier multiplier, Rounding rounding) {
  const auto [m, e] = multiplier;
  switch (rounding) {
    case Rounding::two_step: return {m, 31 - std::max(e, 0), std::max(-e, 0)};
    case Rounding::ties_away: return {m, 0, 31 - e};
    case Rounding::wide: return {wide_mantissa(multiplier), 15 - e, 0};
    default: return {m, 31 - e, 0};
  }
}

}  // namespace

Int64Epilogue::Int64Epilogue(const kernels::Kernels& kernels, ops::Rescale rescale, double bound)
    : kernels_(&kernels), rescale_(std::move(rescale)) {
  if (!rescale_) return;
  constexpr int64_t shortest_period = 256;
  const int64_t channels = std::ssize(rescale_.multipliers);
  period_ = round_up(shortest_period, channels);
  if (rescale_.rounding != Rounding::float32) {
    if (!prepare_fixed_point(bound)) multipliers_.clear();
  } else if (bound < 0x1p51) {
    for (int64_t i = 0; i < period_; ++i)
      ratios_.push_back(static_cast<float>(rescale_.at(i % channels).value()));
    // An infinite ratio times a zero accumulator would give NaN.
    if (std::any_of(ratios_.begin(), ratios_.end(), [](float ratio) { return std::isinf(ratio); }))
      ratios_.clear();
  }
}

bool Int64Epilogue::prepare_fixed_point(double bound) {
  constexpr int longest_shift = 62;
  for (int64_t i = 0; i < period_; ++i) {
    const TwoShifts each =
        as_two_shifts(rescale_.at(i % std::ssize(rescale_.multipliers)), rescale_.rounding);
    if (std::min(each.first, each.second) < 0 || std::max(each.first, each.second) > longest_shift ||
        bound * std::abs(static_cast<double>(each.multiplier)) >= 0x1p62)
      return false;
    multipliers_.push_back(each.multiplier);
    first_shifts_.push_back(each.first);
    second_shifts_.push_back(each.second);
  }
  if (std::count(second_shifts_.begin(), second_shifts_.end(), 0) == period_) second_shifts_.clear();
  return true;
}

void Int64Epilogue::rescale(int64_t* accs, int64_t count) const {
  if (!rescale_) return;
  if (multipliers_.empty()) {
    for (int64_t i = 0; i < count; ++i) accs[i] = rescale_(accs[i], i % std::ssize(rescale_.multipliers));
    return;
  }
  const kernels::FixedRescale fixed{multipliers_.data(), first_shifts_.data(),
                                    second_shifts_.empty() ? nullptr : second_shifts_.data()};
  for (int64_t at = 0; at < count; at += period_)
    kernels_->rescale_integers(accs + at, fixed, std::min(period_, count - at));
}

void Int64Epilogue::finish(int64_t* accs, int64_t count, const kernels::IntegerForm& form, void* out) const {
  if (ratios_.empty() || form.bytes > 2) {
    rescale(accs, count);
    return kernels_->store_integers(accs, form, out, count);
  }
  for (int64_t at = 0; at < count; at += period_) {
    kernels_->store_rescaled(accs + at, ratios_.data(), form, static_cast<uint8_t*>(out) + at * form.bytes,
                             std::min(period_, count - at));
  }
}

}  // namespace rq::cpu
