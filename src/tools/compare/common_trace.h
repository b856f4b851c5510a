// Comparing models that have control flow. Their layers are paired once, so both are made straight-line code
// for the trace that the first sample takes, and a sample that takes another is left out.
#pragma once

#include <deque>

#include "tools/compare/feed.h"
#include "tools/regions.h"

namespace rq::comparing {

class CommonTrace {
 public:
  /// Rewrites the models' graphs. It does nothing for models without control flow. Without `samples`, the
  /// first is read as the options say.
  CommonTrace(ModelPair& models, const CompareOptions& options, std::span<const Sample> samples);

  /// Whether the sample takes the same branches and iterations as the first. If not, it counts as left out.
  bool is_taken_by(const SharedSample& sample);
  void give_notes(FunctionRef<void(const std::string&)> note) const;

 private:
  struct Side {
    const ComparedModel& model;
    std::vector<Tensor> SharedSample::* inputs;
    Tracer tracer;
    Trace trace{};

    Trace trace_of(const SharedSample& sample) { return tracer.trace_for(model.with_state(sample.*inputs)); }
  };

  std::deque<Side> sides_;
  int64_t left_out_ = 0;
};

}  // namespace rq::comparing
