#include "ir/op.h"

#include "ir/graph.h"
#include "ir/relation.h"

namespace rq {

void copy_first_encoding(Relation& relation) {
  const Type& source = relation.operand(0);
  require(source.quantization.size() <= 1, "expected an operand with at most one scale, found {}", source);
  for (size_t i = 0; i < relation.result_count(); ++i) relation.copy_encoding(source, i);
}

Attributes Op::attributes() const {
  return Fields::collect([&](Fields& visit) { self_->clone(false)->fields(visit); });
}

std::string Op::key() const {
  std::string text(name());
  for (const Attribute& attribute : attributes()) text += ";" + join(attribute.words);
  return text;
}

Attributes Op::set_attributes() const {
  const Attributes defaults = Fields::collect([&](Fields& visit) { self_->clone(true)->fields(visit); });
  Attributes set = attributes();
  std::erase_if(set, [&](const Attribute& attribute) {
    return std::find(defaults.begin(), defaults.end(), attribute) != defaults.end();
  });
  return set;
}

Op Op::changed(FunctionRef<void(Erased&)> change) const {
  std::shared_ptr<Erased> copy = self_->clone(false);
  change(*copy);
  Op result;
  result.self_ = std::move(copy);
  return result;
}

Op Op::with(const Attributes& attributes) const {
  return changed([&](Erased& op) { Fields::assign(attributes, [&](Fields& visit) { op.fields(visit); }); });
}

Op Op::with_clamp(const ops::Clamp& clamp) const {
  return changed([&](Erased& op) { *op.members.clamp = clamp; });
}

Op Op::with_rescale(ops::Rescale rescale) const {
  return changed([&](Erased& op) { *op.members.rescale = std::move(rescale); });
}

Op Op::with_layout(ops::Layout layout) const {
  return changed([&](Erased& op) { *op.members.layout = layout; });
}

Op Op::with_body(Graph body) const {
  require(self_->members.body != nullptr, "{} takes no body", name());
  return changed([&](Erased& op) { *op.members.body = std::make_shared<const Graph>(std::move(body)); });
}

Op Op::with_regions(std::vector<Graph> regions) const {
  return changed([&](Erased& op) {
    op.members.regions->clear();
    for (Graph& region : regions)
      op.members.regions->push_back(std::make_shared<const Graph>(std::move(region)));
  });
}

std::pair<Op, Permutes> Op::permuted(const Relation& relation, const Axes& order) const {
  Permutes how = Permutes::no;
  Op moved = changed([&](Erased& op) { how = op.permute(relation, order); });
  return {std::move(moved), how};
}

std::optional<Op> Op::for_batch_part(const Relation& relation, int64_t parts) const {
  std::optional<bool> is_cut;
  const Op part = changed([&](Erased& op) { is_cut = op.cut_batch(relation, parts); });
  if (!is_cut) return std::nullopt;
  return *is_cut ? part : Op();
}

void Op::Erased::infer_encoding(Relation& relation) const { copy_first_encoding(relation); }

void Op::Erased::infer_shape(Relation& relation) const {
  Shape shape = relation.shape(0);
  for (size_t i = 1; i < relation.operand_count(); ++i) shape = broadcast(shape, relation.shape(i));
  relation.assign_shape(std::move(shape));
}

AxisMap Op::Erased::axis_map(const Relation& relation) const {
  AxisMap map(relation);
  for (size_t i = 0; signature->kind == Kind::elementwise && i < relation.operand_count(); ++i)
    map.broadcast(relation, i);
  return map;
}

Permutes Op::Erased::permute(const Relation& relation, const Axes& /*order*/) {
  return signature->kind == Kind::elementwise || axis_map(relation).maps_first_operand(relation)
             ? Permutes::exactly
             : Permutes::no;
}

}  // namespace rq
