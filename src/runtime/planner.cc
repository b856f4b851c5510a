#include "runtime/planner.h"

#include <cstring>
#include <map>

#include "base/checked.h"
#include "base/memory.h"
#include "ir/type_inference.h"
#include "passes/fold_constants.h"
#include "passes/symbolic_shapes.h"
#include "runtime/growing_buffer.h"

namespace rq {
namespace {

/// A plan holds no weights and is quick to make again, so a few suffice.
constexpr size_t most_cached_plans = 32;

/// Fails if two inputs give one dimension name different extents.
class NamedDimensions {
 public:
  void bind(const Value& input, const Shape& declared, const Extents& extents) {
    for (int axis = 0; axis < declared.rank(); ++axis) {
      const std::string& name = declared[axis].name();
      if (name.empty()) continue;
      const auto& [extent, source] = bound_.try_emplace(name, extents[axis], &input).first->second;
      if (source == &input || extent == extents[axis]) continue;
      fail("expected the dimension {} to be {}, as in input {}, found {}", quote(name), extent,
           quote(source->name), extents[axis]);
    }
  }

 private:
  std::map<std::string_view, std::pair<int64_t, const Value*>> bound_;
};

bool accepts(const Type& declared, const Input& input) {
  if (declared.dtype != DType::unknown && declared.dtype != input.dtype) return false;
  return !declared.shape.ranked() || declared.shape.may_equal(input.extents);
}

Bytes copy_value(const Input& input) {
  return Bytes::copy_of(input.data, static_cast<size_t>(input.byte_count()));
}

/// The memory that a run still has to allocate. An input that comes with data is already allocated.
int64_t bytes_to_run(const ExecutionPlan& plan, std::span<const Input> inputs) {
  int64_t bytes = plan.executable->arena_bytes();
  for (const Type& result : plan.results) bytes = saturating_add(bytes, result.byte_count());
  for (const Input& input : inputs) {
    if (input.data == nullptr) bytes = saturating_add(bytes, input.byte_count());
  }
  return bytes;
}

void describe_results(const BoundGraph& graph, ExecutionPlan& plan) {
  for (const Port& output : graph.graph().outputs()) plan.results.push_back(graph.type(output.value));
  for (const Type& result : plan.results)
    plan.largest_tensor_bytes = std::max(plan.largest_tensor_bytes, result.byte_count());
}

std::optional<BoundGraph> bound_if_it_fits(const ShapeBinder& binder, std::span<const BoundInput> inputs,
                                           std::shared_ptr<const BoundGraph> earlier) {
  try {
    return binder.bind(inputs, std::move(earlier));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<BoundInput> checked_inputs(const Graph& graph, std::span<const Input> inputs) {
  const std::vector<Port>& ports = graph.inputs();
  assert(inputs.size() == ports.size());
  std::vector<BoundInput> bound(inputs.size());
  NamedDimensions named;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& value = graph[ports[i].value];
    // A branch that is not taken may get a dummy, so it is for the regions to compare their dimensions.
    const bool is_for_regions = !value.readers.empty() && std::ranges::all_of(value.readers, [&](NodeId id) {
      return graph[id].op.kind() == Kind::control;
    });
    in_context([&] { return "input " + quote(value.name); },
               [&] {
                 const Type& declared = graph.type(ports[i].value);

                 if (!accepts(declared, inputs[i]))
                   fail("expected {}{}, found {}", declared.dtype, declared.shape,
                        Type{inputs[i].dtype, inputs[i].extents});
                 if (!is_for_regions) named.bind(value, declared.shape, inputs[i].extents);
                 bound[i].type = validated({inputs[i].dtype, inputs[i].extents, declared.quantization});
               });
  }
  return bound;
}

Graph specialized_for(Graph graph, std::span<const BoundInput> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId input = graph.inputs()[i].value;
    graph.refine(input, inputs[i].type);
    if (inputs[i].value) graph.replace(input, graph.add_constant(*inputs[i].value));
  }
  fold_constants(graph);
  return graph;
}

PlanKey::PlanKey(std::span<const Input> inputs, const std::vector<bool>& deciding) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Bytes value = !deciding.empty() && deciding[i] ? copy_value(inputs[i]) : Bytes();
    entries_.push_back({.dtype = inputs[i].dtype, .extents = inputs[i].extents, .value = value});
  }
}

bool PlanKey::fits(std::span<const Input> inputs) const {
  return std::equal(
      entries_.begin(), entries_.end(), inputs.begin(), inputs.end(),
      [](const InputKey& entry, const Input& input) {
        return entry.dtype == input.dtype && entry.extents == input.extents &&
               (entry.value.empty() || std::memcmp(entry.value.data(), input.data, entry.value.size()) == 0);
      });
}

bool Planner::is_fixed() const {
  return std::ranges::count(deciding_, true) == 0 &&
         std::ranges::all_of(graph().inputs(),
                             [&](const Port& input) { return graph().type(input.value).is_static(); });
}

std::shared_ptr<const ExecutionPlan> Planner::plan(std::span<const Input> inputs, bool is_described) {
  const auto fits = [&](const auto& plan) {
    return (plan->is_described || !is_described) && plan->key.fits(inputs);
  };
  std::unique_lock held(cache_lock_);
  auto found = std::ranges::find_if(recent_, fits);
  if (found == recent_.end()) {
    held.unlock();
    std::shared_ptr<const ExecutionPlan> made = make_plan(inputs, is_described);
    held.lock();
    if (recent_.size() == most_cached_plans) recent_.pop_back();
    found = recent_.insert(recent_.end(), std::move(made));
  }
  std::rotate(recent_.begin(), found, found + 1);
  // Planning again costs more than allocating again, so a plan must be four times as large to be dropped.
  std::erase_if(recent_, [needed = recent_.front()->largest_tensor_bytes](const auto& plan) {
    return is_outlier(plan->largest_tensor_bytes / 4, needed);
  });
  return recent_.front();
}

std::shared_ptr<const ExecutionPlan> Planner::make_plan(std::span<const Input> inputs, bool is_described) {
  std::vector<BoundInput> given = checked_inputs(graph(), inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (deciding_[i]) given[i].value = Tensor(given[i].type, copy_value(inputs[i]));
  }
  auto plan = std::make_shared<ExecutionPlan>(ExecutionPlan{.key = PlanKey(inputs, deciding_)});
  Lowering* lowering = nullptr;
  if (std::optional<BoundGraph> bound = bind(given, lowering)) {
    describe_results(*bound, *plan);
    plan->executable =
        lowering->executable->bind(std::make_shared<const BoundGraph>(std::move(*bound)), is_described);
    plan->is_described = is_described;
    plan->largest_tensor_bytes = std::max(plan->largest_tensor_bytes, plan->executable->arena_bytes());
  } else {
    Graph graph = specialized_for(*graph_, given);
    require_static_types(graph);
    describe_results(BoundGraph(graph), *plan);
    for (const NodeId id : graph.nodes())
      plan->largest_tensor_bytes =
          std::max(plan->largest_tensor_bytes, graph.type(graph[id].result()).byte_count());
    const std::lock_guard held(compiling_);
    backend_.lower(graph);
    plan->executable = backend_.compile(graph);
  }
  require_memory(bytes_to_run(*plan, inputs), "the inputs, outputs and arena of a run");
  return plan;
}

// Empty if these shapes need a lowering all of their own.
std::optional<BoundGraph> Planner::bind(std::span<const BoundInput> inputs, Lowering*& lowering) {
  if (!backend_.takes_dynamic_shapes() || is_fixed()) return std::nullopt;
  std::unique_lock held(compiling_, std::defer_lock);
  for (size_t i = 0; i < lowerings_.size(); ++i) {
    // Another thread may be adding the very lowering that is needed.
    if (i == lowering_count_ && !held) held.lock();
    std::unique_ptr<Lowering> made = i == lowering_count_ ? lowered_like(inputs) : nullptr;
    lowering = made ? made.get() : lowerings_[i].get();
    std::optional<BoundGraph> bound =
        bound_if_it_fits(lowering->binder, inputs, lowering->executable->base());
    if (made && !bound) break;
    if (made) {
      lowerings_[i] = std::move(made);
      ++lowering_count_;
    }
    if (bound) return bound;
  }
  return std::nullopt;
}

std::unique_ptr<Planner::Lowering> Planner::lowered_like(std::span<const BoundInput> inputs) const {
  // The graph as it is assumes nothing, so it is the judge of whether the shapes fit the model.
  auto plain = std::make_shared<Graph>(*graph_);
  forget_dimension_names(*plain);
  const ShapeBinder judge(plain);
  const BoundGraph observed = judge.bind(inputs);

  auto graph = std::make_shared<Graph>(*graph_);
  name_dimensions(*graph, observed.types());
  // Each constant that this uncovers can settle further extents.
  fold_constants(*graph);
  name_dimensions(*graph);
  backend_.lower(*graph);
  name_dimensions(*graph);
  return std::make_unique<Lowering>(Lowering{ShapeBinder(graph), backend_.compile_dynamic(*graph)});
}

}  // namespace rq
