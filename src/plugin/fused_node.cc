#include "plugin/fused_node.h"

namespace rq::plugin {
namespace {

Input input_of(const Ort::ConstValue& value, DType dtype) {
  const Ort::TensorTypeAndShapeInfo type = value.GetTensorTypeAndShapeInfo();
  limits::check(Limit::rank, static_cast<int64_t>(type.GetDimensionsCount()), "an input");
  Input input{dtype, Extents::filled(static_cast<int64_t>(type.GetDimensionsCount()), 0),
              value.GetTensorRawData()};
  Ort::ThrowOnError(Ort::GetApi().GetDimensions(type, input.extents.begin(), input.extents.size()));
  return input;
}

void* output_of(const Ort::KernelContext& call, size_t index, const Type& type) {
  const Extents extents = type.extents();
  Ort::UnownedValue value = call.GetOutput(index, extents.begin(), extents.size());
  if (static_cast<int64_t>(value.GetTensorSizeInBytes()) != type.byte_count())
    fail("output {} is {}, but ONNX Runtime holds it in {} bytes", index, type, value.GetTensorSizeInBytes());
  return value.GetTensorMutableRawData();
}

}  // namespace

FusedNode::FusedNode(const Ort::ConstGraph& graph, const Ort::ConstNode& node, const GraphInfo& graph_info,
                     const Options& options, std::shared_ptr<Callers> callers)
    : OrtNodeComputeInfo{
          .ort_version_supported = ORT_API_VERSION,
          .CreateState = [](OrtNodeComputeInfo* /*self*/, OrtNodeComputeContext* /*context*/,
                            void** state) -> OrtStatus* {
            *state = nullptr;
            return nullptr;
          },
          .Compute =
              [](OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* call) {
                return as_status([&] { static_cast<FusedNode*>(self)->run(Ort::KernelContext(call)); });
              },
          .ReleaseState = [](OrtNodeComputeInfo* /*self*/, void* /*state*/) {}},
      callers_(std::move(callers)) {
  Subgraph subgraph{.nodes = graph.GetNodes(), .outputs = node.GetOutputs()};
  const std::vector<Ort::ConstValueInfo> inputs = node.GetInputs();
  for (size_t place = 0; place < inputs.size(); ++place) {
    if (inputs[place].IsConstantInitializer()) continue;
    subgraph.inputs.push_back(inputs[place]);
    input_places_.push_back(place);
  }
  const SubgraphFile file = file_of(subgraph, graph_info);
  model_ = Model::load(file.model, options, file.weights);
}

void FusedNode::run(const Ort::KernelContext& call) {
  std::unique_ptr<Caller> caller = callers_->take();
  Context& context = caller->context_for(model_);
  std::vector<Input>& inputs = caller->inputs;
  std::vector<void*>& outputs = caller->outputs;
  inputs.clear();
  outputs.clear();
  for (const PortInfo& port : model_->inputs())
    inputs.push_back(input_of(call.GetInput(input_places_[inputs.size()]), port.type.dtype));
  for (const Type& type : context.bind(inputs)) outputs.push_back(output_of(call, outputs.size(), type));
  context.run(outputs);
  callers_->give_back(std::move(caller));
}

}  // namespace rq::plugin
