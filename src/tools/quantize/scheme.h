// What is quantized, and to how many bits.
#pragma once

#include <map>

#include "ir/graph.h"

namespace rq::quantizing {

enum class Activations : uint8_t { fixed, dynamic, floating };

/// Of one layer. `wide` has 8-bit weights and, where activations have fixed scales, 16-bit ones.
enum class Precision : uint8_t { base, wide, floating };
/// For each layer, by its node.
using Precisions = std::map<NodeId, Precision>;

struct Scheme {
  int base_weight_bits = 8;
  Activations activations = Activations::fixed;
  int base_activation_bits = 8;
  bool for_tflite = false;
  /// Every node that can run in integers does, even where that gains no time, and no float node is added.
  bool is_whole = false;
  bool has_integer_io = false;

  bool has_fixed_scales() const { return activations == Activations::fixed; }
  /// TFLite's own operators then quantize their inputs, so the graph holds only their weights as integers.
  bool makes_hybrids() const { return for_tflite && activations == Activations::dynamic; }
  int weight_bits(Precision precision) const { return precision == Precision::base ? base_weight_bits : 8; }
  /// 0 for activations without a fixed scale.
  int activation_bits(Precision precision) const {
    if (!has_fixed_scales() || precision == Precision::floating) return 0;
    return precision == Precision::base ? base_activation_bits : 16;
  }
};

}  // namespace rq::quantizing
