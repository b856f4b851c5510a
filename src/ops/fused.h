// Composites that the cpu back end forms last, once the layout is settled. See ops/composite.h.
#pragma once

#include "ops/composite.h"
#include "ops/nn/window.h"

namespace rq::ops {

/// y = float32(conv(x - x_zero_point, weights - weights_zero_point) + integer_bias) * scale + bias
///
/// The convolution has one group and its channels last. x is plain u8, with one zero point, and the weights
/// are constant bytes. The scale is one value. Both biases are optional, and have a value for each channel:
/// one is i32 and may be computed, and the other is a constant.
struct DynamicConv : Nested {
  static constexpr Signature signature =
      signature_of("dynamic_conv", "A convolution of bytes, scaled to float");
  enum Operand : uint8_t { x, scale, x_zero_point, integer_bias, weights, weights_zero_point, bias };

  /// As on the convolution in the body.
  Window window{};

  void fields(Fields& visit) { visit("", window); }
};

/// y = mean(x), or mean((x - centre) * (x - centre)), over the pixels of each channel
///
/// x has its channels last, and the optional centre has a value for each item and channel. The body
/// transposes the terms to channels first, so they are added in the order of adjacent ones, and y is [batch,
/// channels, ...].
struct ChannelMean : Nested {
  static constexpr Signature signature = signature_of("channel_mean", "The mean or variance of each channel");
  enum Operand : uint8_t { x, centre };
};

/// The body is any graph of elementwise operators that give f32, with one result. Its last node may quantize.
struct ElementwiseChain : Nested {
  static constexpr Signature signature =
      signature_of("elementwise_chain", "Float elementwise operators in one pass");
  static constexpr size_t most_nodes = 32;
};

}  // namespace rq::ops
