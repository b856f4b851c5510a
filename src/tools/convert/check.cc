#include "tools/convert/check.h"

#include <cmath>

#include "runtime/context.h"
#include "tools/convert/bound.h"
#include "tools/inputs/input_files.h"
#include "tools/inputs/made_up_inputs.h"

namespace rq {
namespace {

/// What a stored value gains when a port goes from one element type to the other.
int64_t shift_between(DType from, DType to) {
  return is_8_bit(from) && is_8_bit(to) ? range_of(to).min - range_of(from).min : 0;
}

Tensor as_element(const Tensor& tensor, DType dtype) {
  const ConstView source = tensor.view();
  if (source.dtype() == dtype) return tensor;
  const auto shift = static_cast<double>(shift_between(source.dtype(), dtype));
  return Tensor::make({dtype, tensor.type().shape}, [&](const View& out) {
    for (int64_t i = 0; i < out.size(); ++i) out.set_number(i, source.number(i) + shift);
  });
}

void add_differences(OutputDifference& total, const ConstView& original, const ConstView& written) {
  require(original.extents() == written.extents(), "output {} has shape {} instead of {}", quote(total.name),
          written.extents(), original.extents());
  const auto shift = static_cast<double>(shift_between(written.dtype(), original.dtype()));
  total.in_steps = is_narrow_integer(original.dtype());
  total.values += original.size();
  for (int64_t i = 0; i < original.size(); ++i) {
    const double expected = original.number(i);
    const double found = written.number(i) + shift;
    if (std::isfinite(expected)) {
      total.lowest = std::min(total.lowest, expected);
      total.highest = std::max(total.highest, expected);
    }
    if (expected == found || (std::isnan(expected) && std::isnan(found))) continue;
    const double difference = std::abs(expected - found);
    total.largest = std::isnan(difference) ? INFINITY : std::max(total.largest, difference);
    total.squared_differences += difference * difference;
    ++total.differing;
  }
}

template <class Body>
decltype(auto) in_written_model(const Body& body) {
  return in_context([] { return "the converted model failed its check, so nothing was written"; }, body);
}

class SideBySide {
 public:
  SideBySide(ModelFile original, ModelFile written, const Options& options)
      : has_state_(!original.states.empty()),
        carried_(written.states.empty() ? tensors_of(original.states) : std::vector<Tensor>()),
        original_(std::make_shared<const Model>(std::move(original), options)),
        written_(in_written_model([&] {
          return std::make_shared<const Model>(std::move(written), Options{.threads = options.threads});
        })) {
    const Model& model = written_.model();
    in_written_model([&] {
      require(model.inputs().size() == inputs().size() + carried_.size() &&
                  model.outputs().size() == original_.model().outputs().size() + carried_.size(),
              "it has other inputs or outputs");
    });
  }

  const std::vector<PortInfo>& inputs() const { return original_.model().inputs(); }
  const Model& original() const { return original_.model(); }
  bool has_state() const { return has_state_; }
  ConversionCheck& check() { return check_; }

  std::vector<Tensor> run_original(const std::vector<Tensor>& given) { return original_.run(given); }

  void compare_with(const std::vector<Tensor>& expected, std::vector<Tensor> given) {
    in_written_model([&] {
      given.insert(given.end(), carried_.begin(), carried_.end());
      for (size_t i = 0; i < given.size(); ++i)
        given[i] = as_element(given[i], written_.model().inputs()[i].type.dtype);
      const std::vector<Tensor> found = written_.run(given);
      std::copy(found.begin() + std::ssize(expected), found.end(), carried_.begin());
      for (size_t i = 0; i < expected.size(); ++i) {
        if (check_.runs == 0) check_.outputs.push_back(tally_for_output(original_.model().graph(), i));
        add_differences(check_.outputs[i], expected[i].view(), found[i].view());
      }
    });
    ++check_.runs;
  }

  void run(const std::vector<Tensor>& given) { compare_with(run_original(given), given); }

 private:
  static std::vector<Tensor> tensors_of(const std::vector<Constant>& constants) {
    std::vector<Tensor> tensors;
    tensors.reserve(constants.size());
    for (const Constant& constant : constants) tensors.push_back(constant.tensor());
    return tensors;
  }

  bool has_state_;
  /// The state, if the written model takes it as inputs and gives it as outputs.
  std::vector<Tensor> carried_;
  Context original_;
  Context written_;
  ConversionCheck check_;
};

/// An open batch is 1, and any other dynamic dimension `extent`.
std::vector<Tensor> completed(std::span<const PortInfo> ports,
                              const std::vector<std::optional<Tensor>>& given, int64_t extent) {
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < ports.size(); ++i) {
    PortInfo port = ports[i];
    for (int axis = 1; axis < port.type.shape.rank(); ++axis) {
      if (!port.type.shape[axis].known()) port.type.shape[axis] = extent;
    }
    inputs.push_back(given[i] ? *given[i] : made_up_input(port));
  }
  return inputs;
}

/// The original may reject inputs that we made up, and that is no fault of the conversion.
void run_with_made_up_inputs(SideBySide& models, const std::vector<std::optional<Tensor>>& given) {
  constexpr int runs_with_state = 4;
  models.check().made_up_inputs = true;
  for (const int64_t extent : {64, 224, 3, 1}) {
    std::vector<Tensor> inputs;
    std::vector<Tensor> expected;
    try {
      inputs = completed(models.inputs(), given, extent);
      expected = models.run_original(inputs);
    } catch (const Error& error) {
      if (models.check().skipped.empty()) models.check().skipped = error.what();
      continue;
    }
    models.check().skipped.clear();
    models.compare_with(expected, inputs);
    while (models.has_state() && models.check().runs < runs_with_state) models.run(inputs);
    return;
  }
}

void run_on_samples(SideBySide& models, const std::string& path, const ConvertOptions& options) {
  const InputOptions reading = options.reading.for_model(path, models.original());
  if (!options.data.empty()) {
    for_each_sample(models.inputs(), options.data, reading, [&](const Sample& sample) {
      in_context([&] { return escape(sample.name); }, [&] { models.run(sample.inputs); });
      options.progress(sample.done);
    });
    return;
  }
  const std::vector<std::optional<Tensor>> given = read_inputs(models.inputs(), options.inputs, reading);
  if (std::find(given.begin(), given.end(), std::nullopt) == given.end()) {
    models.run(completed(models.inputs(), given, 1));
  } else {
    run_with_made_up_inputs(models, given);
  }
}

}  // namespace

ConversionCheck check_conversion(const std::string& path, ModelFile original, ModelFile written,
                                 const ConvertOptions& options) {
  SideBySide models(std::move(original), std::move(written),
                    {.threads = options.threads, .shapes = options.shapes});
  run_on_samples(models, path, options);
  ConversionCheck& check = models.check();
  for (const OutputDifference& output : check.outputs) {
    if (std::optional<std::string> excess = excess_of(output)) check.excesses.push_back(std::move(*excess));
  }
  return check;
}

void require_passed(const ConversionCheck& check) {
  if (check.passed()) return;
  constexpr std::string_view accept = "--accept-difference (accept_difference=True in Python)";
  if (check.runs == 0) {
    fail(
        "the converted model could not be checked, so nothing was written: the original does not run on "
        "made-up inputs: {}\nGive real ones with -i or --data, or write it unchecked with {}.",
        check.skipped, accept);
  }
  fail(
      "the converted model is too far from the original, so nothing was written:\n  {}\n{} with {}, and "
      "`requant compare` then traces the difference to its layers.",
      join(check.excesses, "\n  "),
      check.made_up_inputs ? "The inputs were made up; -i or --data gives real ones. Or write it anyway"
                           : "Write it anyway",
      accept);
}

}  // namespace rq
