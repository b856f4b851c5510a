// The one graph that every format is read into and every back end starts from.
#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/stable_vector.h"
#include "ir/constant.h"
#include "ir/diagnostic.h"
#include "ir/op.h"
#include "ir/readers.h"

namespace rq {

/// `none` stands for an omitted operand.
enum class ValueId : int32_t { none = -1 };

constexpr size_t index_of(ValueId id) { return static_cast<size_t>(id); }
constexpr size_t index_of(NodeId id) { return static_cast<size_t>(id); }

/// A tensor: an input of the graph, a constant, or the result of a node.
struct Value {
  std::string name;  ///< The file's name for it, unescaped. May be empty or repeated.
  Type type;
  Constant constant{};
  NodeId producer = NodeId::none;
  Readers readers{};  ///< One entry for each use, as an operand or an attribute input.
  int output_uses = 0;

  size_t use_count() const { return readers.size() + static_cast<size_t>(output_uses); }
};

/// An attribute whose value the graph computes, such as the target of a reshape.
struct AttributeInput {
  std::string name;
  ValueId value;
};

struct Node {
  Op op;
  std::vector<ValueId> operands{};
  std::vector<ValueId> results{};
  /// Each becomes an ordinary attribute as soon as its value is constant, at the latest when a plan is made.
  /// Until then the shapes of the results are not inferred. So operators and back ends never see one.
  std::vector<AttributeInput> attribute_inputs{};
  /// The principal one first.
  Origins origins{};
  /// Why a rule left it as it is, or null. It points to static storage.
  const Diagnostic* declined = nullptr;

  ValueId operand(size_t index) const { return index < operands.size() ? operands[index] : ValueId::none; }
  ValueId result() const { return results.front(); }
  /// The operands that are present, then the attribute inputs.
  std::vector<ValueId> reads() const;
};

/// "node 'conv1' (Conv)", for messages.
std::string describe(const Node& node);

/// The node's operator with the attribute inputs that `value_of` knows set as ordinary attributes.
Op with_attribute_inputs(const Node& node, FunctionRef<const Tensor*(ValueId)> value_of);

/// An input or output, under the name that the model's callers use.
struct Port {
  std::string name;
  ValueId value;
};

/// Editing keeps ids and references valid, and leaves the nodes in no particular order. `prune_and_sort`
/// restores the order and renumbers. Every pass takes and leaves a sorted graph.
class Graph {
 public:
  const Value& operator[](ValueId id) const { return values_[index_of(id)]; }
  const Node& operator[](NodeId id) const { return nodes_[index_of(id)]; }
  const Type& type(ValueId id) const { return (*this)[id].type; }
  /// Null unless the value is present and constant.
  const Tensor* constant(ValueId id) const;
  /// Null unless the value is present and the result of a node.
  const Node* producer(ValueId id) const;
  /// The node that makes the value's only use, or null.
  const Node* sole_reader(ValueId id) const;

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  /// A snapshot of the live nodes. In a sorted graph, producers come before their readers.
  std::vector<NodeId> nodes() const;
  bool is_live(NodeId id) const { return static_cast<bool>((*this)[id].op); }
  /// Bounds on `index_of`, for side tables.
  size_t value_count() const { return values_.size(); }
  size_t node_count() const { return nodes_.size(); }

  ValueId add_input(std::string name, Type type);
  ValueId add_constant(Constant constant, std::string name = {});
  /// Gives `node` one new result for each declared type. It infers nothing: most callers want `Builder`.
  NodeId add_node(Node node, const std::vector<Type>& declared);
  void add_output(std::string name, ValueId value);

  void set_name(ValueId id, std::string name) { values_[index_of(id)].name = std::move(name); }
  /// Overwrites. `refine` is for adding knowledge.
  void set_type(ValueId id, Type type);
  void refine(ValueId id, const Type& type) { set_type(id, unify(this->type(id), type)); }
  void set_declined(NodeId id, const Diagnostic* why) { nodes_[index_of(id)].declined = why; }
  void set_op(NodeId id, Op op);
  void set_operand(NodeId id, size_t index, ValueId value);
  void set_output(size_t index, ValueId value);
  /// Turns the attribute inputs whose values are constant into ordinary ones.
  void bind_attribute_inputs(NodeId id);

  /// Every use of `from` becomes one of `to`, which takes its name if it has none. `to` must not depend on
  /// `from`. Nodes that this leaves unused are removed at once, so use counts stay true.
  void replace(ValueId from, ValueId to);

  /// Frees the data of a constant that nothing uses any more, without waiting for `prune_and_sort`. Any other
  /// value stays as it is.
  void release_if_unused(ValueId id);

  /// Drops what no output needs, sorts the nodes and renumbers everything. Fails on a cycle.
  void prune_and_sort();

  /// Whether type inference has had the last word, so that running it again would learn nothing. Most passes
  /// change nothing in a given model, and this and `is_sorted_` keep them from costing a walk each.
  bool is_inferred() const { return is_inferred_; }
  void mark_inferred() { is_inferred_ = true; }

 private:
  void note_edit() { is_sorted_ = is_inferred_ = false; }
  Value& edit(ValueId id) { return values_[index_of(id)]; }
  ValueId add_value(Value value);
  void drop_use(ValueId value, NodeId reader);
  void redirect(NodeId reader, ValueId from, ValueId to);
  void note_place(NodeId reader, size_t place, ValueId value);
  void remove_if_unused(ValueId start);
  std::vector<NodeId> needed_nodes_in_order() const;

  StableVector<Value> values_;
  StableVector<Node> nodes_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  /// Where each value stands among the operands of a very wide node or, under `NodeId::none`, among the
  /// outputs. It is made when `replace` first needs it, which then costs no search. Entries may be stale.
  std::map<NodeId, std::multimap<ValueId, size_t>> places_;
  bool is_sorted_ = false;
  bool is_inferred_ = false;
};

/// Whether an operand or a result of a node is known to have no elements.
bool touches_empty_tensor(const Graph& graph, const Node& node);

}  // namespace rq
