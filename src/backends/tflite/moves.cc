#include "backends/tflite/moves.h"

#include "ops/quant/quantize.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/transpose.h"

namespace rq::tflite {
namespace {

/// What `x` is a RESHAPE of, or else `x`. A view starts from there, so that reshapes never form a chain.
Expr before_reshape(const Expr& x) {
  const Graph& graph = x.builder().graph();
  const Node* node = graph.producer(x.id());
  if (node == nullptr) return x;
  const auto* call = node->op.as<BuiltinCall>();
  const bool is_reshape = call != nullptr ? call->builtin == Builtin::RESHAPE : node->op.kind() == Kind::view;
  return is_reshape ? Expr(x.builder(), node->operands[0], graph.type(node->operands[0])) : x;
}

}  // namespace

int64_t listable(int64_t count) {
  constexpr int64_t most = int64_t{1} << 24;
  if (count > most) unsupported("a list of {} positions, where at most {} are written", count, most);
  return count;
}

Expr viewed(const Expr& x, const Type& type) {
  if (x.is_constant()) return x.with_values(x.value().constant.retyped(type));
  const Type held = storage_type(type);
  for (const Expr& each : {x, before_reshape(x)}) {
    if (each.value().type == held) return {x.builder(), each.id(), type};
  }
  return {x.builder(), copied(x, held).id(), type};
}

Expr copied(const Expr& x, const Type& type) {
  const Expr source = before_reshape(x);
  const Type& from = source.value().type;
  if (from.encoding() == type.encoding() && from.quantization.size() <= 1)
    return emit_declared(ops::Reshape{type.extents()}, {source}, type);
  // RESHAPE can change the shape and the quantization at once, which no single operator does.
  return emit_declared(from.shape == type.shape ? Op(ops::Reinterpret{}) : BuiltinCall{Builtin::RESHAPE},
                       {source}, type);
}

Expr along_axis(const Expr& list, int axis, int rank) {
  if (list.size() == 1) return list.rank() <= rank && !list.is_constant() ? list : reshaped(list, {});
  Extents extents = Extents::filled(rank - normalize_axis(axis, rank), 1);
  extents[0] = list.size();
  return reshaped(list, extents);
}

Expr transposed(const Expr& x, const Axes& order) {
  if (x.is_constant()) return x.with_values(evaluated(ops::Transpose{order}, {x.tensor()}));
  const Extents result = x.extents().permuted(order);
  const ops::StridedCopy copy{0, result, strides_of(x.extents()).permuted(order), result};
  if (x.rank() <= 4 && !copy.is_identity(result.product())) return emit(ops::Transpose{order}, {x});
  const std::optional<Rearrangement> fewest_axes = Rearrangement::of(copy, result.product());
  if (!fewest_axes) unsupported("a tensor without elements");
  return reshaped(rearranged(x, *fewest_axes), result);
}

// In the order of their strides, each loop of the copy gets an axis of the source. Only the last can have a
// step.
std::optional<Rearrangement> Rearrangement::of(const ops::StridedCopy& copy, int64_t size) {
  ops::StridedCopy loops = copy.simplified();
  if (loops.counts.empty()) loops = {copy.offset, {1}, {1}};
  Axes in_memory = Axes::iota(loops.counts.size());
  std::sort(in_memory.begin(), in_memory.end(),
            [&](int64_t a, int64_t b) { return loops.strides[a] > loops.strides[b]; });
  Rearrangement how{.source = {}, .region = {}, .order = inverse_permutation(in_memory)};
  int64_t block = size;
  for (const int64_t loop : in_memory) {
    const int64_t stride = loops.strides[loop];
    const int64_t unit = loop == in_memory.back() ? 1 : stride;
    if (stride <= 0 || block == 0 || block % unit != 0) return std::nullopt;
    how.source.push_back(block / unit);
    how.region.starts.push_back(copy.offset % block / unit);
    how.region.steps.push_back(stride / unit);
    how.region.counts.push_back(loops.counts[loop]);
    if (how.region.starts.back() + (loops.counts[loop] - 1) * how.region.steps.back() >= how.source.back())
      return std::nullopt;
    block = unit;
  }
  return how;
}

Expr rearranged(const Expr& x, const Rearrangement& how) {
  const Expr part = sliced(reshaped(x, how.source), how.region);
  return how.order == Axes::iota(how.order.size()) ? part : emit(ops::Transpose{how.order}, {part});
}

ops::Slice::Region whole_region(const Extents& extents) {
  return {Extents::filled(extents.size(), 0), Extents::filled(extents.size(), 1), extents};
}

Expr sliced(const Expr& x, const ops::Slice::Region& region) {
  Extents steps = region.steps;
  Extents ends = region.starts;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (region.counts[axis] <= 1) steps[axis] = 1;
    ends[axis] += (region.counts[axis] - 1) * steps[axis] + (steps[axis] > 0 ? 1 : -1);
    // An end of -1 would count from the back.
    if (ends[axis] < 0) ends[axis] = -1 - x.extents()[axis];
  }
  const bool is_dense = steps == Extents::filled(x.rank(), 1);
  if (is_dense && region.counts == x.extents()) return x;
  if (x.rank() <= (is_dense ? 5 : 4))
    return emit(ops::Slice{.starts = region.starts, .ends = ends, .steps = is_dense ? Extents() : steps},
                {x});
  Expr part = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    part = gathered(part, axis, region.counts[axis],
                    [&](int64_t i) { return region.starts[axis] + i * steps[axis]; });
  }
  return part;
}

Expr gathered(const Expr& x, int axis, int64_t count, FunctionRef<int64_t(int64_t)> position) {
  std::vector<int64_t> positions;
  bool takes_all_in_order = listable(count) == x.extents()[axis];
  for (int64_t i = 0; i < count; ++i) takes_all_in_order &= positions.emplace_back(position(i)) == i;
  return takes_all_in_order ? x : gathered(x, axis, x.constant(int32_list(positions)));
}

Expr gathered(const Expr& x, int axis, const Expr& indices) { return emit(ops::Gather{axis}, {x, indices}); }

Expr padded(const Expr& x, const ops::Pad::Border& border, const Expr& fill) {
  ops::Pad op{.pads = {border.before.begin(), border.before.end()}};
  op.pads.insert(op.pads.end(), border.after.begin(), border.after.end());
  if (std::ranges::all_of(op.pads, [](int64_t amount) { return amount == 0; })) return x;
  if (fill) return emit(op, {x, viewed(fill, x.scalar(0).type())});
  if (storage_type(x.type()) == x.type()) return emit(op, {x});
  const IntegerRange zero_points = x.quantization().zero_point_range();
  if (zero_points.min != zero_points.max) unsupported("padding with several zero points");
  return emit(op, {x, x.scalar(x.zero_point())});
}

Expr joined(std::vector<Expr> parts, int axis) {
  constexpr size_t most_parts_in_micro = 10;
  while (parts.size() > 1) {
    std::vector<Expr> fewer;
    for (size_t first = 0; first < parts.size(); first += most_parts_in_micro) {
      const std::span some =
          std::span(parts).subspan(first, std::min(most_parts_in_micro, parts.size() - first));
      fewer.push_back(some.size() == 1 ? some.front() : emit(ops::Concat{axis}, {some.begin(), some.end()}));
    }
    parts = std::move(fewer);
  }
  return parts.front();
}

}  // namespace rq::tflite
