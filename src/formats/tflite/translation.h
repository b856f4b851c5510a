// What a translator sees: one operator of the file, and the graph that it adds to.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <vector>

#include "formats/tflite/values.h"
#include "formats/unsupported.h"
#include "ir/builder.h"

namespace rq::tflite {

class Translation {
 public:
  Translation(TensorValues& values, const schema::Operator& op, const Origin& origin);

  /// With every field at its default if the file gives no options.
  template <class Options>
  const Options& options() const {
    const Options* given = op_.options_as<Options>();
    return given != nullptr ? *given : *static_cast<const Options*>(empty_table());
  }
  /// The same, from the second union.
  template <class Options>
  const Options& more_options() const {
    const Options* given = op_.more_options_as<Options>();
    return given != nullptr ? *given : *static_cast<const Options*>(empty_table());
  }
  std::span<const uint8_t> custom_options();
  const File& file() const { return values_.file(); }

  int input_count() const { return static_cast<int>(length_of(op_.inputs())); }
  int output_count() const { return static_cast<int>(length_of(op_.outputs())); }
  bool has_input(int index) const { return index < input_count() && op_.inputs()->Get(index) != -1; }
  /// For an input that cannot change the result.
  void ignore_input(int index) const {
    if (has_input(index)) input_tensor(index);
  }
  /// Fails if it is omitted.
  ValueId input(int index = 0) const;
  ValueId optional_input(int index) const { return has_input(index) ? input(index) : ValueId::none; }
  const Type& type(ValueId value) const { return builder_.type(value); }
  const Type& input_type(int index = 0) const { return type(input(index)); }
  /// Fails unless the input has that rank. `role` names it in the message.
  const Shape& input_shape(int index, int rank, std::string_view role) const;
  /// The same, for an input whose shape must be static.
  Extents input_extents(int index, int rank, std::string_view role) const;
  /// The extents of an input that the file declares, and does not leave open.
  Shape input_signature(int index) const { return file().signature_of(input_tensor(index)); }
  /// As the file declares it.
  Type output_type(int index = 0) const;
  /// Whether the inputs have other shapes than the file stores, so that no declared shape holds.
  bool is_resized() const { return values_.is_resized(); }
  /// Whether the declared extent of the first output on that axis is real, and no placeholder.
  bool declares_extent(int axis) const;
  /// Whether the sizes in that input are to be followed even where the file declares the result's shape.
  bool has_given_sizes(int index) const;
  /// Null unless the value is known at load time.
  const Tensor* constant(ValueId value) const { return builder_.graph().constant(value); }
  const Node* producer(ValueId value) const { return builder_.graph().producer(value); }

  /// The integers in an input that must be known at load time. `what` names them in messages.
  std::vector<int64_t> integers(int index, std::string_view what) const;
  /// The same, for at most one integer per axis, and for exactly one.
  Extents list(int index, std::string_view what) const { return Extents(integers(index, what)); }
  int64_t integer(int index, std::string_view what) const;
  /// The element type of an input. Any other than these is unsupported.
  DType dtype_among(std::initializer_list<DType> supported, int index = 0) const;

  /// `declared` is for an operator that chooses its result's encoding. Its shape is not read.
  ValueId add(Op op, std::vector<ValueId> operands, const Type& declared = {});
  std::vector<ValueId> add_multi(Op op, std::vector<ValueId> operands, const std::vector<Type>& declared,
                                 std::vector<AttributeInput> attributes = {});
  /// For a node whose result's shape may wait for a run. `shape` is what is known of it, at least the rank.
  ValueId add_computed(Op op, std::vector<ValueId> operands, std::vector<AttributeInput> attributes,
                       const Shape& shape);
  ValueId add_constant(Tensor tensor);
  /// To be called before making a constant whose size the file chooses.
  void charge(int64_t bytes) { values_.file().charge(bytes); }
  /// Records that TFLite Micro gives other bytes here. `reason` is a sentence that says what it does.
  void differs_on_board(std::string reason);
  /// These three add no node where it would change nothing.
  ValueId reshape(ValueId value, const Extents& shape);
  ValueId transpose(ValueId value, const Axes& order);
  ValueId reinterpret(ValueId value, const Quantization& quantization);

  /// Makes `value` an output of the operator. Its real values are kept, under the quantization that the
  /// file declares. Fails if the file declares another element type or shape.
  void define(ValueId value, int index = 0);
  /// Adds a node whose result has the declared encoding, and defines the output with it.
  void emit(Op op, std::vector<ValueId> operands) {
    define(add(std::move(op), std::move(operands), output_type()));
  }

  bool is_complex_input(int index) const { return file().is_complex(input_tensor(index)); }
  bool is_complex_output() const { return file().is_complex(output_tensor(0)); }
  /// From now on, each complex input and output stands for this part of it. Until then they are unsupported.
  void select_part(Part part) { part_ = part; }

  /// Overwrites an input, which must be a variable tensor.
  void update(int index, ValueId value);
  Variables& variables() const { return values_.variables(); }
  /// The resource variable that an input is a handle of.
  Variable& resource(int index) const;
  /// For an operator that reads what its output held after the run before.
  Variable& output_variable() const { return variables().of_tensor(output_tensor(0)); }

  /// These are for the operators that call subgraphs.
  TensorValues& values() const { return values_; }
  const schema::Operator& stored() const { return op_; }
  Builder& builder() { return builder_; }
  int32_t input_tensor(int index) const;
  int32_t output_tensor(int index) const;

  /// Refuses the operator if the translator left an input unread, since that might change the result.
  void finish() const;

 private:
  static const void* empty_table();
  ValueId fit_shape(ValueId value, const Extents& declared, const schema::Tensor& stored);

  TensorValues& values_;
  const schema::Operator& op_;
  Origin origin_;
  Builder builder_;
  int64_t bytes_per_node_;
  /// Most translators ask for it several times.
  mutable std::optional<Type> first_output_type_;
  mutable std::vector<bool> inputs_read_;
  std::optional<Part> part_;
};

using BuiltinReader = void (*)(Translation&);

/// For an operator that only moves values, and so takes complex ones too.
template <BuiltinReader Translator>
void on_each_part(Translation& node) {
  if (!node.is_complex_output()) return Translator(node);
  for (const Part part : {Part::real, Part::imaginary}) {
    node.select_part(part);
    Translator(node);
  }
}

/// Filled like an `OpTable`, by each `register_` function that takes one.
using BuiltinTable = std::map<schema::Builtin, BuiltinReader>;
/// The same for custom operators, by their names.
using CustomTable = std::map<std::string_view, BuiltinReader>;

}  // namespace rq::tflite
