// The lossy step: leaving a tensor of weights with so few distinct values that it can be packed.
#pragma once

#include "tools/compress/fitting/moments.h"
#include "tools/compress/replay.h"

namespace rq::compression {

/// A constant that may be binned.
struct Weights {
  const tflite::StoredConstant* stored = nullptr;
  /// What it adds to the file without binning.
  int64_t lossless_size = 0;
  /// Empty if there are no samples to fit to, or if the weights are no one layer's.
  std::optional<Layer> layer{};
  /// The narrowest width that holds it exactly; 8 if none does.
  int exact_bits = 0;

  /// Whether binning to this width changes values and makes the file smaller.
  bool gains_from(int bits) const;
};

/// Those of the constants that are weights and gain from some width, without their layers.
std::vector<Weights> weights_among(const tflite::Document& document,
                                   std::span<const tflite::StoredConstant> constants);

/// Each weight takes the nearest entry of its optimal table.
Tensor clustered(const Tensor& values, TableLayout layout, int bits, ThreadPool& pool);

/// Bins one tensor of a model whose earlier layers may be binned already.
class Binner {
 public:
  enum class Effort : uint8_t { estimate, full };

  /// For a layer, runs both on their samples to see its input, and has them keep that. They may be the same.
  Binner(const Weights& weights, Replay& original, Replay& edited, ThreadPool& pool);

  /// Overwrites the weights in `document`, and corrects the layer's bias.
  void bin(tflite::Document& document, int bits, Effort effort) const;

 private:
  const Weights& weights_;
  ThreadPool& pool_;
  Tensor values_;
  Matrix matrix_;
  Moments moments_;
};

}  // namespace rq::compression
