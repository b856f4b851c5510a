// Choosing a width for each tensor of weights.
#pragma once

#include "tools/compress/binning.h"

namespace rq::compression {

/// For each tensor of weights; empty for one that keeps its values.
using Widths = std::vector<std::optional<int>>;

/// A plain model that is ready to be binned.
struct Subject {
  tflite::Document document;
  tflite::Container container = tflite::Container::decode;
  std::vector<tflite::StoredConstant> constants{};
  /// They point into `constants`.
  std::vector<Weights> weights{};
  /// Of the best file that needs no binning.
  int64_t lossless_size = 0;

  size_t place_of(const Weights& some) const { return static_cast<size_t>(some.stored - constants.data()); }
};

/// This width for each tensor that it makes smaller; for none, unless the file as a whole then shrinks.
Widths widths_of(const Subject& subject, int bits);

/// Each width of each tensor is tried alone, and judged by the noise that it brings to the outputs on
/// `samples` or, if there are none, to the weights. Fails, with the smallest possible size, if that is above
/// `max_size`. `measured` is called after each tensor.
Widths widths_for_size(const Subject& subject, int64_t max_size, std::span<const Sample> samples,
                       ThreadPool& pool, FunctionRef<void(const Weights&)> measured);

}  // namespace rq::compression
