// Extents that are a number times some symbols, and the names that stand for them in a `Shape`.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/shape.h"

namespace rq {

struct Monomial {
  int64_t factor = 1;
  /// Sorted, and repeated for a power.
  std::vector<int> symbols{};

  bool is_number() const { return symbols.empty(); }
  bool is(int64_t number) const { return is_number() && factor == number; }
  auto operator<=>(const Monomial&) const = default;
};

/// Fails if the factor overflows.
Monomial operator*(const Monomial& a, const Monomial& b);
/// Empty unless it is a monomial too.
std::optional<Monomial> exact_quotient(const Monomial& a, const Monomial& b);

class Symbols {
 public:
  /// The symbol for whatever `key` describes, which is 0 or more.
  Monomial symbol(const std::string& key);
  /// The same for any integer.
  Monomial signed_symbol(const std::string& key);
  bool may_be_negative(const Monomial& monomial) const;
  /// A long product becomes one symbol, since squaring it again and again would double its length each time.
  Monomial bounded(const Monomial& monomial);

  std::string text_of(const Monomial& monomial) const;
  /// Unknown if it may be negative.
  Dim dim_of(const Monomial& monomial);
  /// A dimension whose name is not from `dim_of` gets a symbol of its own.
  Monomial monomial_of(const Dim& dim);

 private:
  std::map<std::string, int> symbols_;
  std::set<int> signed_;
  std::map<std::string, Monomial> named_;
};

}  // namespace rq
