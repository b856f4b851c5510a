#include "runtime/normalized_model.h"

#include <set>

#include "base/files.h"
#include "ir/type_inference.h"
#include "passes/decoder/int8_activations.h"
#include "passes/decoder/last_position.h"
#include "runtime/cache_layout.h"

namespace rq {
namespace {

std::span<const Port> callers_inputs(const ModelFile& file) {
  return std::span(file.graph.inputs()).first(file.graph.inputs().size() - file.states.size());
}

std::set<std::string> dimension_names(const Graph& graph) {
  std::set<std::string> names;
  for (const Port& input : graph.inputs()) {
    for (const Dim& dim : graph.type(input.value).shape.dims()) {
      if (!dim.name().empty()) names.insert(dim.name());
    }
  }
  return names;
}

void fix_dimension(Graph& graph, const std::string& name, const Extents& extents) {
  require(extents.size() == 1, "expected one size for the dimension {}, found {}", quote(name), extents);
  for (const Port& input : graph.inputs()) {
    Shape shape = graph.type(input.value).shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis].name() == name) shape[axis] = extents[0];
    }
    in_context([&] { return "input " + quote(input.name); },
               [&] { graph.refine(input.value, {.shape = shape}); });
  }
}

// Dimensions go first, while they still have their names. An input's shape must then agree with them.
void fix_shapes(ModelFile& file, NamedShapes shapes) {
  for (auto& [name, extents] : shapes) name = file.input_named(name);
  const std::span inputs = callers_inputs(file);
  const std::set<std::string> dimensions = dimension_names(file.graph);
  for (const auto& [name, extents] : shapes) {
    if (std::ranges::count(inputs, name, &Port::name) != 0) continue;
    if (!dimensions.contains(name)) {
      fail("a shape is given for {}, but the model's inputs are {}{}", quote(name),
           join(inputs, ", ", [](const Port& port) { return quote(port.name); }),
           dimensions.empty() ? "" : ", and its dimensions " + join(dimensions, ", ", quote));
    }
    fix_dimension(file.graph, name, extents);
  }
  for (const auto& [name, extents] : shapes) {
    const auto input = std::ranges::find(inputs, name, &Port::name);
    if (input == inputs.end()) continue;
    in_context([&] { return "input " + quote(name); },
               [&] { file.graph.refine(input->value, {.shape = extents}); });
  }
}

/// The output of that name, or else the first that is not the cache's. A signature that only fills the cache
/// has none.
std::optional<size_t> logits_of(const ModelFile& file, const CacheOptions& cache) {
  std::optional<size_t> first;
  for (size_t i = 0; i < file.graph.outputs().size() - file.states.size(); ++i) {
    const std::string& name = file.graph.outputs()[i].name;
    const std::string& alias =
        file.signature && i < file.signature->outputs.size() ? file.signature->outputs[i] : name;
    if (name == "logits" || alias == "logits") return i;
    if (!first && !is_cache_output(name, cache) && !is_cache_output(alias, cache)) first = i;
  }
  return first;
}

/// The logits are [batch, tokens, vocabulary].
void keep_last_logits(ModelFile& file, size_t index) {
  const std::vector<Port>& outputs = file.graph.outputs();
  const Shape shape = file.described_output_shape(index);
  require(shape.rank() == 3, "expected logits of three axes, but output {} is {}", quote(outputs[index].name),
          shape);
  file.graph.refine(outputs[index].value, {.shape = Shape::of_rank(3)});
  keep_last_position(file.graph, index, 1);
  if (index < file.declared_outputs.size()) file.declared_outputs[index] = {shape[0], 1, shape[2]};
}

}  // namespace

bool has_input_or_dimension(const Graph& graph, const std::string& name) {
  return std::ranges::count(graph.inputs(), name, &Port::name) != 0 || dimension_names(graph).contains(name);
}

void normalize_model(ModelFile& file, const NamedShapes& shapes, FloatWeights weights) {
  fix_open_axes(file, shapes);
  fix_shapes(file, shapes);
  if (!shapes.empty()) infer_types(file.graph);
  normalize(file.graph, weights);
}

void normalize_for_running(ModelFile& file, const Options& options) {
  normalize_model(file, options.shapes, FloatWeights::kept_in_matmuls);
  if (options.int8_activations) use_int8_activations(file.graph);
  if (!options.last_logits) return;
  if (const auto logits = logits_of(file, options.kv_cache.value_or(CacheOptions{})))
    keep_last_logits(file, *logits);
}

ModelFile read_normalized(const std::string& path, const NamedShapes& shapes, const std::string& signature) {
  const Bytes bytes = read_file(path);
  return in_context([&] { return escape(path); },
                    [&] {
                      ModelFile file = read_model(bytes, DataFolder(path), {signature});
                      normalize_model(file, shapes, FloatWeights::kept_in_matmuls);
                      return file;
                    });
}

void require_fixed_shapes(const Graph& graph, std::string_view who) {
  std::vector<Port> open;
  std::copy_if(graph.inputs().begin(), graph.inputs().end(), std::back_inserter(open),
               [&](const Port& input) { return !graph.type(input.value).is_static(); });
  if (!open.empty()) {
    fail("{} needs fixed shapes, but {}; fix each with --shape NAME=1,3,224,224", who,
         join(open, " and ", [&](const Port& input) {
           return rq::format("input {} is {}", quote(input.name), graph.type(input.value).shape);
         }));
  }
  in_context([&] { return rq::format("{} needs fixed shapes", who); }, [&] { require_static_types(graph); });
}

}  // namespace rq
