// Branches and loops. Their types are those that their regions hold, which `enter_regions` brings up to date.
#pragma once

#include <string>

#include "ir/graph.h"

namespace rq::ops {

/// Operands: a condition of one element, then the captures. The regions are "then" and "else", and the
/// results are the outputs of the one that runs.
struct If {
  static constexpr Signature signature{.name = "if",
                                       .summary = "Runs one of two regions",
                                       .optional_operands = Signature::any,
                                       .results = Signature::any,
                                       .kind = Kind::control};
  Regions regions{};
  /// A branch often suits only the shapes for which it is taken. One that the known shapes already contradict
  /// is left without outputs, and taking it fails with this message.
  std::string failure{};

  /// The index of the region that runs.
  size_t taken(bool condition) const;

  void fields(Fields& visit) { visit("failure", failure); }
  void check_regions(const Relation& relation) const;
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& /*relation*/) const {}
  std::vector<Tensor> execute(std::span<const Tensor> operands) const;
};

/// Runs its one region, the body, while the condition holds, and at most `count` times.
///
///   operands         count, condition, the carried values, the captures
///   body's inputs    iteration, the carried values, the captures
///   body's outputs   condition, the carried values, the pieces
///   results          the carried values, and for each piece all of them joined along axis 0
///
/// The count and the condition have one element, and the iteration is an i64 scalar. A carried value may
/// change its shape, within the type of the body's input.
struct Loop {
  static constexpr Signature signature{
      .name = "loop",
      .summary = "Repeats a region, and carries values from one time to the next",
      .required_operands = 2,
      .optional_operands = Signature::any,
      .results = Signature::any,
      .kind = Kind::control};
  enum Operand : uint8_t { count, condition, first_carried };
  Regions regions{};
  int64_t carried = 0;

  const Graph& region() const { return *regions.front(); }
  size_t carried_count() const { return static_cast<size_t>(carried); }
  /// The type of the carried value with this index, in every iteration.
  const Type& carried_type(size_t index) const { return region().type(region().inputs()[1 + index].value); }
  /// The type that this result has if the body never runs. It is one of the joined results.
  Type empty_result(size_t index) const;

  /// Each fails if an iteration gave a value of these extents for this result. `joined` grows by the piece.
  void check_carried(size_t index, const Extents& extents) const;
  static void join_piece(size_t index, const Extents& piece, bool is_first, Extents& joined);

  void fields(Fields& visit) { visit("carried", carried); }
  void check_regions(const Relation& relation) const;
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& /*relation*/) const {}
  std::vector<Tensor> execute(std::span<const Tensor> operands) const;
};

/// Fails unless a condition or a count has one element.
void require_one_element(std::string_view role, const Extents& extents);

/// Counts an iteration against the limit.
void count_iteration(int64_t& iterations);

}  // namespace rq::ops
