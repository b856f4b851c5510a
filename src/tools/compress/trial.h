// Running a document as it is being edited, and comparing it with the original.
#pragma once

#include <memory>

#include "formats/tflite/writer/document/document.h"
#include "runtime/context.h"
#include "tools/compress/compress.h"
#include "tools/inputs/input_files.h"

namespace rq::compression {

class Trial {
 public:
  /// Computes these tensors of the main subgraph, in place of its outputs.
  Trial(tflite::Document document, std::vector<int32_t> tensors, int threads);
  Trial(const std::string& file, int threads);

  const Model& model() const { return context_->model(); }
  /// From the initial state. An error names the sample.
  std::vector<Tensor> run(const Sample& sample);

 private:
  std::unique_ptr<Context> context_;
};

/// The model's outputs, but with logits in place of a softmax, whose confident answers would hide an error.
std::vector<int32_t> telling_outputs(const tflite::Document& document);

struct Difference {
  Fidelity fidelity;
  /// Each output's squared errors over its squared values, summed over the outputs.
  double relative_noise = 0;
};

/// The original's outputs on some samples, to compare one changed model after another with.
class Baseline {
 public:
  /// It borrows both.
  Baseline(Trial& original, std::span<const Sample> samples) : original_(original), samples_(samples) {}

  /// `samples` start with the same ones, in the form that `changed` takes.
  Difference compare(Trial& changed, std::span<const Sample> samples);

 private:
  std::vector<Tensor> outputs_for(size_t sample);

  Trial& original_;
  std::span<const Sample> samples_;
  /// For as many of the first samples as there is room for.
  std::vector<std::vector<Tensor>> outputs_;
  int64_t output_bytes_ = 0;
};

}  // namespace rq::compression
