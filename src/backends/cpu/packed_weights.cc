#include "backends/cpu/packed_weights.h"

#include <algorithm>
#include <map>

namespace rq::cpu {
namespace {

/// Estimates the size of the packed weights. Nearly all 8-bit constants are weights.
int64_t filter_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (size_t i = 0; i < graph.value_count(); ++i) {
    const Value& value = graph[static_cast<ValueId>(i)];
    if (value.constant && is_8_bit(value.type.dtype)) bytes += value.type.byte_count();
  }
  return bytes;
}

template <class T>
size_t hash_of(const std::vector<T>& values) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
}

/// A type's text leaves out a long list of scales.
std::string whole_text(const Type& type) {
  const Quantization& pairs = type.quantization;
  return pairs ? rq::format("{} {} {}", type, hash_of(pairs.scales()), hash_of(pairs.zero_points()))
               : to_text(type);
}

}  // namespace

PackedWeights::PackedWeights(const Graph& graph, SharedWeights& shared)
    : graph_(graph), shared_(shared), forms_(graph.node_count()), panel_memory_(filter_bytes(graph)) {}

std::shared_ptr<const void> PackedWeights::find_or_pack(const Node& node, const PackedForm& form,
                                                        FunctionRef<std::shared_ptr<const void>()> pack) {
  Forms& forms = forms_[index_of(graph_[node.result()].producer)];
  const std::lock_guard held(forms.lock);
  for (const auto& [known, packed] : forms.packed) {
    if (known == form) return packed;
  }
  return forms.packed.emplace_back(form, find_elsewhere_or_pack(node, form, pack)).second;
}

std::shared_ptr<const std::string> PackedWeights::place_of(const Node& node) {
  Forms& forms = forms_[index_of(graph_[node.result()].producer)];
  const std::lock_guard held(forms.lock);
  if (!forms.place)
    forms.place = std::make_shared<const std::string>(describe(*graph_.producer(node.result())));
  return forms.place;
}

std::shared_ptr<const void> PackedWeights::find_elsewhere_or_pack(
    const Node& node, const PackedForm& form, FunctionRef<std::shared_ptr<const void>()> pack) {
  const std::lock_guard held(shared_.packing);
  const auto may_be_shared = [&](ValueId value) {
    constexpr int64_t smallest = 256;
    return graph_[value].constant && (shared_.spans_graphs || graph_[value].readers.size() > 1) &&
           graph_.type(value).byte_count() > smallest;
  };
  if (std::ranges::none_of(node.reads(), may_be_shared)) return pack();
  std::weak_ptr<const void>& entry = shared_.by_contents[contents_of(node, form)];
  std::shared_ptr<const void> packed = entry.lock();
  if (!packed) entry = packed = pack();
  return packed;
}

// All about a node but its shapes and its activations' values. The types are spelled out, so two weights with
// one 64-bit hash would still have one size.
std::string PackedWeights::contents_of(const Node& node, const PackedForm& form) {
  std::string text =
      rq::format("{} {} {} {}", form.name,
                 join(form.choices, " ", [](int64_t choice) { return std::to_string(choice); }),
                 node.op.key(), whole_text(graph_.type(node.result()).encoding()));
  for (const ValueId operand : node.operands) {
    if (operand == ValueId::none || !graph_[operand].constant) {
      text += operand == ValueId::none ? " _" : " " + whole_text(graph_.type(operand).encoding());
      continue;
    }
    const Constant& constant = graph_[operand].constant;
    const auto [hash, is_new] = hashes_.try_emplace(operand);
    if (is_new) {
      // Four-bit weights are not decoded just for this.
      const Bytes bytes = constant.storage() == Constant::Storage::nibbles ? constant.stored()
                                                                           : constant.for_one_use().bytes();
      hash->second = std::hash<std::string_view>()(bytes.text());
    }
    text += rq::format(" {} {}", whole_text(constant.type()), hash->second);
  }
  return text;
}

}  // namespace rq::cpu
