// What an operator is, and `Op`, which holds any of them.
//
// An operator is a struct of attributes. It must have these members:
//
//   static constexpr Signature signature;    first, where the build finds it for the catalogue
//   void infer_shape(Relation&) const;       unless it is elementwise, and broadcasts all its operands
//   void evaluate(const Call&) const;        the definition of its result
//
// It may have these, and `Op` says what each means and what holds without it:
//
//   void fields(Fields&);                    lists the attributes
//   void infer_encoding(Relation&) const;    by default, results are encoded like operand 0
//   ValueUse value_use() const;
//   AxisMap axis_map(const Relation&) const;
//   Permutes permute(const Relation&, const Axes& order);
//   bool cut_batch(const Relation&, int64_t parts);
//   std::vector<StridedRead> strided_reads(const Extents& operand, std::span<const Extents> results) const;
//   int64_t macs(const Relation&) const;
//   double inner_work(const Relation&) const;
//   std::vector<ValueId> expand(const Node&, Builder&) const;
//   Clamp clamp;  Rescale rescale;  Layout layout;  std::shared_ptr<const Graph> body;
//
// Control flow has `Regions regions`, and in place of `evaluate`:
//
//   void check_regions(const Relation&) const;
//   std::vector<Tensor> execute(std::span<const Tensor> operands) const;
//
// The two `infer` members check everything that `evaluate` relies on, except the values in operands.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/arithmetic.h"
#include "ir/axis_map.h"
#include "ir/fields.h"
#include "ir/relation.h"
#include "ir/signature.h"
#include "ir/tensor.h"

namespace rq {

class Builder;
class Graph;
struct Node;
enum class ValueId : int32_t;

/// The data of one evaluation.
struct Call {
  std::span<const ConstView> operands;
  std::span<const View> results;

  /// Empty if it was omitted.
  const ConstView& operand(size_t index) const {
    static const ConstView omitted;
    return index < operands.size() ? operands[index] : omitted;
  }
  const View& result(size_t index = 0) const { return results[index]; }
};

/// A result's elements are those of operand 0 at offset + position . strides, for each position within
/// `counts` in row-major order.
struct StridedRead {
  int64_t offset = 0;
  Extents counts{};
  Extents strides{};
};

/// Sorted graphs that see no value from outside: what they need is passed as their last inputs, the captures.
using Regions = std::vector<std::shared_ptr<const Graph>>;

template <class T>
concept Operator = requires(const T& op, Relation& relation) {
  { T::signature } -> std::convertible_to<Signature>;
  requires requires { op.infer_shape(relation); } || T::signature.kind == Kind::elementwise;
  requires requires { &T::evaluate; } || requires { &T::execute; };
};

void copy_first_encoding(Relation& relation);

/// Immutable and cheap to copy.
class Op {
 public:
  Op() = default;
  template <Operator T>
  Op(T op) : self_(std::make_shared<const Holder<T>>(std::move(op))) {}

  explicit operator bool() const { return self_ != nullptr; }
  const Signature& signature() const { return *self_->signature; }
  std::string_view name() const { return signature().name; }
  Kind kind() const { return signature().kind; }
  Role role(size_t operand) const {
    return operand < signature().roles.size() ? signature().roles[operand] : Role::data;
  }
  ValueUse value_use() const { return self_->value_use(); }

  /// Null if this is another operator.
  template <Operator T>
  const T* as() const {
    return self_->signature == &T::signature ? &static_cast<const Holder<T>&>(*self_).op : nullptr;
  }
  template <Operator... Ts>
  bool is() const {
    return ((self_->signature == &Ts::signature) || ...);
  }

  /// Fails unless the regions fit the operands and results. Passes enter regions before any type is known, so
  /// this waits for none.
  void check_regions(const Relation& relation) const { self_->check_regions(relation); }
  void infer_encoding(Relation& relation) const { self_->infer_encoding(relation); }
  void infer_shape(Relation& relation) const { self_->infer_shape(relation); }
  void evaluate(const Call& call) const { self_->evaluate(call); }
  /// The results of control flow.
  std::vector<Tensor> execute(std::span<const Tensor> operands) const { return self_->execute(operands); }

  /// Multiply-adds, for static types.
  int64_t macs(const Relation& relation) const { return self_->macs(relation); }
  /// The work that is not in proportion to the size of its tensors, for static types. By default `macs`.
  double inner_work(const Relation& relation) const { return self_->inner_work(relation); }

  /// For types of known rank. By default an elementwise operator broadcasts, and any other reads every axis
  /// whole.
  AxisMap axis_map(const Relation& relation) const { return self_->axis_map(relation); }
  /// If each data operand is transpose(x, order): the operator that does the same work on x itself, and
  /// whether its bytes are the same. One without `permute` stays as it is if its axis map moves no axis.
  std::pair<Op, Permutes> permuted(const Relation& relation, const Axes& order) const;
  /// The operator for one of `parts` equal parts of axis 0. It is an empty `Op` if the parts depend on each
  /// other, and nullopt if the operator has no `cut_batch`: then ask `axis_map`.
  std::optional<Op> for_batch_part(const Relation& relation, int64_t parts) const;
  /// One for each result, if the operator only copies evenly spaced elements. Otherwise none.
  std::vector<StridedRead> strided_reads(const Extents& operand, std::span<const Extents> results) const {
    return self_->strided_reads(operand, results);
  }

  /// Builds the node's results from other operators, to the same bytes. It gives nothing, and builds nothing,
  /// if there is no such form, or none while shapes are dynamic.
  std::vector<ValueId> expand(const Node& node, Builder& builder) const {
    return self_->expand(node, builder);
  }

  /// Each is null for an operator without that attribute. Each `with` is only for one that has it.
  const ops::Clamp* clamp() const { return self_->members.clamp; }
  const ops::Rescale* rescale() const { return self_->members.rescale; }
  const ops::Layout* layout() const { return self_->members.layout; }
  const Graph* body() const { return self_->members.body != nullptr ? self_->members.body->get() : nullptr; }
  /// Empty unless it is control flow.
  std::span<const Regions::value_type> regions() const {
    return self_->members.regions != nullptr ? std::span(*self_->members.regions)
                                             : std::span<Regions::value_type>();
  }
  Op with_clamp(const ops::Clamp& clamp) const;
  Op with_rescale(ops::Rescale rescale) const;
  Op with_layout(ops::Layout layout) const;
  Op with_body(Graph body) const;
  Op with_regions(std::vector<Graph> regions) const;

  Attributes attributes() const;
  /// Its name and attributes, as text that is the same only for the same operator. It leaves out graphs.
  std::string key() const;
  /// Those that differ from their defaults.
  Attributes set_attributes() const;
  /// A copy with these attributes changed.
  Op with(const Attributes& attributes) const;

  /// A copy that `change` has edited, if this is one of `Ts`. Otherwise an empty one.
  template <Operator... Ts, class Change>
  Op edited(const Change& change) const {
    Op result;
    const auto attempt = [&]<class T>(const T* op) {
      if (op == nullptr) return;
      T copy = *op;
      change(copy);
      result = std::move(copy);
    };
    (attempt(as<Ts>()), ...);
    return result;
  }

 private:
  /// The attributes that passes know by name, within the operator that is held.
  struct Members {
    ops::Clamp* clamp = nullptr;
    ops::Rescale* rescale = nullptr;
    ops::Layout* layout = nullptr;
    std::shared_ptr<const Graph>* body = nullptr;
    Regions* regions = nullptr;
  };

  /// Each member with a body is the default for an operator that lacks it.
  struct Erased {
    explicit Erased(const Signature& of) : signature(&of) {}
    Erased(const Erased&) = delete;
    virtual ~Erased() = default;
    virtual std::shared_ptr<Erased> clone(bool with_defaults) const = 0;
    virtual void fields(Fields& visit) = 0;
    virtual void check_regions(const Relation& /*relation*/) const {}
    virtual void infer_encoding(Relation& relation) const;
    virtual void infer_shape(Relation& relation) const;
    virtual void evaluate(const Call& call) const = 0;
    virtual std::vector<Tensor> execute(std::span<const Tensor> /*operands*/) const { return {}; }
    virtual ValueUse value_use() const { return signature->value_use; }
    virtual int64_t macs(const Relation& /*relation*/) const { return 0; }
    virtual double inner_work(const Relation& relation) const { return static_cast<double>(macs(relation)); }
    virtual AxisMap axis_map(const Relation& relation) const;
    virtual Permutes permute(const Relation& relation, const Axes& order);
    virtual std::optional<bool> cut_batch(const Relation& /*relation*/, int64_t /*parts*/) {
      return std::nullopt;
    }
    virtual std::vector<StridedRead> strided_reads(const Extents& /*operand*/,
                                                   std::span<const Extents> /*results*/) const {
      return {};
    }
    virtual std::vector<ValueId> expand(const Node& /*node*/, Builder& /*builder*/) const { return {}; }
    const Signature* signature;
    Members members;
  };

  template <class T>
  struct Holder final : Erased {
    explicit Holder(T value) : Erased(T::signature), op(std::move(value)) {
      if constexpr (requires { op.clamp; }) members.clamp = &op.clamp;
      if constexpr (requires { op.rescale; }) members.rescale = &op.rescale;
      if constexpr (requires { op.layout; }) members.layout = &op.layout;
      if constexpr (requires { op.body; }) members.body = &op.body;
      if constexpr (requires { op.regions; }) members.regions = &op.regions;
    }
    std::shared_ptr<Erased> clone(bool with_defaults) const override {
      return std::make_shared<Holder>(with_defaults ? T{} : op);
    }
    void fields(Fields& visit) override {
      if constexpr (requires { &T::fields; }) op.fields(visit);
    }
    void check_regions(const Relation& relation) const override {
      if constexpr (T::signature.kind == Kind::control) op.check_regions(relation);
    }
    void infer_encoding(Relation& relation) const override {
      if constexpr (requires { &T::infer_encoding; }) return op.infer_encoding(relation);
      Erased::infer_encoding(relation);
    }
    void infer_shape(Relation& relation) const override {
      if constexpr (requires { &T::infer_shape; }) return op.infer_shape(relation);
      Erased::infer_shape(relation);
    }
    void evaluate(const Call& call) const override {
      if constexpr (requires { &T::evaluate; }) return op.evaluate(call);
      fail("{} has no kernel", T::signature.name);
    }
    std::vector<Tensor> execute(std::span<const Tensor> operands) const override {
      if constexpr (requires { &T::execute; }) return op.execute(operands);
      return Erased::execute(operands);
    }
    ValueUse value_use() const override {
      if constexpr (requires { &T::value_use; }) return op.value_use();
      return Erased::value_use();
    }
    int64_t macs(const Relation& relation) const override {
      if constexpr (requires { &T::macs; }) return op.macs(relation);
      return Erased::macs(relation);
    }
    double inner_work(const Relation& relation) const override {
      if constexpr (requires { &T::inner_work; }) return op.inner_work(relation);
      return Erased::inner_work(relation);
    }
    AxisMap axis_map(const Relation& relation) const override {
      if constexpr (requires { &T::axis_map; }) return op.axis_map(relation);
      return Erased::axis_map(relation);
    }
    Permutes permute(const Relation& relation, const Axes& order) override {
      if constexpr (requires { &T::permute; }) return op.permute(relation, order);
      return Erased::permute(relation, order);
    }
    std::optional<bool> cut_batch(const Relation& relation, int64_t parts) override {
      if constexpr (requires { &T::cut_batch; }) return op.cut_batch(relation, parts);
      return Erased::cut_batch(relation, parts);
    }
    std::vector<StridedRead> strided_reads(const Extents& operand,
                                           std::span<const Extents> results) const override {
      if constexpr (requires { &T::strided_reads; }) return op.strided_reads(operand, results);
      return Erased::strided_reads(operand, results);
    }
    std::vector<ValueId> expand(const Node& node, Builder& builder) const override {
      if constexpr (requires { &T::expand; }) return op.expand(node, builder);
      return Erased::expand(node, builder);
    }
    T op;
  };

  /// A copy that `change` has edited.
  Op changed(FunctionRef<void(Erased&)> change) const;

  std::shared_ptr<const Erased> self_;
};

}  // namespace rq
