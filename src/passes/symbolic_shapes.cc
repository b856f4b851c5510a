// An extent is a monomial: a number times some symbols. That is enough to follow what exporters write. Take x
// of [batch, length, 384], and
//
//   reshape(x, concat(shape_of(x)[0:2], [12, -1]))
//
// The target is followed through the slice and the concatenation as [batch, length, 12, -1], and dividing the
// element counts gives the last extent, 32. Whatever is no monomial, such as a sum or a strided window's
// output, becomes a new symbol, and the same computation on the same extents gets the same symbol.
#include "passes/symbolic_shapes.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/builder.h"
#include "ir/type_inference.h"
#include "ops/math/binary.h"
#include "ops/math/unary.h"
#include "ops/nn/resize.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/shape_of.h"
#include "ops/tensor/slice.h"
#include "passes/monomial.h"

namespace rq {
namespace {

/// The elements of a short list of integers.
using Contents = std::vector<Monomial>;

bool is_short_list(const Type& type) {
  constexpr int64_t longest = 4 * limits::rank;
  return type.is_static() && type.shape.rank() <= 1 && type.element_count() <= longest &&
         !type.quantization &&
         (type.dtype == DType::i64 || type.dtype == DType::i32 || type.dtype == DType::boolean);
}

/// What the contents of a list do not say about it.
struct Provenance {
  /// The lists that it is computed from, apart from shapes and constants. It may hold nothing of them, but
  /// is only known once they are.
  std::set<ValueId> sources{};
  /// It passed through 32 bits, so its contents hold only for small enough extents.
  bool may_wrap = false;

  bool can_stand_for(const Provenance& other) const {
    return !may_wrap && !other.may_wrap && std::ranges::includes(other.sources, sources);
  }
};

Type without_names(const Type& type) { return type.with_shape(rq::without_names(type.shape)); }

class DimensionNamer {
 public:
  DimensionNamer(Graph& graph, std::span<const Type* const> observed) : graph_(graph), observed_(observed) {}

  void run() {
    name_inputs();
    for (const NodeId id : graph_.nodes()) {
      if (!graph_.is_live(id)) continue;
      name_results(id);
      if (graph_[id].results.size() == 1 && is_short_list(graph_.type(graph_[id].result())))
        follow_contents(graph_[id]);
    }
    graph_.prune_and_sort();
  }

 private:
  /// A run checks that inputs agree on a name, but lets the first input that has it use it for several
  /// extents.
  void name_inputs() {
    std::map<std::string, ValueId> first_user;
    for (const Port& input : graph_.inputs()) {
      Type type = with_observed_rank(input.value, graph_.type(input.value));
      for (int axis = 0; axis < type.shape.rank(); ++axis) {
        Dim& dim = type.shape[axis];
        if (dim.known()) continue;
        const auto [user, is_new] = first_user.try_emplace(dim.name(), input.value);
        const bool is_shared = !dim.name().empty() && (is_new || user->second != input.value);
        dim = symbols_.dim_of(symbols_.symbol(
            is_shared ? "name " + dim.name() : rq::format("input {} {}", index_of(input.value), axis)));
      }
      set_type(input.value, type);
    }
  }

  Type with_observed_rank(ValueId value, Type type) const {
    if (index_of(value) >= observed_.size()) return type;
    if (!type.shape.ranked()) type.shape = Shape::of_rank(observed_[index_of(value)]->shape.rank());
    type.dtype = observed_[index_of(value)]->dtype;
    return type;
  }

  void set_type(ValueId value, const Type& type) {
    graph_.set_type(value, validated(type));
    for (int axis = 0; axis < type.shape.rank(); ++axis) {
      if (!type.shape[axis].known()) first_use_.try_emplace(type.shape[axis].name(), value, axis);
    }
  }

  void name_results(NodeId id) {
    const Node& node = graph_[id];
    for (const ValueId result : node.results) graph_.set_type(result, without_names(graph_.type(result)));
    infer_node(graph_, id);
    graph_.refine(node.result(), {.shape = derived_shape(node)});
    std::string key;
    for (size_t i = 0; i < node.results.size(); ++i) {
      Type type = with_observed_rank(node.results[i], graph_.type(node.results[i]));
      for (int axis = 0; axis < type.shape.rank(); ++axis) {
        if (type.shape[axis] != Dim()) continue;
        if (key.empty()) key = shape_key(graph_, node);
        if (key.empty()) key = rq::format("node {}", index_of(id));
        type.shape[axis] = symbols_.dim_of(symbols_.symbol(rq::format("{} {} {}", key, i, axis)));
      }
      set_type(node.results[i], type);
    }
  }

  /// What the operator's own inference cannot tell, since it knows no names or waits for an attribute.
  Shape derived_shape(const Node& node) {
    const Shape& x = graph_.type(node.operand(0) == ValueId::none ? node.result() : node.operands[0]).shape;
    if (!x.ranked()) return {};
    if (const auto* reshape = node.op.as<ops::Reshape>()) {
      const std::optional<Contents> target = attribute(node, "shape", reshape->shape);
      return target ? reshaped(x, *target, reshape->zero_copies) : Shape();
    }
    if (node.attribute_inputs.empty() || has_input(node, "axes")) return {};
    if (node.op.is<ops::Expand>()) {
      const std::optional<Contents> target = attribute(node, "shape", {});
      return target ? broadcast(x, replaced(Shape::of_rank(std::ssize(*target)), {}, *target)) : Shape();
    }
    if (const auto* resize = node.op.as<ops::Resize>(); resize != nullptr && has_input(node, "sizes")) {
      const std::optional<Contents> sizes = attribute(node, "sizes", {});
      return sizes && !sizes->empty() ? replaced(x, resize->axes, *sizes) : Shape();
    }
    const auto* slice = node.op.as<ops::Slice>();
    if (slice == nullptr || slice->axes.empty()) return {};
    Shape result = x;
    for (const int64_t axis : normalize_axes(slice->axes, x.rank())) result[axis] = {};
    return result;
  }

  static bool has_input(const Node& node, std::string_view name) {
    return std::ranges::count(node.attribute_inputs, name, &AttributeInput::name) != 0;
  }

  std::optional<Contents> attribute(const Node& node, std::string_view name, const Extents& otherwise) {
    const auto input = std::ranges::find(node.attribute_inputs, name, &AttributeInput::name);
    if (input != node.attribute_inputs.end()) return contents_of(input->value);
    Contents contents;
    for (const int64_t number : otherwise) contents.push_back({number});
    return contents;
  }

  /// `shape` with these extents on `axes`, or on all axes. Of unknown rank if they do not fit.
  Shape replaced(Shape shape, const Axes& axes, const Contents& extents) {
    const Axes listed = axes.empty() ? Axes::iota(shape.rank()) : normalize_axes(axes, shape.rank());
    if (listed.size() != std::ssize(extents)) return {};
    for (int i = 0; i < listed.size(); ++i) shape[listed[i]] = symbols_.dim_of(extents[i]);
    return shape;
  }

  Shape reshaped(const Shape& from, Contents target, bool zero_copies) {
    Monomial elements;
    for (const Dim& dim : from.dims()) elements = elements * symbols_.monomial_of(dim);
    Monomial listed;
    for (int axis = 0; axis < std::ssize(target); ++axis) {
      if (zero_copies && target[axis].is(0) && axis < from.rank())
        target[axis] = symbols_.monomial_of(from[axis]);
      // What might be -1 or 0 says nothing about the extent.
      if (symbols_.may_be_negative(target[axis]) && !target[axis].is(-1))
        return Shape::of_rank(std::ssize(target));
      if (!target[axis].is(-1)) listed = listed * target[axis];
    }
    const auto rest = std::ranges::find_if(target, [](const Monomial& each) { return each.is(-1); });
    if (rest != target.end()) *rest = exact_quotient(elements, listed).value_or(*rest);
    return replaced(Shape::of_rank(std::ssize(target)), {}, target);
  }

  /// Empty unless the value is a short list. Each element of one that nothing is known about is a symbol.
  std::optional<Contents> contents_of(ValueId value) {
    if (value == ValueId::none || !is_short_list(graph_.type(value))) return std::nullopt;
    const auto [entry, is_new] = contents_.try_emplace(value);
    for (int64_t i = 0; is_new && i < graph_.type(value).element_count(); ++i) {
      const Tensor* known = graph_.constant(value);
      entry->second.push_back(known != nullptr
                                  ? Monomial{known->view().integer(i)}
                                  : symbols_.signed_symbol(rq::format("value {} {}", index_of(value), i)));
    }
    return entry->second;
  }

  void follow_contents(const Node& node) {
    const std::optional<Contents> contents =
        node.attribute_inputs.empty() ? computed_contents(node) : std::nullopt;
    if (!contents) return;
    const ValueId result = node.result();
    const Type type = graph_.type(result);
    const bool is_constant = std::ranges::all_of(*contents, &Monomial::is_number);
    const Provenance own = is_constant ? Provenance() : provenance_of(node, *contents);
    ValueId& same = first_with_contents_.try_emplace({to_text(type), *contents}, ValueId::none).first->second;
    if (same == ValueId::none || !is_alive(same) || !provenances_.at(same).can_stand_for(own)) {
      if (is_constant) {
        same = graph_.add_constant(numbers_of(*contents, type));
      } else {
        same = node.op.is<ops::ShapeOf>() ? shape_from_first_uses(node, *contents) : result;
      }
      contents_[same] = *contents;
      provenances_[same] = own;
    }
    graph_.replace(result, same);
  }

  Provenance provenance_of(const Node& node, const Contents& contents) const {
    constexpr size_t most_sources = 8;
    if (node.op.kind() == Kind::shape_query) return {};
    const auto is_computed = [&](const Monomial& each) {
      return !each.is_number() && !first_use_.contains(symbols_.text_of(each));
    };
    Provenance own{.may_wrap = graph_.type(node.result()).dtype == DType::i32 &&
                               std::ranges::any_of(contents, is_computed)};
    for (const ValueId operand : node.reads()) {
      if (const auto known = provenances_.find(operand); known != provenances_.end()) {
        own.sources.insert(known->second.sources.begin(), known->second.sources.end());
        own.may_wrap |= known->second.may_wrap;
      } else if (!graph_[operand].constant) {
        own.sources.insert(operand);
      }
    }
    if (own.sources.size() > most_sources) own.sources = {node.result()};
    return own;
  }

  bool is_alive(ValueId value) const {
    return graph_[value].producer == NodeId::none || graph_.is_live(graph_[value].producer);
  }

  static Tensor numbers_of(const Contents& contents, const Type& type) {
    return Tensor::make(type, [&](const View& list) {
      for (int64_t i = 0; i < list.size(); ++i) list.set_integer(i, contents[i].factor);
    });
  }

  /// Reads each extent where it first appears, usually on an input. A shape query would otherwise count as a
  /// reader of its operand, and keep the nodes around that from being fused.
  ValueId shape_from_first_uses(const Node& node, const Contents& contents) {
    const auto is_own = [&](const Monomial& extent) {
      if (extent.is_number()) return true;
      const ValueId value = first_use_.at(symbols_.dim_of(extent).name()).first;
      return value == node.operands[0] || !is_alive(value);
    };
    if (std::ranges::all_of(contents, is_own)) return node.result();
    Builder builder(graph_, node.origins);
    std::vector<ValueId> parts;
    for (const Monomial& extent : contents) {
      if (extent.is_number()) {
        parts.push_back(builder.constant(Tensor::list(std::vector{extent.factor})));
        continue;
      }
      const auto [value, axis] = first_use_.at(symbols_.dim_of(extent).name());
      if (!is_alive(value)) return node.result();
      parts.push_back(builder.add(ops::ShapeOf{axis, axis + 1}, {value}));
    }
    return parts.size() == 1 ? parts[0] : builder.add(ops::Concat{0}, parts);
  }

  std::optional<Contents> computed_contents(const Node& node) {
    const Type& type = graph_.type(node.result());
    if (const auto* query = node.op.as<ops::ShapeOf>()) {
      const Shape& shape = graph_.type(node.operands[0]).shape;
      Contents contents;
      for (int64_t i = 0; i < type.element_count(); ++i)
        contents.push_back(symbols_.monomial_of(shape[query->first_axis(shape.rank()) + i]));
      return contents;
    }
    if (node.op.value_use() == ValueUse::copies && node.op.clamp() == nullptr) return copied_contents(node);
    const std::optional<Contents> a = contents_of(node.operand(0));
    // Only a cast to a narrower type could change a value.
    if (a && node.op.is<ops::Cast>()) {
      const auto fits = [&](const Monomial& each) {
        return range_of(type.dtype).contains(each.factor) &&
               (each.is_number() || type.dtype == DType::i64 || !symbols_.may_be_negative(each));
      };
      return type.dtype != DType::boolean && std::ranges::all_of(*a, fits) ? a : std::nullopt;
    }
    const std::optional<Contents> b = node.op.is<ops::Binary>() ? contents_of(node.operand(1)) : std::nullopt;
    if (!a || !b) return std::nullopt;
    // Equal formulas may give different numbers in 32 and in 64 bits.
    const auto may_have_wrapped = [&](ValueId operand) {
      const auto known = provenances_.find(operand);
      return known != provenances_.end() && known->second.may_wrap;
    };
    if (type.dtype == DType::boolean && std::ranges::any_of(node.operands, may_have_wrapped))
      return std::nullopt;
    Contents contents;
    for (int64_t i = 0; i < type.element_count(); ++i)
      contents.push_back(combined(node.op.as<ops::Binary>()->function, (*a)[a->size() == 1 ? 0 : i],
                                  (*b)[b->size() == 1 ? 0 : i], type.dtype));
    return contents;
  }

  Monomial combined(ops::BinaryFunction function, const Monomial& a, const Monomial& b, DType dtype) {
    using enum ops::BinaryFunction;
    // Products of such factors cannot overflow.
    const bool are_small =
        std::max(a.factor, b.factor) < 1 << 15 && std::min(a.factor, b.factor) > -(1 << 15);
    const bool are_extents = !symbols_.may_be_negative(a) && !symbols_.may_be_negative(b);
    if (function == mul && are_small) return symbols_.bounded(a * b);
    if (function == div && are_small && b.is_number()) {
      if (const std::optional<Monomial> quotient = exact_quotient(a, b)) return *quotient;
    }
    if (function == add && are_small && a.symbols == b.symbols)
      return Monomial{a.factor + b.factor} * Monomial{1, a.symbols};
    if (function == equal && (a == b || (a.is_number() && b.is_number()))) return {a == b ? 1 : 0};
    if (function == equal && b.is(-1) && !symbols_.may_be_negative(a)) return {0};
    const std::string key =
        rq::format("{} {} {} {}", function, dtype, symbols_.text_of(a), symbols_.text_of(b));
    return are_extents && (function == add || function == mul || function == div)
               ? symbols_.symbol(key)
               : symbols_.signed_symbol(key);
  }

  /// The operator itself moves the elements, as their positions in one list of all of them.
  std::optional<Contents> copied_contents(const Node& node) {
    Contents all = {{0}};
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const std::optional<Contents> contents = contents_of(node.operands[i]);
      const bool is_data = node.op.role(i) == Role::data;
      if (!contents || (!is_data && !graph_[node.operands[i]].constant)) return std::nullopt;
      tensors.push_back(
          !is_data ? *graph_.constant(node.operands[i])
                   : Tensor::make({DType::i64, graph_.type(node.operands[i]).shape}, [&](const View& places) {
                       for (int64_t k = 0; k < places.size(); ++k) places.set_integer(k, std::ssize(all) + k);
                     }));
      if (is_data) all.insert(all.end(), contents->begin(), contents->end());
    }
    std::vector<ConstView> operands(tensors.size());
    std::ranges::transform(tensors, operands.begin(), &Tensor::view);
    const Tensor moved =
        Tensor::make({DType::i64, graph_.type(node.result()).shape}, [&](const View& places) {
          in_context([&] { return describe(node); }, [&] { node.op.evaluate({operands, {&places, 1}}); });
        });
    Contents contents;
    for (const int64_t place : moved.view().as<int64_t>()) contents.push_back(all[place]);
    return contents;
  }

  Graph& graph_;
  std::span<const Type* const> observed_;
  Symbols symbols_;
  std::map<ValueId, Contents> contents_;
  std::map<ValueId, Provenance> provenances_;
  std::map<std::pair<std::string, Contents>, ValueId> first_with_contents_;
  /// For each name, the first value and axis that has it.
  std::map<std::string, std::pair<ValueId, int>> first_use_;
};

}  // namespace

void name_dimensions(Graph& graph, std::span<const Type* const> observed) {
  DimensionNamer(graph, observed).run();
}

void forget_dimension_names(Graph& graph) {
  for (size_t i = 0; i < graph.value_count(); ++i)
    graph.set_type(static_cast<ValueId>(i), without_names(graph.type(static_cast<ValueId>(i))));
}

std::string shape_key(const Graph& graph, const Node& node) {
  // Multipliers decide no shape, and a list of them is long.
  const bool drops_multipliers = node.op.rescale() != nullptr && node.attribute_inputs.empty();
  std::string key = rq::format("{} {} {}", (drops_multipliers ? node.op.with_rescale({}) : node.op).key(),
                               node.results.size(), graph.type(node.result()).dtype);
  for (const auto& [name, value] : node.attribute_inputs) key += rq::format(" {}={}", name, index_of(value));
  for (const ValueId operand : node.operands) {
    if (operand == ValueId::none) {
      key += " _";
      continue;
    }
    const Shape& shape = graph.type(operand).shape;
    if (!shape.ranked() || std::ranges::count(shape.dims(), Dim()) != 0) return {};
    key +=
        node.op.signature().shape_from_values ? rq::format(" %{}", index_of(operand)) : " " + to_text(shape);
  }
  return key;
}

}  // namespace rq
