#include "tools/compress/replay.h"

#include <algorithm>

#include "tools/compress/samples.h"

namespace rq::compression {
namespace {

using tflite::Document;

/// Only an operator with no other result can be left out when that one is known.
bool makes_only(const Document::Operator& op, const std::vector<int32_t>& tensors) {
  return op.outputs.size() == 1 && std::find(tensors.begin(), tensors.end(), op.outputs[0]) != tensors.end();
}

}  // namespace

Replay::Replay(const Document& document, std::span<const Sample> samples, int threads)
    : document_(document), threads_(threads), samples_(samples.begin(), samples.end()) {}

Trial Replay::trial(Document edited, std::vector<int32_t> tensors) const {
  Document::Subgraph& graph = edited.subgraphs[0];
  std::erase_if(graph.operators, [&](const Document::Operator& op) { return makes_only(op, kept_); });
  graph.inputs.insert(graph.inputs.end(), kept_.begin(), kept_.end());
  return {std::move(edited), std::move(tensors), threads_};
}

void Replay::keep(int32_t tensor) {
  const Document::Subgraph& graph = document_.subgraphs[0];
  std::vector<int32_t> next = {tensor};
  const auto makes_it = [&](const Document::Operator& op) {
    return makes_only(op, next) && !makes_only(op, kept_);
  };
  if (samples_.empty() || std::none_of(graph.operators.begin(), graph.operators.end(), makes_it)) return;
  next.insert(next.begin(), kept_.begin(), kept_.end());
  next = still_needed(std::move(next));
  if (next.empty() || next.back() != tensor || !has_room_for(next)) return;

  Trial computing = trial({tensor});
  // The file's shape for a result may be stale, and as that of an input it would count.
  if (computing.model().outputs()[0].type != declared_type(tensor)) return;
  for (Sample& sample : samples_) {
    sample.inputs.push_back(computing.run(sample)[0]);
    for (ptrdiff_t i = std::ssize(kept_); i-- > 0;) {
      if (std::find(next.begin(), next.end(), kept_[static_cast<size_t>(i)]) == next.end())
        sample.inputs.erase(sample.inputs.begin() + std::ssize(graph.inputs) + i);
    }
  }
  kept_ = std::move(next);
}

std::vector<int32_t> Replay::still_needed(std::vector<int32_t> known) const {
  const Document::Subgraph& graph = document_.subgraphs[0];
  std::vector<bool> needed(graph.tensors.size());
  const auto is_needed = [&](int32_t tensor) -> bool { return needed[static_cast<size_t>(tensor)]; };
  const auto need = [&](const std::vector<int32_t>& tensors) {
    for (const int32_t tensor : tensors) {
      if (tensor >= 0) needed[static_cast<size_t>(tensor)] = true;
    }
  };
  need(graph.outputs);
  for (size_t i = graph.operators.size(); i-- > 0;) {
    const Document::Operator& op = graph.operators[i];
    if (std::any_of(op.outputs.begin(), op.outputs.end(), is_needed) && !makes_only(op, known))
      need(op.inputs);
  }
  std::erase_if(known, [&](int32_t tensor) { return !is_needed(tensor); });
  return known;
}

bool Replay::has_room_for(const std::vector<int32_t>& tensors) const {
  // A network has a few open branches at a time. With very many, searching them would cost more than it
  // saves.
  constexpr size_t most_tensors = 32;
  int64_t bytes = 0;
  for (const int32_t tensor : tensors) {
    const std::optional<Type> type = declared_type(tensor);
    if (!type) return false;
    bytes += type->byte_count();
  }
  return tensors.size() <= most_tensors && bytes <= most_held_bytes / std::ssize(samples_);
}

std::optional<Type> Replay::declared_type(int32_t tensor) const {
  return tflite::type_of(document_.subgraphs[0].tensors[static_cast<size_t>(tensor)]);
}

}  // namespace rq::compression
