#include "tools/compare/models.h"

#include <set>

#include "base/files.h"
#include "formats/tflite/reader.h"
#include "runtime/normalized_model.h"
#include "tools/compare/real_values.h"
#include "tools/graph_queries.h"
#include "tools/inputs/shapes.h"

namespace rq::comparing {
namespace {

/// Opens the axes on which samples may differ, which the batch is not. Returns the stored shapes if it did.
std::vector<Shape> open_for_samples(ModelFile& file) {
  if (!file.open_axes) return {};
  const OpenAxes axes = *std::exchange(file.open_axes, std::nullopt);
  const auto varies = [](const Shape& shape) {
    return !(shape.rank() > 1 ? with_batch_of_one(shape) : shape).is_static();
  };
  if (std::ranges::none_of(axes.inputs, varies)) return {};
  std::optional<ModelFile> open = read_if_possible(axes, axes.inputs);
  if (!open) return {};
  file = std::move(*open);
  return axes.stored;
}

/// Takes only the shapes that name something in this model, and adds their names to `used`.
ComparedModel read_compared_model(const std::string& path, const std::string& other,
                                  const CompareOptions& options, std::set<std::string>& used) {
  const Bytes bytes = read_file(path);
  // An ONNX model has no signatures, so --signature applies only to the TFLite model beside it.
  const bool is_copy = !options.run.signature.empty() && !is_tflite(bytes) && !other.empty() &&
                       is_tflite(read_file(other, FileAccess::map));
  const EntryPoint entry{.signature = is_copy ? "" : options.run.signature, .follows_given_shapes = true};
  std::vector<Shape> stored_shapes;
  ModelFile file = in_context([&] { return escape(path); },
                              [&] {
                                ModelFile read = read_model(bytes, DataFolder(path), entry);
                                NamedShapes shapes = options.run.shapes;
                                std::erase_if(shapes, [&](const auto& shape) {
                                  return !has_input_or_dimension(read.graph, read.input_named(shape.first));
                                });
                                for (const auto& [name, extents] : shapes) used.insert(name);
                                fix_open_axes(read, shapes);
                                stored_shapes = open_for_samples(read);
                                normalize_model(read, shapes);
                                return read;
                              });
  for (const std::string& warning : std::exchange(file.warnings, {}))
    options.reading.note(rq::format("{}: {}", escape(path), warning));
  file.declared_outputs.clear();
  std::vector<Tensor> state;
  for (const Constant& initial : std::exchange(file.states, {})) state.push_back(initial.tensor());
  return {path, std::move(file), state, state, std::move(stored_shapes)};
}

bool has_quantized_activations(const Graph& graph) {
  const std::vector<bool> is_data = data_values(graph);
  for (size_t index = 0; index < is_data.size(); ++index) {
    if (is_data[index] && graph.type(static_cast<ValueId>(index)).quantization) return true;
  }
  return false;
}

/// A copy in a format without state has the state as its last inputs and outputs. This marks those as its
/// state.
void adopt_state(const ComparedModel& stateful, ComparedModel& copy) {
  const Graph& graph = copy.graph();
  if (!copy.state.empty() || graph.inputs().size() != stateful.graph().inputs().size() ||
      graph.outputs().size() != stateful.graph().outputs().size()) {
    return;
  }
  std::vector<Tensor> state;
  for (const Tensor& initial : stateful.initial_state) {
    const Type& type = graph.type(graph.inputs()[stateful.input_count() + state.size()].value);
    if (!type.is_static() || type.element_count() != initial.type().element_count()) return;
    state.push_back(converted_to(type, initial, RelativeLayout::same));
  }
  copy.state = copy.initial_state = std::move(state);
}

}  // namespace

std::vector<Tensor> ComparedModel::with_state(std::vector<Tensor> inputs) const {
  inputs.insert(inputs.end(), state.begin(), state.end());
  return inputs;
}

void ComparedModel::keep_state_of(const Tensors& run) {
  for (size_t i = 0; i < state.size(); ++i) {
    const ValueId value = graph().outputs()[output_count() + i].value;
    const Tensor* constant = graph().constant(value);
    state[i] = (constant != nullptr ? *constant : *run[index_of(value)]).retyped(state[i].type());
  }
}

ModelPair load_models(const CompareOptions& options) {
  std::set<std::string> used;
  const ComparedModel first = read_compared_model(options.model, options.other, options, used);
  ModelPair both{first, options.other.empty()
                            ? first
                            : read_compared_model(options.other, options.model, options, used)};
  for (const auto& [name, extents] : options.run.shapes) {
    require(used.contains(name), "a shape is given for {}, but no input or dimension has that name",
            quote(name));
  }
  if (has_quantized_activations(both.baseline.graph()) &&
      !has_quantized_activations(both.candidate.graph())) {
    std::swap(both.baseline, both.candidate);
    options.reading.note(
        rq::format("{} is the baseline, since it computes in float", escape(both.baseline.path)));
  }
  adopt_state(both.baseline, both.candidate);
  adopt_state(both.candidate, both.baseline);
  return both;
}

}  // namespace rq::comparing
