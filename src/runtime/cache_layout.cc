#include "runtime/cache_layout.h"

#include <algorithm>
#include <array>

#include "ops/tensor/update_cache.h"

namespace rq {
namespace {

using Ports = std::span<const PortInfo>;

const std::string& usual_name(const PortInfo& port) {
  return port.signature_name.empty() ? port.name : port.signature_name;
}

/// How Optimum, onnxruntime-genai, ONNX Runtime's scripts and LiteRT's converter start the names of a pair.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> usual_prefixes = {
    {{"past_key_values", "present"}, {"past", "present"}, {"kv_", "kv_"}}};

std::vector<CachedTensor> usual_pairs(Ports inputs, Ports outputs) {
  std::vector<CachedTensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = usual_name(inputs[i]);
    for (const auto& [past, present] : usual_prefixes) {
      if (!name.starts_with(past)) continue;
      if (const auto output = port_named(outputs, std::string(present) + name.substr(past.size()))) {
        tensors.push_back({name, i, *output});
        break;
      }
    }
  }
  require(!tensors.empty(),
          "expected an input and an output for the cache, such as 'past_key_values.0.key' and "
          "'present.0.key', but "
          "the inputs are {}; name the pairs",
          join(inputs, ", ", [](const PortInfo& port) { return quote(port.name); }));
  return tensors;
}

std::vector<CachedTensor> given_pairs(const CacheOptions& options, Ports inputs, Ports outputs) {
  std::vector<CachedTensor> tensors;
  for (const auto& [past, present] : options.pairs) {
    const std::optional<size_t> input = port_named(inputs, past);
    const std::optional<size_t> output = port_named(outputs, present);
    if (!input) fail("the cache is to hold {}, but the model has no such input", quote(past));
    if (!output) fail("the cache is to hold {}, but the model has no such output", quote(present));
    require(std::ranges::count(tensors, *input, &CachedTensor::input) == 0 &&
                std::ranges::count(tensors, *output, &CachedTensor::output) == 0,
            "expected each input and output in one pair of the cache, found {} or {} in two", quote(past),
            quote(present));
    tensors.push_back({usual_name(inputs[*input]), *input, *output});
  }
  return tensors;
}

/// The axis of one of the caller's inputs that has the same name.
std::optional<CachedTensor::Borrowed> lender_of(const Dim& dim, int axis, Ports inputs,
                                                std::span<const size_t> others) {
  for (const size_t input : others) {
    if (input >= inputs.size() || dim.name().empty()) break;
    const std::vector<Dim>& dims = inputs[input].type.shape.dims();
    if (const auto found = std::ranges::find(dims, dim); found != dims.end())
      return {{axis, input, static_cast<int>(found - dims.begin())}};
  }
  return std::nullopt;
}

/// Whether an open axis that no input names is the batch, which leads the caller's first input. A recurrent
/// state may have its layers in front of it.
bool is_batch(const Dim& dim, int axis, Ports inputs, std::span<const size_t> others) {
  if (others.empty() || others[0] >= inputs.size()) return false;
  const Shape& first = inputs[others[0]].type.shape;
  return first.rank() > 0 && (axis == 0 || (dim.name().empty() && !first[0].known()));
}

void describe_empty_cache(CachedTensor& tensor, const Graph& graph, Ports inputs, const CacheLayout& layout) {
  const Type& past = inputs[tensor.input].type;
  const Type& present = graph.type(graph.outputs()[tensor.output].value);
  require(past.shape.ranked() && past.dtype != DType::unknown, "expected a type and a rank, found {}", past);
  require(present.dtype == DType::unknown || present.encoding() == past.encoding(),
          "expected an output that is encoded like {}, found {}", past, present);
  tensor.dtype = past.dtype;
  tensor.is_for_encoder =
      !tensor.is_in_place && !tensor.token_axis && tensor.name.find("encoder") != std::string::npos;
  std::vector<std::pair<int, Dim>> unnamed;
  for (int axis = 0; axis < past.shape.rank(); ++axis) {
    const bool grows = tensor.token_axis == axis;
    const bool follows_present = !grows && !past.shape[axis].known() &&
                                 present.shape.rank() == past.shape.rank() && present.shape[axis].known();
    const Dim& dim = follows_present ? present.shape[axis] : past.shape[axis];
    tensor.empty.push_back(dim.known() ? dim.extent() : 0);
    if (dim.known() || grows) continue;
    if (const auto lender = lender_of(dim, axis, inputs, layout.other_inputs)) {
      tensor.borrowed.push_back(*lender);
    } else {
      unnamed.emplace_back(axis, dim);
    }
  }
  const Node* producer = graph.producer(graph.outputs()[tensor.output].value);
  const bool is_overwritten =
      !tensor.token_axis && producer != nullptr && producer->op.is<ops::UpdateCache>();
  for (const auto& [axis, dim] : unnamed) {
    if (tensor.borrowed.empty() && is_batch(dim, axis, inputs, layout.other_inputs)) {
      tensor.borrowed.push_back({axis, layout.other_inputs[0], 0});
    } else if (is_overwritten) {
      tensor.empty[axis] = layout.capacity;
    } else if (!tensor.is_for_encoder) {
      require(!tensor.token_axis, "expected one axis that grows, found {}; fix the others by their names",
              past.shape);
      tensor.token_axis = axis;
    }
  }
}

std::vector<size_t> ports_besides(std::span<const CachedTensor> tensors, size_t CachedTensor::* port,
                                  size_t count) {
  std::vector<bool> is_cached(count);
  for (const CachedTensor& tensor : tensors) is_cached[tensor.*port] = true;
  std::vector<size_t> others;
  for (size_t i = 0; i < count; ++i) {
    if (!is_cached[i]) others.push_back(i);
  }
  return others;
}

void keep_only(std::vector<PortInfo>& ports, std::span<const size_t> indices) {
  std::vector<PortInfo> kept;
  for (const size_t index : indices) {
    if (index < ports.size()) kept.push_back(std::move(ports[index]));
  }
  ports = std::move(kept);
}

}  // namespace

bool is_cache_output(std::string_view name, const CacheOptions& options) {
  const auto is_usual = [&](const auto& prefixes) { return name.starts_with(prefixes.second); };
  const auto is_given = [&](const auto& pair) { return name == pair.second; };
  return options.pairs.empty() ? std::ranges::any_of(usual_prefixes, is_usual)
                               : std::ranges::any_of(options.pairs, is_given);
}

CacheLayout lay_out_cache(Graph& graph, const CacheOptions& options, std::vector<PortInfo>& inputs,
                          std::vector<PortInfo>& outputs) {
  require(options.capacity > 0 && options.capacity <= limits::extent,
          "expected a cache with a capacity from 1 to {} tokens, found {}", limits::extent, options.capacity);
  CacheLayout layout{
      options.pairs.empty() ? usual_pairs(inputs, outputs) : given_pairs(options, inputs, outputs),
      options.capacity};
  layout.other_inputs = ports_besides(layout.tensors, &CachedTensor::input, graph.inputs().size());
  layout.other_outputs = ports_besides(layout.tensors, &CachedTensor::output, graph.outputs().size());
  for (CachedTensor& tensor : layout.tensors) {
    in_context([&] { return "the cache of " + quote(tensor.name); },
               [&] {
                 tensor.token_axis = growing_axis(graph, tensor.input, tensor.output);
                 tensor.appended = append_in_place(graph, tensor.input, tensor.output, options.capacity);
                 tensor.is_in_place =
                     tensor.appended || is_scattered_into(graph, tensor.input, tensor.output);
                 describe_empty_cache(tensor, graph, inputs, layout);
               });
  }
  graph.prune_and_sort();
  layout.input_count = graph.inputs().size();
  layout.output_count = graph.outputs().size();
  keep_only(inputs, layout.other_inputs);
  keep_only(outputs, layout.other_outputs);
  return layout;
}

}  // namespace rq
