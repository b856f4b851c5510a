// Running a document as it is being edited, and comparing it with the original.
#pragma once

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

  const Model& model() const { return context_.model(); }
  /// From the initial state. An error names the sample.
  std::vector<Tensor> run(const Sample& sample);

 private:
  Context context_;
};

/// The model's outputs, but with logits in place of a softmax, whose confident answers would hide an error.
std::vector<int32_t> telling_outputs(const tflite::Document& document);

struct Difference {
  /// For each output, the sum of the squared errors over that of the original's squared values.
  std::vector<double> noise;
  std::optional<double> top1_agreement{};

  Fidelity fidelity() const;
};

Difference difference_between(Trial& original, Trial& changed, std::span<const Sample> samples);

}  // namespace rq::compression
