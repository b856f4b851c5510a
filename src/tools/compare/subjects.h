// The two models of a comparison, each ready to show all its tensors.
#pragma once

#include "tools/compare/compare.h"
#include "tools/compare/stepper.h"

namespace rq::comparing {

/// A normalized model whose state the comparison carries, so that it can see that too.
struct Subject {
  std::string path;
  /// Its `states` are empty.
  ModelFile file;
  std::vector<Tensor> initial_state{};
  std::vector<Tensor> state = initial_state;

  const Graph& graph() const { return file.graph; }
  /// These two leave out the state.
  size_t input_count() const { return graph().inputs().size() - state.size(); }
  size_t output_count() const { return graph().outputs().size() - state.size(); }

  std::vector<Tensor> with_state(std::vector<Tensor> inputs) const;
  void keep_state_of(const Tensors& run);
};

struct Subjects {
  Subject baseline;
  Subject candidate;
};

/// Of a float and a quantized model the float one is the baseline, in whichever order they are given.
Subjects load_subjects(const CompareOptions& options);

/// Runs the candidate whole on its back end, once as it is and once with every tensor made an output.
class CandidateRunner {
 public:
  CandidateRunner(const ModelFile& file, const Options& options);

  struct Run {
    Tensors tensors;
    /// As deployed. A back end that fuses layers may give others than it does in `tensors`.
    std::vector<Tensor> outputs;
  };
  Run run(std::span<const Tensor> inputs);

  const std::shared_ptr<const Model>& deployed_model() const { return deployed_model_; }

 private:
  const Graph& graph_;
  std::vector<ValueId> shown_;
  std::shared_ptr<const Model> deployed_model_;
  Context deployed_;
  Context showing_;
};

}  // namespace rq::comparing
