// The operands of a convolution or a matrix product, in the types that TFLite's kernels take.
#pragma once

#include "backends/tflite/node_legalizer.h"

namespace rq::tflite {

/// What the builtin that is to be used can do.
struct GemmForm {
  /// Of the weights. -1 where they have no axis of channels that the builtin knows, and it takes no bias.
  int channel_axis = 0;
  /// It reads the zero point of int8 weights with one scale.
  bool reads_zero_point = false;
  /// The most scales that 4-bit weights may have. Others are widened.
  int64_t most_int4_scales = 0;
};

class GemmOperands {
 public:
  /// Lists the node as a float island if the integer kernels cannot do it.
  GemmOperands(const NodeLegalizer& node, const GemmForm& form);

  const Expr& x() const { return x_; }
  /// Integers for as long as possible, so that moving them costs nothing at run time.
  const Expr& weights() const { return weights_; }
  /// `weights()`, moved as the builtin wants them, as its operand.
  Expr operand_for(const Expr& moved) const;
  /// Zeros if the node has none, because LiteRT's CONV_2D needs one.
  Expr bias(int64_t channels) const;
  bool is_float() const { return x_.dtype() == DType::f32; }
  /// The encoding of the builtin's result.
  Type encoding() const;
  ops::Rescale rescale() const { return is_float() ? ops::Rescale() : rescale_; }
  NodeLegalizer::Clamps clamps() const { return node_.split_clamp(encoding()); }
  /// Adds `gemm` with the rescale, the fused clamp and the bias. `weights` have their channels on axis 0.
  Expr apply(const Op& gemm, const Expr& x, const Expr& weights) const;

 private:
  void match_scales();
  /// Brings the operands to the integer kernels' types, or says why it cannot.
  std::string_view fit_to_kernels();
  std::string_view fit_weights();
  /// Says whether no accumulator can overflow, if need be with a bias that is cut too little to matter.
  bool fit_accumulators();
  void go_to_float();

  const NodeLegalizer& node_;
  const ops::Rescale& rescale_;
  GemmForm form_;
  Expr x_;
  Expr weights_;
  bool is_hybrid_ = false;
  /// The real value of one step of the accumulator.
  Quantization steps_;
  /// For each channel, if any bias has to be cut.
  std::vector<double> bias_limits_;
};

/// Whether the node is a convolution that only TFLite's uint8 kernels can do: its weights have one zero
/// point, and less that they do not fit int8.
bool needs_uint8(const Graph& graph, const Node& node);

/// The weights less their zero points, if they all fit that element.
std::optional<Tensor> centred(const Tensor& weights, DType dtype);

}  // namespace rq::tflite
