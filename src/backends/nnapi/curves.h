// The graph holds each activation function as a table, and NNAPI knows a few by name. So a table is
// recognized by its values.
#pragma once

#include <optional>

#include "backends/nnapi/blueprint.h"
#include "base/function_ref.h"

namespace rq::nnapi {

struct Activation {
  const OperationKind* kind;
  double (*function)(double);
};

/// The function of a `Lookup` node from 8 bits to 8 bits.
class Curve {
 public:
  /// Empty for any other node.
  static std::optional<Curve> of(const Graph& graph, const Node& node);

  const Type& input() const { return x_; }
  const Type& result() const { return table_.type(); }
  /// The real argument of an entry, and its stored and real results.
  double argument(int entry) const;
  int64_t stored(int entry) const { return table_.view().integer(entry); }
  double value(int entry) const;

  /// Whether each entry is within one step of the function, rounded and limited to `bounds`.
  bool follows(FunctionRef<double(double)> function, IntegerRange bounds) const;
  /// The one of NNAPI's that it follows.
  std::optional<Activation> activation() const;

  static constexpr int entries = 256;

 private:
  Curve(Type x, Tensor table) : x_(std::move(x)), table_(std::move(table)) {}

  Type x_;
  Tensor table_;
};

/// The encoding that the operation's result must have, for an 8-bit element. Empty if any will do.
std::optional<Type> fixed_result(const OperationKind& kind, Element element);
void need_fixed_result(const OperationKind& kind, const Type& result);

}  // namespace rq::nnapi
