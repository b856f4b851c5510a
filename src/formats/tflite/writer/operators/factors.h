// The operands of a convolution or a matrix product, in the types that TFLite's kernels take.
#pragma once

#include "formats/tflite/writer/node_writer.h"

namespace rq::tflite {

/// What the builtin that is to be used can do.
struct ProductForm {
  /// Of the weights. -1 where they have no axis of channels that the builtin knows, and it takes no bias.
  int channel_axis = 0;
  /// It reads the zero point of int8 weights with one scale.
  bool reads_zero_point = false;
  /// The most scales that 4-bit weights may have. Others are widened.
  int64_t most_int4_scales = 0;
};

class Factors {
 public:
  /// Lists the node as a float island if the integer kernels cannot do it.
  Factors(const NodeWriter& node, const ops::Rescale& rescale, const ProductForm& form);

  const Term& x() const { return x_; }
  /// Integers for as long as possible, so that moving them costs nothing at run time.
  const Term& weights() const { return weights_; }
  /// `weights()`, moved as the builtin wants them, as its operand.
  Term operand_for(const Term& moved) const;
  /// Zeros if the node has none, because LiteRT's CONV_2D needs one.
  Term bias(int64_t channels) const;
  bool has_bias() const { return node_.node().operand(2) != ValueId::none; }
  bool is_float() const { return x_.element() == Element::f32; }
  /// The encoding of the builtin's result.
  Type encoding() const;

 private:
  void match_scales(const ops::Rescale& rescale);
  /// Brings the operands to the integer kernels' types, or says why it cannot.
  std::string_view fit_to_kernels(const ops::Rescale& rescale);
  std::string_view fit_weights();
  /// For each channel, a bound on the sum without its bias.
  std::vector<double> largest_sums() const;
  /// Says whether no sum can overflow, if need be with a bias that is cut too little to matter.
  bool fit_sums(const ops::Rescale& rescale);
  void go_to_float();

  const NodeWriter& node_;
  ProductForm form_;
  Term x_;
  Term weights_;
  /// The real value of one step of the sum.
  Quantization steps_;
  /// For each channel, if any bias has to be cut.
  std::vector<double> bias_limits_;
};

/// Whether the node is a convolution that only TFLite's uint8 kernels can do: its weights have one zero
/// point, and less that they do not fit int8.
bool needs_uint8(const Graph& graph, const Node& node);

/// The weights less their zero points, if they all fit that element.
std::optional<Tensor> centred(const Tensor& weights, Element element);

}  // namespace rq::tflite
