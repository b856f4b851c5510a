// What the function that writes one node of the graph works with.
#pragma once

#include <vector>

#include "formats/tflite/writer/numbers.h"

namespace rq::tflite {

/// How the file holds the graph's values.
struct Holding {
  /// That of every quantized 8-bit activation: int8, or uint8 where the weights demand it.
  Element byte = Element::i8;

  /// Quantized values are shifted to `byte` or int16, and 4 bits are widened to 8. TFLite has no tensor for
  /// an integer sum, so one that is computed is held as its real values, in float.
  Type type_for(const Type& type, bool is_constant = false) const;
};

class NodeWriter {
 public:
  /// `terms` has one entry for each value of the graph.
  NodeWriter(Emitter& out, const Graph& graph, const Node& node, Holding holding, std::vector<Term>& terms);

  Emitter& out() const { return out_; }
  const Graph& graph() const { return graph_; }
  const Node& node() const { return node_; }
  Element byte() const { return holding_.byte; }
  template <Operator T>
  const T& op() const {
    return *node_.op.as<T>();
  }

  /// As the file holds it. Empty if it was omitted.
  Term operand(size_t index = 0) const;
  /// The integers that the graph stores for it, without their quantization or any shift. Floats are as they
  /// are.
  Term stored_values(size_t index = 0) const;
  /// The same, but in at least 32 bits, below which TFLite does not compute on plain integers. Casting a
  /// result back wraps as the graph does.
  Term widened_values(size_t index = 0) const;
  Type result(size_t index = 0) const { return holding_.type_for(graph_.type(node_.results[index])); }
  /// Whether the first operands and the result are regular, and equally wide.
  bool is_all_regular(size_t operands) const;

  /// Lists the node as rounded by TFLite's rule, unless that is its own.
  void note_rounding(const ops::Rescale& rescale) const;
  /// Lists the node as computed in float. `reason` is a clause.
  void note_float_island(std::string_view reason) const;
  /// The same, for a node of which `is_all_regular` is false.
  void note_irregular() const;

  struct Fused {
    schema::Activation activation = schema::Activation::none;
    /// What is left to do, for `define`.
    ops::Clamp rest{};
  };
  /// The activation of a builtin with a result of `type` that does the node's clamp, if there is one.
  Fused fuse(const ops::Clamp& clamp, const Type& type) const;

  /// Converts `value` to the result's encoding and shape, and clamps the result's stored values.
  void define(const Term& value, const ops::Clamp& clamp = {}, size_t index = 0) const;
  /// The reverse of `stored_values`.
  void define_stored(const Term& values, const ops::Clamp& clamp = {}) const;
  /// For a value that has the result's stored values already, whatever quantization its term has.
  void define_moved(const Term& value, size_t index = 0) const;

 private:
  /// A clamp of the graph's stored values as one of the file's.
  ops::Clamp held_clamp(const ops::Clamp& clamp, size_t index) const;
  void assign(const Term& value, size_t index) const;

  Emitter& out_;
  const Graph& graph_;
  const Node& node_;
  Holding holding_;
  std::vector<Term>& terms_;
  size_t first_tensor_;
};

struct NodeWriterEntry {
  const Signature* signature;
  void (*write)(const NodeWriter&);
};
using NodeWriters = std::vector<NodeWriterEntry>;

NodeWriters conversion_writers();
NodeWriters elementwise_writers();
NodeWriters movement_writers();
NodeWriters pool_writers();
NodeWriters product_writers();
NodeWriters reduction_writers();
NodeWriters resize_writers();
NodeWriters table_writers();

}  // namespace rq::tflite
