// What emitters share about elements, bounds and sums.
#pragma once

#include "backends/c/site.h"

namespace rq::c {

/// Whether C has a type whose arithmetic is that of the element.
constexpr bool is_native(Element element) {
  return element == Element::f32 || (!is_float(element) && element != Element::i4 && element != Element::u4);
}

/// The name of an enumerator, as it stands in the name of a kernel: without underscores.
template <NamedEnum T>
std::string word_for(T value) {
  std::string word = rq::format("{}", value);
  std::erase(word, '_');
  return word;
}

/// The two ends of a clamp, as constants of a native element.
std::pair<Expression, Expression> bounds_of(const ops::Clamp& clamp, Element element);

/// Clamps the result where it lies, unless the clamp is open.
void clamp_result(Site& site, const ops::Clamp& clamp);

/// The table that 16-bit logistic and tanh interpolate.
std::string sigmoid_table(Site& site);

/// A bound on any sum of `depth` products of these integer elements, less their zero points.
int64_t largest_sum(Element a, Element b, int64_t depth);
/// What holds such a sum, or one of floats.
Element sum_element(Element a, Element b, int64_t depth);

/// The rule in a kernel's name: "quick" where that gives the same for numbers of at most this magnitude.
std::string rule_for(const ops::Rescale& rescale, int64_t largest);

/// Whether adding the operand to such a sum cannot leave 64 bits.
bool has_safe_biases(const Site& site, size_t operand);

}  // namespace rq::c
