#include "tools/compare/common_trace.h"

#include <algorithm>

#include "ir/regions.h"

namespace rq::comparing {

CommonTrace::CommonTrace(ModelPair& models, const CompareOptions& options, std::span<const Sample> samples) {
  if (!has_control_flow(models.baseline.graph()) && !has_control_flow(models.candidate.graph())) return;
  InputOptions quiet = options.reading;
  quiet.note = InputOptions().note;
  std::optional<SharedSample> first;
  if (!samples.empty()) {
    first = Feed(models).from_baseline(samples.front());
  } else {
    Feed(models).for_each(options.data, quiet, [&](const SharedSample& sample) {
      if (!first) first = sample;
    });
  }
  if (!first) return;
  for (const auto& [model, inputs] : {std::pair(&models.baseline, &SharedSample::baseline),
                                      {&models.candidate, &SharedSample::candidate}}) {
    Side& side = sides_.emplace_back(Side{*model, inputs, Tracer(model->graph())});
    side.trace = in_context([&] { return escape(side.model.path); }, [&] { return side.trace_of(*first); });
    model->file.graph = side.tracer.along(side.trace);
  }
}

bool CommonTrace::is_taken_by(const SharedSample& sample) {
  const bool is_taken =
      std::ranges::all_of(sides_, [&](Side& side) { return side.trace_of(sample) == side.trace; });
  left_out_ += is_taken ? 0 : 1;
  return is_taken;
}

void CommonTrace::give_notes(FunctionRef<void(const std::string&)> note) const {
  if (left_out_ > 0) {
    note(
        rq::format("left out {} whose branches or loops go otherwise than the first sample's; compare such "
                   "samples by themselves",
                   counted(left_out_, "sample")));
  }
  if (std::ranges::any_of(sides_,
                          [](const Side& side) { return std::ranges::count(side.trace, closed_loop) != 0; }))
    note(
        rq::format("a loop of more than {} iterations counts as one layer; a shorter sample shows its layers",
                   most_followed_iterations));
}

}  // namespace rq::comparing
