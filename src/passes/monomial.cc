#include "passes/monomial.h"

#include <algorithm>
#include <iterator>

#include "base/checked.h"

namespace rq {

Monomial operator*(const Monomial& a, const Monomial& b) {
  Monomial product{checked_mul(a.factor, b.factor)};
  if (product.factor != 0) std::ranges::merge(a.symbols, b.symbols, std::back_inserter(product.symbols));
  return product;
}

std::optional<Monomial> exact_quotient(const Monomial& a, const Monomial& b) {
  if (b.factor <= 0 || a.factor % b.factor != 0 || !std::ranges::includes(a.symbols, b.symbols))
    return std::nullopt;
  Monomial quotient{a.factor / b.factor};
  std::ranges::set_difference(a.symbols, b.symbols, std::back_inserter(quotient.symbols));
  return quotient;
}

Monomial Symbols::symbol(const std::string& key) {
  return {1, {symbols_.try_emplace(key, static_cast<int>(symbols_.size())).first->second}};
}

Monomial Symbols::signed_symbol(const std::string& key) {
  Monomial made = symbol(key);
  signed_.insert(made.symbols[0]);
  return made;
}

bool Symbols::may_be_negative(const Monomial& monomial) const {
  return monomial.factor < 0 ||
         std::ranges::any_of(monomial.symbols, [&](int each) { return signed_.contains(each); });
}

Monomial Symbols::bounded(const Monomial& monomial) {
  if (monomial.symbols.size() <= limits::rank) return monomial;
  return may_be_negative(monomial) ? signed_symbol(text_of(monomial)) : symbol(text_of(monomial));
}

std::string Symbols::text_of(const Monomial& monomial) const {
  const std::string product = join(monomial.symbols, "*", [](int each) { return rq::format("d{}", each); });
  return monomial.factor == 1 && !monomial.is_number() ? product
                                                       : rq::format("{}*{}", monomial.factor, product);
}

Dim Symbols::dim_of(const Monomial& monomial) {
  if (may_be_negative(monomial)) return {};
  if (monomial.is_number()) return monomial.factor;
  const Monomial kept = bounded(monomial);
  return Dim::named(named_.try_emplace(text_of(kept), kept).first->first);
}

Monomial Symbols::monomial_of(const Dim& dim) {
  if (dim.known()) return {dim.extent()};
  const auto found = named_.find(dim.name());
  return found != named_.end() ? found->second : symbol(rq::format("unnamed {}", symbols_.size()));
}

}  // namespace rq
