#include "tools/quantize/calibration_data.h"

#include <cmath>

#include "tools/compare/mask.h"
#include "tools/graph_queries.h"

namespace rq::quantizing {
namespace {

bool has_nan(const Tensor& tensor) {
  return tensor.type().dtype == DType::f32 &&
         std::ranges::any_of(tensor.view().as<float>(), [](float each) { return std::isnan(each); });
}

bool is_all_bounded(const ConstView& view) {
  int unbounded = 0;
  for (const float each : view.as<float>()) unbounded |= static_cast<int>(!(std::abs(each) < 1e30F));
  return unbounded == 0;
}

}  // namespace

CalibrationData::CalibrationData(Probe& original, std::string path, InputOptions reading, Progress progress)
    : path_(std::move(path)),
      reading_(std::move(reading)),
      inputs_(original.model().inputs()),
      sets_(compression::read_samples(inputs_, path_, reading_, false, progress)) {
  constexpr int64_t fewest = 8;
  require(
      sets_.seen >= fewest,
      "{}: expected at least {} samples, to calibrate on and to measure on, found {}; a few hundred are best",
      escape(path_), fewest, sets_.seen);
  compression::hold_out_a_quarter(sets_);
  reading_.note = [](const std::string& /*said already*/) {};
  for (const std::span<const Sample> samples : {kept(), held_out()}) {
    for (const Sample& sample : samples) check_inputs(original, sample);
  }
  for (const Sample& sample : held_out()) {
    require(std::ranges::none_of(compression::run_sample(original, sample), has_nan),
            "{}: the float model gives NaN on this sample", escape(sample.name));
  }
  require(!compression::has_constant_outputs(original, sets_),
          "{}: the model gives the same outputs for every sample, so they cannot show what quantizing costs; "
          "check how they are scaled, or give others",
          escape(path_));
}

void CalibrationData::check_inputs(const Probe& original, const Sample& sample) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Tensor& input = sample.inputs[i];
    require(!has_nan(input), "{}: expected numbers for input {}, found NaN", escape(sample.name),
            quote(inputs_[i].name));
    if (input.type().dtype == DType::f32 && comparing::AttentionMask(comparing::RealView(input).all()))
      masked_inputs_.insert(original.fed()[i]);
  }
}

void CalibrationData::stream(const Graph& graph, Probe& probe, ThreadPool& pool,
                             FunctionRef<void(size_t, const ConstView&)> observe, Progress progress) const {
  int64_t done = 0;
  const auto visit = [&](const Sample& sample) {
    const std::vector<Tensor> tensors = compression::run_sample(probe, sample);
    std::vector<uint8_t> is_finite(tensors.size());
    pool.run(std::ssize(tensors), [&](int64_t task, int /*thread*/) {
      const auto place = static_cast<size_t>(task);
      is_finite[place] = is_all_bounded(tensors[place].view()) ? 1 : 0;
      if (is_finite[place] != 0) observe(place, tensors[place].view());
    });
    if (const auto bad = std::ranges::find(is_finite, 0); bad != is_finite.end()) {
      fail("{}: expected finite values in {}, found NaN or infinity, or a magnitude of 1e30 or more",
           escape(sample.name), quote(comparing::name_of(graph, probe.shown()[bad - is_finite.begin()])));
    }
    progress(static_cast<double>(++done) / static_cast<double>(calibration_count()));
  };
  if (std::ssize(kept()) == calibration_count()) {
    std::ranges::for_each(kept(), visit);
    return;
  }
  for_each_sample(inputs_, path_, reading_, [&](const Sample& sample) {
    if (std::ranges::count(held_out(), sample.name, &Sample::name) == 0) visit(sample);
  });
}

}  // namespace rq::quantizing
