#include "tools/compare/stepper.h"

#include "ir/subgraph.h"

namespace rq::comparing {

struct Stepper::Step {
  Step(Subgraph part, const Options& options)
      : inputs(std::move(part.inputs)),
        outputs(std::move(part.outputs)),
        context(std::make_shared<const Model>(ModelFile{std::move(part.graph), ""}, options)) {}

  void run(const Graph& graph, std::span<const Tensor> operands, Write write) {
    const std::vector<Tensor> results = context.run(operands);
    // A model gives a plain integer output whatever quantization it finds inside, so the graph decides.
    for (size_t i = 0; i < outputs.size(); ++i)
      write(outputs[i], typed_as(graph.type(outputs[i]), results[i]));
  }

  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Context context;
};

// One thread, since every context would otherwise have workers of its own.
Stepper::Stepper(const Graph& graph, std::string backend)
    : graph_(graph), options_{.backend = std::move(backend), .threads = 1}, steps_(graph.node_count()) {
  options_.min_partition_macs = 0;
}

Stepper::~Stepper() = default;

Stepper::Step& Stepper::step_for(NodeId id) {
  std::unique_ptr<Step>& step = steps_[index_of(id)];
  if (!step) step = std::make_unique<Step>(extract(graph_, {&id, 1}), options_);
  return *step;
}

Tensors Stepper::run_all(std::span<const Tensor> inputs) {
  Tensors tensors(graph_.value_count());
  const auto write = [&](ValueId value, Tensor tensor) { tensors[index_of(value)] = std::move(tensor); };
  for (size_t i = 0; i < inputs.size(); ++i) write(graph_.inputs()[i].value, inputs[i]);
  for (const NodeId id : graph_.nodes()) {
    Step& step = step_for(id);
    std::vector<Tensor> operands;
    operands.reserve(step.inputs.size());
    for (const ValueId input : step.inputs) operands.push_back(*tensors[index_of(input)]);
    step.run(graph_, operands, write);
  }
  return tensors;
}

void Stepper::rerun(NodeId id, const Tensors& plain, Read read, Write write) {
  Step& step = step_for(id);
  std::vector<Tensor> operands;
  bool changed = false;
  for (const ValueId input : step.inputs) {
    const Tensor* operand = read(input);
    if (operand == nullptr) return;
    changed = changed || !same_data(*operand, *plain[index_of(input)]);
    operands.push_back(*operand);
  }
  if (!changed) {
    for (const ValueId output : step.outputs) write(output, *plain[index_of(output)]);
    return;
  }
  try {
    step.run(graph_, operands, write);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the missing results say so
  }
}

Tensor typed_as(const Type& declared, const Tensor& tensor) {
  return tensor.retyped(validated({tensor.type().element, tensor.type().shape, declared.quantization}));
}

bool same_data(const Tensor& a, const Tensor& b) {
  return a.type().shape == b.type().shape &&
         (a.bytes().data() == b.bytes().data() || a.bytes().text() == b.bytes().text());
}

}  // namespace rq::comparing
