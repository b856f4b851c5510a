#include "ir/relation.h"

namespace rq {

void Relation::assign(const Type& type, size_t index) { results_[index] = unify(results_[index], type); }

void Relation::assign_element(Element element, size_t index) { assign({.element = element}, index); }

void Relation::assign_shape(Shape shape, size_t index) { assign({.shape = std::move(shape)}, index); }

}  // namespace rq
