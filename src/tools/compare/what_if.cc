#include "tools/compare/what_if.h"

namespace rq::comparing {

WhatIf::WhatIf(Stepper& stepper, const Tensors& plain)
    : stepper_(stepper),
      graph_(stepper.graph()),
      plain_(plain),
      tensors_(plain),
      known_(plain.size(), true),
      replaced_by_(plain.size(), ValueId::none),
      runs_left_(1024 + 64 * graph_.node_count()) {}

const Tensor* WhatIf::operator[](ValueId value) {
  const auto read = [&](ValueId id) { return tensors_[index_of(id)] ? &*tensors_[index_of(id)] : nullptr; };
  const auto write = [&](ValueId id, Tensor tensor) {
    if (!known_[index_of(id)]) tensors_[index_of(id)] = std::move(tensor);
  };
  for (std::vector<ValueId> wanted{value}; !wanted.empty();) {
    const ValueId next = wanted.back();
    if (known_[index_of(next)]) {
      wanted.pop_back();
      continue;
    }
    if (runs_left_ == 0) return nullptr;
    const Node& node = *graph_.producer(next);
    for (const ValueId operand : node.reads()) {
      if (!known_[index_of(operand)]) wanted.push_back(operand);
    }
    if (wanted.back() != next) continue;
    runs_left_ -= 1;
    stepper_.rerun(graph_[next].producer, plain_, read, write);
    for (const ValueId result : node.results) known_[index_of(result)] = true;
  }
  return read(value);
}

void WhatIf::replace(const Pair& pair, const Tensor& candidate) {
  const size_t index = index_of(pair.baseline);
  if (std::exchange(replaced_by_[index], pair.candidate) == pair.candidate) return;
  tensors_[index] = converted_to(plain_[index]->type(), candidate, pair.layout);
  known_[index] = true;
  forget_after(pair.baseline);
}

void WhatIf::restore(const Pair& pair) {
  const size_t index = index_of(pair.baseline);
  if (replaced_by_[index] != pair.candidate) return;
  replaced_by_[index] = ValueId::none;
  known_[index] = graph_.producer(pair.baseline) == nullptr;
  tensors_[index] = known_[index] ? plain_[index] : std::nullopt;
  forget_after(pair.baseline);
}

void WhatIf::forget_after(ValueId value) {
  for (std::vector<ValueId> changed{value}; !changed.empty();) {
    const ValueId next = changed.back();
    changed.pop_back();
    for (const NodeId reader : graph_[next].readers) {
      for (const ValueId result : graph_[reader].results) {
        const size_t index = index_of(result);
        if (!known_[index] || replaced_by_[index] != ValueId::none) continue;
        known_[index] = false;
        tensors_[index].reset();
        changed.push_back(result);
      }
    }
  }
}

}  // namespace rq::comparing
