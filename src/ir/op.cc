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

Attributes Op::set_attributes() const {
  const Attributes defaults = Fields::collect([&](Fields& visit) { self_->clone(true)->fields(visit); });
  Attributes set = attributes();
  std::erase_if(set, [&](const Attribute& attribute) {
    return std::find(defaults.begin(), defaults.end(), attribute) != defaults.end();
  });
  return set;
}

Op Op::with(const Attributes& attributes) const {
  std::shared_ptr<Erased> changed = self_->clone(false);
  Fields::assign(attributes, [&](Fields& visit) { changed->fields(visit); });
  Op result;
  result.self_ = std::move(changed);
  return result;
}

Op Op::with_body(Graph body) const {
  std::shared_ptr<Erased> changed = self_->clone(false);
  std::shared_ptr<const Graph>* slot = changed->body_slot();
  require(slot != nullptr, "{} takes no body", name());
  *slot = std::make_shared<const Graph>(std::move(body));
  Op result;
  result.self_ = std::move(changed);
  return result;
}

}  // namespace rq
