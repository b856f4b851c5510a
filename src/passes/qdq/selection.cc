#include "passes/qdq/selection.h"

#include "ops/math/binary.h"
#include "ops/math/reduce.h"
#include "ops/math/top_k.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/pad.h"

namespace rq::qdq {
namespace {

bool compares_only(const Op& op) {
  if (const auto* binary = op.as<ops::Binary>()) {
    return binary->function >= ops::BinaryFunction::min &&
           binary->function <= ops::BinaryFunction::greater_equal;
  }
  if (const auto* reduce = op.as<ops::Reduce>()) {
    return (reduce->function == ops::Reduction::max || reduce->function == ops::Reduction::min) &&
           reduce->clamp.is_open();
  }
  if (const auto* pool = op.as<ops::MaxPool>()) return pool->clamp.is_open();
  return op.is<ops::ArgExtreme, ops::TopK>();
}

}  // namespace

std::optional<Selection> selection_of(const Node& node) {
  const Op& op = node.op;
  if (op.is<ops::Reinterpret>()) return std::nullopt;
  if (op.kind() == Kind::view || op.kind() == Kind::movement) return Selection{};
  if (op.is<ops::Concat, ops::Pad>()) return Selection{.last = node.operands.size()};
  if (op.is<ops::Where>()) return Selection{.first = 1, .last = 3};
  if (compares_only(op)) return Selection{.last = node.operands.size(), .compares = true};
  const auto* resize = op.as<ops::Resize>();
  if (resize != nullptr && resize->mode == ops::ResizeMode::nearest && resize->clamp.is_open()) {
    return Selection{};
  }
  return std::nullopt;
}

bool pads_with_default(const Node& node) {
  const auto* pad = node.op.as<ops::Pad>();
  return pad != nullptr && pad->mode == ops::PadMode::constant && node.operands.size() == 1;
}

}  // namespace rq::qdq
