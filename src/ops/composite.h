// Several operators under one name, so that a back end can run them as one.
#pragma once

#include <memory>
#include <string>

#include "ir/graph.h"
#include "ir/relation.h"

namespace rq::ops {

/// Operand k is input k of the body, and the results are its outputs. An operand may be omitted if the body
/// does not read that input. The body alone defines the result; the name tells a back end what it holds.
struct Composite {
  static constexpr Signature signature{.name = "composite",
                                       .summary = "A named group of operators",
                                       .required_operands = 0,
                                       .optional_operands = 16,
                                       .results = Signature::any};
  std::string name{};
  /// Tidy. Its types are usually incomplete, and each use of it completes them.
  std::shared_ptr<const Graph> body{};

  void fields(Fields& visit) { visit("name", name); }
  /// Infers the shapes too, as far as the body's own relations can decide them.
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& /*relation*/) const {}
  void evaluate(const Call& call) const;
  int64_t macs(const Relation& relation) const;
};

}  // namespace rq::ops
