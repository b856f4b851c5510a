#include "ops/control/control_flow.h"

#include <algorithm>

#include "base/checked.h"
#include "base/interrupt.h"
#include "ir/interpreter.h"

namespace rq::ops {
namespace {

const Type& output_type(const Graph& region, size_t index) {
  return region.type(region.outputs()[index].value);
}

bool can_run(const Graph& branch) { return !branch.outputs().empty(); }

void require_plain(std::string_view role, const Type& type, DType dtype) {
  const bool may_have_one = type.shape.element_count().may_equal(1);
  require((type.dtype == dtype || type.dtype == DType::unknown) && may_have_one,
          "expected one {} for the {}, found {}", dtype, role, type);
}

/// The region's inputs from `first_input` on receive the operands from `first_operand` on.
void check_arguments(const Graph& region, size_t first_input, const Relation& relation,
                     size_t first_operand) {
  require(region.inputs().size() + first_operand == relation.operand_count() + first_input,
          "expected a region with {}, found {}",
          counted(relation.operand_count() + first_input - first_operand, "input"), region.inputs().size());
  for (size_t i = first_input; i < region.inputs().size(); ++i) {
    const Type& declared = region.type(region.inputs()[i].value);
    const Type& given = relation.operand(i - first_input + first_operand);
    require(given.quantization == declared.quantization, "expected {} for the region's input {}, found {}",
            declared, i, given);
    in_context([&] { return rq::format("the region's input {}", i); }, [&] { unify(declared, given); });
  }
}

int64_t only_element(std::string_view role, const Tensor& tensor) {
  require_one_element(role, tensor.type().extents());
  return tensor.view().integer(0);
}

Tensor joined_pieces(const Type& type, const std::vector<Tensor>& pieces) {
  return Tensor::make(type, [&](const View& out) {
    for (int64_t written = 0; const Tensor& piece : pieces) {
      out.copy(written, piece.view(), 0, piece.view().size());
      written += piece.view().size();
    }
  });
}

}  // namespace

void require_one_element(std::string_view role, const Extents& extents) {
  require(extents.product() == 1, "expected one element for the {}, found the shape {}", role, extents);
}

void count_iteration(int64_t& iterations) {
  constexpr int64_t between_interrupts = 256;
  limits::check(Limit::iterations, ++iterations, "the loop, which may never end,");
  if (iterations % between_interrupts == 0) check_interrupt();
}

size_t If::taken(bool condition) const {
  const size_t index = condition ? 0 : 1;
  require(can_run(*regions[index]), "{}", escape(failure));
  return index;
}

void If::check_regions(const Relation& relation) const {
  require(regions.size() == 2, "expected 2 regions, found {}", regions.size());
  require_plain("condition", relation.operand(0), DType::boolean);
  for (const auto& region : regions) {
    check_arguments(*region, 0, relation, 1);
    require(!can_run(*region) || region->outputs().size() == relation.result_count(),
            "expected {} from each branch, found {}", counted(relation.result_count(), "output"),
            region->outputs().size());
  }
  require(can_run(*regions[0]) || can_run(*regions[1]), "neither branch can run: {}", escape(failure));
}

void If::infer_encoding(Relation& relation) const {
  // A branch that cannot run leaves the types to the other.
  const Graph& first = *regions[can_run(*regions[0]) ? 0 : 1];
  const Graph& second = *regions[can_run(*regions[1]) ? 1 : 0];
  for (size_t i = 0; i < relation.result_count(); ++i) {
    const Type& a = output_type(first, i);
    const Type& b = output_type(second, i);
    require(a.encoding() == b.encoding(),
            "expected one element type for output {} of both branches, found {} and {}", i, a, b);
    relation.assign(a.with_shape(in_common(a.shape, b.shape)), i);
  }
}

std::vector<Tensor> If::execute(std::span<const Tensor> operands) const {
  return interpret(*regions[taken(only_element("condition", operands[0]) != 0)], operands.subspan(1));
}

Type Loop::empty_result(size_t index) const {
  const Type& piece = output_type(region(), 1 + index);
  Extents extents = {0};
  for (int axis = 1; axis < piece.shape.rank(); ++axis)
    extents.push_back(std::max<int64_t>(piece.shape[axis].extent(), 0));
  return piece.with_shape(extents);
}

void Loop::check_carried(size_t index, const Extents& extents) const {
  const Shape& shape = carried_type(index).shape;
  require(!shape.ranked() || shape.may_equal(extents),
          "expected carried value {} to keep the shape {}, found {}", index, shape, extents);
}

void Loop::join_piece(size_t index, const Extents& piece, bool is_first, Extents& joined) {
  require(!piece.empty(), "expected pieces with an axis for result {}, found a scalar", index);
  const int64_t before = is_first ? 0 : std::exchange(joined[0], piece[0]);
  require(is_first || joined == piece, "expected each iteration to give result {} the shape {}, found {}",
          index, joined, piece);
  joined = piece;
  joined[0] = checked_add(before, piece[0]);
}

void Loop::check_regions(const Relation& relation) const {
  require(regions.size() == 1, "expected 1 region, found {}", regions.size());
  require_plain("count", relation.operand(count), DType::i64);
  require_plain("condition", relation.operand(condition), DType::boolean);
  check_arguments(region(), 1, relation, first_carried);
  require(carried >= 0 && carried_count() < region().inputs().size() &&
              carried_count() <= relation.result_count() &&
              region().outputs().size() == 1 + relation.result_count(),
          "expected a body that gives a condition and {}, of which {} are carried",
          counted(relation.result_count(), "result"), carried);
  unify(region().type(region().inputs()[0].value), {DType::i64, Shape::scalar()});
  require_plain("body's condition", output_type(region(), 0), DType::boolean);
}

void Loop::infer_encoding(Relation& relation) const {
  for (size_t i = 0; i < relation.result_count(); ++i) {
    Type type = output_type(region(), 1 + i);
    if (i < carried_count()) {
      require(type.encoding() == carried_type(i).encoding(), "expected carried value {} to stay {}, found {}",
              i, carried_type(i), type);
      type = carried_type(i);
    } else if (type.shape.rank() > 0) {
      type.shape = without_names(type.shape);
      type.shape[0] = {};
    }
    relation.assign(type, i);
  }
}

std::vector<Tensor> Loop::execute(std::span<const Tensor> operands) const {
  const int64_t most = only_element("count", operands[count]);
  std::vector<Tensor> inputs(operands.begin() + condition, operands.end());
  const size_t result_count = region().outputs().size() - 1;
  std::vector<std::vector<Tensor>> pieces(result_count);
  std::vector<Extents> joined(result_count);
  bool goes_on = only_element("condition", operands[condition]) != 0;
  for (int64_t iteration = 0; goes_on && iteration < most;) {
    inputs[0] = Tensor::scalar(iteration);
    count_iteration(iteration);
    const std::vector<Tensor> outputs = interpret(region(), inputs);
    goes_on = only_element("body's condition", outputs[0]) != 0;
    for (size_t i = 0; i < result_count; ++i) {
      const Tensor& value = outputs[1 + i];
      if (i < carried_count()) {
        check_carried(i, value.type().extents());
        inputs[1 + i] = value;
      } else {
        join_piece(i, value.type().extents(), pieces[i].empty(), joined[i]);
        pieces[i].push_back(value);
      }
    }
  }
  std::vector<Tensor> results(inputs.begin() + 1, inputs.begin() + 1 + carried);
  for (size_t i = carried_count(); i < result_count; ++i) {
    const Type empty = empty_result(i);
    results.push_back(joined_pieces(pieces[i].empty() ? empty : empty.with_shape(joined[i]), pieces[i]));
  }
  return results;
}

}  // namespace rq::ops
