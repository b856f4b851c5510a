// Layers are binned in their order, and each needs runs of the model. Were each run to start at the model's
// inputs, the time would grow with the square of the depth. So runs start at tensors that are already known.
#pragma once

#include "tools/compress/trial.h"

namespace rq::compression {

class Replay {
 public:
  /// It borrows `document`, which may be edited, except in what a kept tensor was computed from.
  Replay(const tflite::Document& document, std::span<const Sample> samples, int threads);

  const tflite::Document& document() const { return document_; }
  /// In the form that trials take, until the next `keep`: the kept tensors follow the model's own inputs.
  std::span<const Sample> samples() const { return samples_; }

  /// Computes a tensor of the main subgraph for every sample, if there is room for that, and forgets those
  /// that the outputs can now do without.
  void keep(int32_t tensor);

  /// A trial of the document that does not compute the kept tensors again.
  Trial trial(std::vector<int32_t> tensors) const { return trial(document_, std::move(tensors)); }
  /// The same for an edited copy of it.
  Trial trial(tflite::Document edited, std::vector<int32_t> tensors) const;

 private:
  /// Those of `known` that the outputs are computed from, if they start at these.
  std::vector<int32_t> still_needed(std::vector<int32_t> known) const;
  bool has_room_for(const std::vector<int32_t>& tensors) const;
  std::optional<Type> declared_type(int32_t tensor) const;

  const tflite::Document& document_;
  int threads_;
  std::vector<Sample> samples_;
  std::vector<int32_t> kept_;
};

}  // namespace rq::compression
