#include "ops/nn/rotate.h"

#include "ops/composer.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/slice.h"

namespace rq::ops {

Extents table_strides(const Extents& table, const Extents& x) {
  Extents target = x;
  target.back() = table.back();
  return broadcast_strides(table, target).slice(0, x.size() - 1);
}

void Rotate::infer_encoding(Relation& relation) const {
  for (const Operand operand : {x, cosines, sines}) {
    require(relation.operand(operand).encoding() == Type{DType::f32}, "expected f32, found {}",
            relation.operand(operand));
  }
  copy_first_encoding(relation);
}

void Rotate::infer_shape(Relation& relation) const {
  const Shape& shape = relation.shape(x);
  const Shape table = unify(relation.shape(cosines), relation.shape(sines));
  Shape positions = table;
  if (table.rank() >= 1) positions[table.rank() - 1] = 1;
  require(table.rank() >= 1 && positions.may_broadcast_to(shape),
          "expected cosines and sines for each position of {}, found {}", shape, table);
  if (shape.back().known() && table.back().known()) {
    const int64_t size = shape.back().extent();
    const int64_t pairs = pairs_for(table.back().extent());
    require(!per_element || table.back().extent() % 2 == 0, "expected tables of an even width, found {}",
            table);
    require(partial ? pairs <= size / 2 : pairs == size / 2 && size % 2 == 0,
            "expected an angle for each pair of {} elements, found {} angles", size, pairs);
  }
  relation.assign_shape(shape);
}

void Rotate::evaluate(const Call& call) const {
  const View& out = call.result();
  if (out.size() == 0) return;
  out.copy(0, call.operand(x), 0, out.size());
  const Extents strides = table_strides(call.operand(cosines).extents(), out.extents());
  const int64_t pairs = pairs_for(call.operand(cosines).extents().back());
  const int64_t second = per_element ? pairs : 0;
  for_each_position(out.extents().slice(0, out.rank() - 1), [&](const Extents& position, int64_t index) {
    float* row = out.as<float>().data() + index * out.extents().back();
    const float* cosine = call.operand(cosines).as<float>().data() + offset_of(position, strides);
    const float* sine = call.operand(sines).as<float>().data() + offset_of(position, strides);
    for (int64_t i = 0; i < pairs; ++i) {
      float& a = row[interleaved ? 2 * i : i];
      float& b = row[interleaved ? 2 * i + 1 : pairs + i];
      const float first = cosine[i] * a - sine[i] * b;
      b = sine[second + i] * a + cosine[second + i] * b;
      a = first;
    }
  });
}

AxisMap Rotate::axis_map(const Relation& relation) const {
  AxisMap map(relation);
  for (const Operand operand : {x, cosines, sines}) map.broadcast(relation, operand, 1);
  return map;
}

std::vector<ValueId> Rotate::expand(const Node& node, Builder& builder) const {
  Composer in(builder);
  const ValueId all = node.operands[x];
  const auto halves_of = [&](ValueId whole) {
    return in.add_multi(Split{-1}, {whole}, std::vector<Type>(2));
  };
  const auto for_each_element = [&](Operand table) {
    return per_element ? halves_of(node.operands[table]) : std::vector(2, node.operands[table]);
  };
  const std::vector<ValueId> cosine = for_each_element(cosines);
  const std::vector<ValueId> sine = for_each_element(sines);
  const ValueId count = in.times(in.shape_of(cosine[0], -1), in.integer_list({2}));
  const auto width_of = [&](ValueId each) { return in.shape(each).ranked() ? in.shape(each).back() : Dim(); };
  const Dim size = width_of(all);
  const bool has_rest = partial && !(size.known() && size == width_of(cosine[0]) * 2);
  const ValueId leading =
      has_rest ? in.add_dynamic(Slice{.starts = {0}, .axes = {-1}}, {all}, {{"ends", count}}) : all;
  const auto every_other = [&](int64_t first) {
    return in.add(Slice{{first}, {INT64_MAX}, {-1}, {2}}, {leading});
  };
  const std::vector<ValueId> pair =
      interleaved ? std::vector{every_other(0), every_other(1)} : halves_of(leading);
  const std::array terms = {in.times(cosine[0], pair[0]), in.times(sine[0], pair[1]),
                            in.times(sine[1], pair[0]), in.times(cosine[1], pair[1])};
  std::vector parts = {in.minus(terms[0], terms[1]), in.plus(terms[2], terms[3])};
  if (interleaved) {
    for (ValueId& part : parts) part = in.add(Unsqueeze{{-1}}, {part});
    const ValueId pairs = in.add(Concat{-1}, parts);
    parts = {in.reshape(pairs, in.shape_of(leading))};
  }
  if (has_rest)
    parts.push_back(in.add_dynamic(Slice{.ends = {INT64_MAX}, .axes = {-1}}, {all}, {{"starts", count}}));
  return {in.concat(parts, -1)};
}

}  // namespace rq::ops
