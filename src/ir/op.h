// What an operator is, and `Op`, which holds any of them.
//
// An operator is a struct of attributes with these members:
//
//   static constexpr Signature signature;
//   void fields(Fields&);                    optional: lists the attributes
//   void infer_encoding(Relation&) const;    optional: by default, results are encoded like operand 0
//   void infer_shape(Relation&) const;
//   void evaluate(const Call&) const;        the definition of its result
//   int64_t macs(const Relation&) const;     optional: multiply-adds, for static types
//   std::shared_ptr<const Graph> body;       optional: a nested graph, which the text form shows
//
// The two `infer` members check everything that `evaluate` relies on, except the values in operands.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "ir/fields.h"
#include "ir/tensor.h"

namespace rq {

class Graph;
class Relation;

/// What passes may assume about an operator without knowing it by name.
enum class Kind : uint8_t {
  other,
  /// A result element depends only on the elements at its position in the broadcast operands.
  elementwise,
  /// Every result element is a copy of an element of operand 0.
  movement,
  /// Only the order of elements in memory matters, and it stays: the result can share operand 0's bytes.
  view,
  /// Only the shape of the operand is read.
  shape_query,
};

struct Signature {
  static constexpr int any = -1;

  std::string_view name;
  /// One line, for the operator table in the documentation.
  std::string_view summary;
  int required_operands = 1;
  /// They follow the required ones, and each may be omitted. With `any`, none may.
  int optional_operands = 0;
  int results = 1;
  Kind kind = Kind::other;
  /// The shape of a result depends on the values in the operands. `infer_shape` waits until all are constant.
  bool shape_from_values = false;
};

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

template <class T>
concept Operator = requires(const T& op, Relation& relation, const Call& call) {
  { T::signature } -> std::convertible_to<Signature>;
  op.infer_shape(relation);
  op.evaluate(call);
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

  /// Null if this is another operator.
  template <Operator T>
  const T* as() const {
    return self_->signature == &T::signature ? &static_cast<const Holder<T>&>(*self_).op : nullptr;
  }
  template <Operator... Ts>
  bool is() const {
    return ((self_->signature == &Ts::signature) || ...);
  }

  void infer_encoding(Relation& relation) const { self_->infer_encoding(relation); }
  void infer_shape(Relation& relation) const { self_->infer_shape(relation); }
  void evaluate(const Call& call) const { self_->evaluate(call); }
  int64_t macs(const Relation& relation) const { return self_->macs(relation); }

  Attributes attributes() const;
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

  /// Null for an operator without a nested graph.
  const Graph* body() const { return self_->body(); }
  /// Fails for such an operator.
  Op with_body(Graph body) const;

 private:
  struct Erased {
    explicit Erased(const Signature& of) : signature(&of) {}
    virtual ~Erased() = default;
    virtual std::shared_ptr<Erased> clone(bool with_defaults) const = 0;
    virtual void fields(Fields& visit) = 0;
    virtual void infer_encoding(Relation& relation) const = 0;
    virtual void infer_shape(Relation& relation) const = 0;
    virtual void evaluate(const Call& call) const = 0;
    virtual int64_t macs(const Relation& relation) const = 0;
    virtual const Graph* body() const = 0;
    virtual std::shared_ptr<const Graph>* body_slot() = 0;
    const Signature* signature;
  };

  template <class T>
  struct Holder final : Erased {
    explicit Holder(T value) : Erased(T::signature), op(std::move(value)) {}
    std::shared_ptr<Erased> clone(bool with_defaults) const override {
      return std::make_shared<Holder>(with_defaults ? T{} : op);
    }
    void fields(Fields& visit) override {
      if constexpr (requires { op.fields(visit); }) op.fields(visit);
    }
    void infer_encoding(Relation& relation) const override {
      if constexpr (requires { op.infer_encoding(relation); }) {
        op.infer_encoding(relation);
      } else {
        copy_first_encoding(relation);
      }
    }
    void infer_shape(Relation& relation) const override { op.infer_shape(relation); }
    void evaluate(const Call& call) const override { op.evaluate(call); }
    int64_t macs(const Relation& relation) const override {
      if constexpr (requires { op.macs(relation); }) return op.macs(relation);
      return 0;
    }
    const Graph* body() const override {
      if constexpr (requires { op.body; }) return op.body.get();
      return nullptr;
    }
    std::shared_ptr<const Graph>* body_slot() override {
      if constexpr (requires { op.body; }) return &op.body;
      return nullptr;
    }
    T op;
  };

  std::shared_ptr<const Erased> self_;
};

}  // namespace rq
