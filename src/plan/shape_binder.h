// Working out all of a graph's shapes from those of its inputs, in microseconds.
//
// The operators' own inference does the work, so every shape gets all their checks. It is fast because the
// layers of a model repeat: of the nodes with one `shape_key` only the first is inferred, and the others copy
// its shapes. And when a decoder's cache grows by a token, only the few nodes that depend on its length are
// bound again.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "plan/bound_graph.h"

namespace rq {

/// An input's static type, and its value if that decides a shape.
struct BoundInput {
  Type type;
  std::optional<Tensor> value{};
};

/// Immutable, so any number of threads may bind at once.
class ShapeBinder {
 public:
  /// No shape in `graph` may depend on the values of an input that `bind` is not given.
  explicit ShapeBinder(std::shared_ptr<const Graph> graph);

  /// Fails, naming the node and its nearest inputs, if the shapes do not fit the graph, or contradict its
  /// static extents or its names. The result must not outlive this. It is built on `earlier`, an earlier
  /// result that may be null, if most nodes are the same there.
  BoundGraph bind(std::span<const BoundInput> inputs,
                  std::shared_ptr<const BoundGraph> earlier = nullptr) const;

 private:
  /// What something depends on, with a bit for each dimension of the inputs and for each deciding input. The
  /// last bit stands for all further ones.
  using Causes = uint64_t;

  /// A node that has something to do with shapes.
  struct DynamicNode {
    /// Its position among the graph's nodes, and that of an earlier one with the same key, or its own again.
    size_t position = 0;
    size_t twin = 0;
    /// Its results are encoded like its twin's too.
    bool shares_types = false;
    /// Its results are shape arithmetic.
    bool is_evaluated = false;
    Causes causes = 0;
  };

  struct Name {
    size_t number = 0;
    Causes causes = 0;
  };

  std::vector<bool> evaluated_nodes() const;
  Causes new_cause();
  Causes causes_of_type(ValueId value, Causes of_new_names);
  Causes causes_of_node(const Node& node, bool is_evaluated);
  Causes changes_since(const BoundGraph& earlier, std::span<const BoundInput> inputs) const;
  std::string place_of(const Node& node, std::span<const BoundInput> inputs) const;
  void bind_node(BoundGraph& bound, const DynamicNode& dynamic, std::vector<int64_t>& extents) const;
  void infer(BoundGraph& bound, const Node& node, const Op& op, std::vector<int64_t>& extents) const;
  void check(ValueId value, const Type& found, std::vector<int64_t>& extents) const;

  std::shared_ptr<const Graph> graph_;
  std::shared_ptr<const BoundGraph> unbound_;
  std::vector<DynamicNode> nodes_;
  std::map<std::string, Name, std::less<>> names_;
  /// For each value: what its contents depend on, if the binder computes them, or what its offsets and
  /// strides depend on, if a move makes it.
  std::vector<Causes> value_causes_;
  int cause_count_ = 0;
};

}  // namespace rq
