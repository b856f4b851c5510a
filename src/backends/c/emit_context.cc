#include "backends/c/emit_context.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/integers.h"

namespace rq::c {

std::string_view macro_suffix(Failure failure) {
  constexpr std::array names = {"BAD_ARENA",      "BAD_INDEX",   "DIVISION_BY_ZERO",
                                "BAD_FLOAT_MODE", "BAD_WEIGHTS", "FAILED_SELF_TEST"};
  return names[std::countr_zero(static_cast<unsigned>(failure))];
}

int64_t rows_of(const Type& type) {
  const Extents extents = type.extents();
  for (int axis = 0; axis + 1 < extents.size(); ++axis) {
    if (extents[axis] > 1) return extents[axis];
  }
  return 1;
}

std::string pointer_name(char letter, size_t index) {
  return index == 0 ? std::string(1, letter) : rq::format("{}{}", letter, index);
}

std::string EmitContext::operand(size_t index) {
  if (const Tensor* values = constant(index)) return array(rq::format("operand_{}", index), values->view());
  std::vector<size_t>& operands = layer_.operands;
  const auto place = std::ranges::lower_bound(operands, index);
  if (place == operands.end() || *place != index) operands.insert(place, index);
  return pointer_name('x', index);
}

std::string EmitContext::result(size_t index) const { return pointer_name('y', index); }

std::string EmitContext::scratch(DType dtype, int64_t count) {
  layer_.alignment = bytes_of(dtype);
  layer_.step.forms = {{std::max<int64_t>(count, 1) * bytes_of(dtype)}};
  return rq::format("({}*)scratch", type_name(dtype));
}

std::string EmitContext::tiled_scratch(DType alignment, const std::vector<Tiling>& tilings) {
  layer_.alignment = bytes_of(alignment);
  for (const Tiling& tiling : tilings) {
    layer_.step.forms.push_back({tiling.scratch_bytes, tiling.cost});
    layer_.tiles.push_back(tiling.tile);
  }
  return "scratch";
}

std::string EmitContext::define(std::string_view role, const Flash::Definition& definition) {
  return flash_.define(layer_.constants, rq::format("{}_{}", layer_.name, role), definition);
}

std::string EmitContext::define_array(std::string_view role, const std::string& type, int64_t count,
                                      FunctionRef<Expression(int64_t)> item, int64_t bytes_each,
                                      std::string_view data) {
  // C has no empty arrays.
  if (count == 0) return define(role, {type, "[1] = {0}", bytes_each});
  std::string* known = std::ssize(data) == count * bytes_each ? flash_.name_for(type, data) : nullptr;
  if (known != nullptr && !known->empty()) return *known;
  const std::string start = rq::format("[{}] = {{{}", count, count > 4 ? "\n    " : "");
  std::string name = define(role, {type, wrapped(start, count, item, 4) + "}", count * bytes_each, data});
  if (known != nullptr) *known = name;
  return name;
}

std::string EmitContext::array(std::string_view role, const std::string& type,
                               const std::vector<Expression>& items, int64_t bytes_each) {
  return define_array(
      role, type, std::ssize(items), [&](int64_t i) { return items[i]; }, bytes_each, braced(items).words);
}

std::string EmitContext::array(std::string_view role, const ConstView& values) {
  const auto item = [&](int64_t i) { return literal(values, i); };
  const int64_t width = bytes_of(values.dtype());
  return define_array(
      role, type_name(values.dtype()), values.size(), item, width,
      {reinterpret_cast<const char*>(values.data()), static_cast<size_t>(values.size() * width)});
}

std::string EmitContext::array(std::string_view role, DType dtype, const std::vector<int64_t>& values) {
  std::string data;
  for (const int64_t& value : values) data.append(reinterpret_cast<const char*>(&value), bytes_of(dtype));
  const auto item = [&](int64_t i) { return Expression(values[i]); };
  return define_array(role, type_name(dtype), std::ssize(values), item, bytes_of(dtype), data);
}

// Designated initializers would not compile as C++17.
std::string EmitContext::record(std::string_view role, const std::string& type,
                                const std::vector<Field>& fields) {
  size_t width = 0;
  int64_t numbers = 0;
  std::string words;
  for (const Field& field : fields) {
    width = std::max(width, field.value.text.size());
    words += field.value.words;
    numbers += 1 + std::ranges::count(field.value.text, ',');
  }
  std::string text = " = {\n";
  for (const Field& field : fields)
    text += rq::format("    {:{}}  // {}\n", field.value.text + ",", width + 1, field.name);
  return "&" + define(role, {type, text + "}", 4 * numbers, words});
}

std::string EmitContext::multipliers(std::string_view role, const ops::Rescale& rescale) {
  std::vector<Expression> items;
  items.reserve(rescale.multipliers.size());
  for (const Multiplier multiplier : rescale.multipliers)
    items.push_back(literal(multiplier, rescale.rounding));
  return array(role, "rq_multiplier", items, 8);
}

std::string EmitContext::output(const ops::Clamp& clamp) {
  const Expression bounds = output_literal(result_type(), clamp);
  return "&" + define("output", {"rq_output", " = " + bounds.text, 12, bounds.words});
}

void EmitContext::call(const std::string& kernel, std::vector<Expression> arguments,
                       const std::vector<Expression>& more) {
  arguments.insert(arguments.end(), more.begin(), more.end());
  layer_.code += wrapped(std::string(2 * depth_, ' ') + architecture_.kernel_for(kernel) + "(", arguments,
                         2 * depth_ + 4) +
                 ");\n";
}

std::string EmitContext::checked(const std::string& kernel, Failure failure) {
  layer_.failure = failure;
  return "failed |= " + kernel;
}

void EmitContext::line(std::string_view code) {
  if (code.starts_with('}')) --depth_;
  layer_.code.append(2 * depth_, ' ').append(code).push_back('\n');
  if (code.ends_with('{')) ++depth_;
}

void EmitContext::copy_part(size_t operand, int64_t offset) {
  const std::string source = this->operand(operand);
  if (constant(operand) == nullptr) {
    layer_.step.parts.push_back({operand, offset});
    return;
  }
  const int64_t elements = offset / bytes_of(result_type().dtype);
  call("rq_copy", {offset == 0 ? result() : rq::format("{} + {}", result(), elements), source,
                   type(operand).byte_count()});
}

void EmitContext::may_overlap(size_t operand, int64_t lead) {
  // Strict aliasing lets a compiler reorder accesses of different types, unless one of them is a byte.
  const DType x = type(operand).dtype;
  const DType y = result_type().dtype;
  const bool may_alias = bytes_of(x) == 1 || bytes_of(y) == 1 || tag(x) == tag(y);
  if (may_alias && constant(operand) == nullptr) layer_.step.overlaps.push_back({operand, lead});
}

void EmitContext::by_rows(int64_t rows, const std::map<size_t, memory::RowUse>& uses, int64_t restart_cost) {
  layer_.step.rows = rows;
  layer_.step.restart_cost = restart_cost;
  layer_.step.row_uses.resize(node().operands.size());
  for (const auto& [operand, use] : uses) layer_.step.row_uses[operand] = use;
}

std::string EmitContext::elementwise(const std::vector<size_t>& operands) {
  const int64_t rows = rows_of(result_type());
  std::map<size_t, memory::RowUse> uses;
  for (const size_t operand : operands) {
    // A wider result would overtake its operand, so the operand is placed to end where the result ends.
    const int64_t growth = result_type().byte_count() - type(operand).byte_count();
    may_overlap(operand, growth > 0 ? round_up(growth, 8) : 0);
    if (constant(operand) == nullptr) uses[operand] = {rows};
  }
  // Bands work by offsetting pointers into the arena, which is not done for a constant in flash.
  if (rows == 1 || uses.size() != operands.size()) return std::to_string(result_type().element_count());
  by_rows(rows, uses);
  return rq::format("(end_row - first_row) * {}", result_type().element_count() / rows);
}

}  // namespace rq::c
