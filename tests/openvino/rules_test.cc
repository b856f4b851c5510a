#include "backends/openvino/rules.h"

#include "backends/offload/offloading_backend.h"
#include "backends/openvino/openvino_target.h"
#include "backends/reference/reference_backend.h"
#include "ir/interpreter.h"
#include "plan/fit_to_target.h"
#include "plan/partition.h"
#include "support/graphs.h"

namespace rq::openvino {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// The rule that the graph's only node breaks on the CPU, the GPU and the NPU, or "ok".
std::vector<std::string> broken_rules(const std::string& text) {
  const Graph graph = test::graph(text + "\noutput %y");
  std::vector<std::string> rules;
  for (const DeviceKind device : {DeviceKind::cpu, DeviceKind::gpu, DeviceKind::npu}) {
    const Verdict verdict = judge_node(device, {}, graph, graph[graph.nodes().at(0)]);
    rules.push_back(verdict ? verdict->code : "ok");
    if (verdict) {
      EXPECT_NE(verdict->reason, "");
      EXPECT_NE(verdict->remedy, "");
    }
  }
  return rules;
}

auto everywhere(const char* rule) { return ElementsAre(rule, rule, rule); }

TEST(OpenVinoRules, AcceptAPadWithAConstantValueOrNone) {
  EXPECT_THAT(broken_rules("input %x: f32[4]\n%y = pad(%x) pads=[1, 1]"), everywhere("ok"));
  EXPECT_THAT(broken_rules("input %x: f32[4]\nconst %v: f32[] = {2}\n%y = pad(%x, %v) pads=[1, 1]"),
              everywhere("ok"));
}

TEST(OpenVinoRules, RefuseComputedWeightsWithSeveralScales) {
  EXPECT_THAT(broken_rules("input %x: u8<1:0>[2,2]\ninput %w: i8<axis=1 1:0 2:0>[2,2]\n"
                           "%y: u8<1:0> = matmul(%x, %w) multipliers=[1, 2]"),
              everywhere("computed-weight-scales"));
}

TEST(OpenVinoRules, RefuseAComputedPadValue) {
  EXPECT_THAT(broken_rules("input %x: u8<0.5:3>[4]\ninput %v: u8<0.5:3>[]\n%y = pad(%x, %v) pads=[1, 1]"),
              everywhere("constant-pad-value"));
}

TEST(OpenVinoRules, RefuseAnEmptyTensor) {
  EXPECT_THAT(broken_rules("input %x: f32[2,0]\n%y = unary(%x)"), everywhere("tensor-size"));
}

TEST(OpenVinoRules, RefuseElementTypesThatADeviceLacks) {
  EXPECT_THAT(broken_rules("input %x: f64[2]\n%y = unary(%x)"), everywhere("element-type"));
  EXPECT_THAT(broken_rules("input %x: f32[2]\n%y = cast(%x) to=u64"), everywhere("element-type"));
  EXPECT_THAT(broken_rules("input %x: i4<0.5:0>[2]\n%y = dequantize(%x)"), everywhere("element-type"));
  EXPECT_THAT(broken_rules("input %x: i16<0.5:0>[2]\n%y = dequantize(%x)"),
              ElementsAre("ok", "element-type", "ok"));
}

TEST(OpenVinoRules, RefuseTooManyAxes) {
  EXPECT_THAT(broken_rules("input %x: f32[2,2,2,2,2]\n%y = unary(%x)"), everywhere("ok"));
  EXPECT_THAT(broken_rules("input %x: f32[2,2,2,2,2,2]\n%y = unary(%x)"), ElementsAre("ok", "ok", "rank"));
  EXPECT_THAT(broken_rules("input %x: f32[2,2,2,2,2,2,2,2,2]\n%y = unary(%x)"),
              ElementsAre("ok", "rank", "rank"));
}

TEST(OpenVinoRules, RefuseANegativeScaleOfAnActivation) {
  EXPECT_THAT(broken_rules("input %x: f32[2]\n%y: i8<-0.5:0>[2] = quantize(%x)"),
              everywhere("positive-scale"));
}

TEST(OpenVinoRules, RefuseTheFormsThatOpenVinoLacks) {
  const std::string image = "input %x: f32[1,2,2,1]\n";
  EXPECT_THAT(broken_rules(image + "%y = max_pool(%x) kernel=[1, 1] strides=[2, 2] ceil=true"),
              everywhere("last-window"));
  EXPECT_THAT(
      broken_rules("input %x: f32[1,4,4,1]\n%y = max_pool(%x) kernel=[3, 3] strides=[2, 2] ceil=true"),
      everywhere("ok"));
  EXPECT_THAT(broken_rules(image + "%y = resize(%x) sizes=[1, 3, 3, 1] coordinates=half_pixel_symmetric"),
              everywhere("resize-coordinates"));
  EXPECT_THAT(broken_rules("input %x: f32[4]\n%y: i8<axis=0 block=2 0.5:0 0.25:0>[4] = quantize(%x)"),
              everywhere("quantization-blocks"));
}

TEST(OpenVinoRepairs, MakeEveryPadAcceptableWithoutChangingAByte) {
  const std::pair<std::string, std::vector<std::string_view>> cases[] = {
      {"pad(%x) pads=[0, 2, 4, 0, 1, 0] mode=wrap", {"unroll-wrapped-padding"}},
      {"pad(%x) pads=[0, -1, 2, 0, 1, -1] mode=edge", {"crop-by-slicing"}},
      {"pad(%x) pads=[0, -1, 0, 0, 0, -1]", {"crop-by-slicing"}},
      {"pad(%x, %v) pads=[0, 2, 1, 1, 0, 3]", {"join-computed-border"}},
      {"pad(%x, %v) pads=[0, -2, 1, 1, 0, 3]", {"crop-by-slicing", "join-computed-border"}},
      {"pad(%x) pads=[0, 2, -1, 0, 1, 2] mode=wrap", {"crop-by-slicing", "unroll-wrapped-padding"}},
  };
  const std::unique_ptr<Target> target = make_target(DeviceKind::cpu);
  for (const auto& [pad, expected] : cases) {
    SCOPED_TRACE(pad);
    const Graph original =
        test::graph("input %x: u8<0.5:3>[2,3,4]\ninput %v: u8[]\n%y = " + pad + "\noutput %y");
    Graph repaired = original;
    std::vector<std::string_view> names;
    for (const MadeRepair& made : fit_to_target(repaired, *target)) names.push_back(made.repair.name);
    EXPECT_EQ(names, expected);
    EXPECT_THAT(partition(repaired, *target, 0).refused, ::testing::IsEmpty());
    const std::vector<Tensor> inputs = test::random_inputs(original, 1);
    EXPECT_EQ(interpret(repaired, inputs), interpret(original, inputs));
  }
}

/// Whether the node between two that are refused is offloaded, at the target's own threshold.
bool is_offloaded_alone(const std::string& node) {
  const Graph graph = test::graph(R"(
    input %in: f64[1,32,32,16]
    const %w: i8<0.1:0>[16,3,3,16] = {3}
    %bytes = cast(%in) to=u8
    %x: u8<0.5:3>[1,32,32,16] = reinterpret(%bytes)
    )" + node + "\n%out = cast(%y) to=f64\noutput %out");
  const Partitioning partitioning = partition(graph, *make_target(DeviceKind::npu), std::nullopt);
  return std::any_of(partitioning.partitions.begin(), partitioning.partitions.end(),
                     [](const Partition& part) { return part.offloaded; });
}

TEST(OpenVinoTargets, OffloadALoneConvolutionButNotALoneReshape) {
  EXPECT_TRUE(is_offloaded_alone("%y: u8<1:0> = conv(%x, %w) rounding=float32 multipliers=[0.05]"));
  EXPECT_FALSE(is_offloaded_alone("%y = reshape(%x) shape=[1, -1]"));
}

/// The NPU's rules, with the reference back end in place of the device.
class MockNpu final : public Accelerator {
 public:
  std::string description() const override { return "mock"; }
  const Target& target() const override { return *target_; }
  std::unique_ptr<Executable> compile(const Graph& region, const RegionUse& /*use*/) override {
    return make_reference_backend()->compile(region);
  }

 private:
  std::unique_ptr<Target> target_ = make_target(DeviceKind::npu);
};

TEST(OpenVinoTargets, APadThatTheNpuRefusesFallsBackWithTheRightResult) {
  const Graph original = test::graph(R"(
    input %x: u8<0.5:3>[2,3]
    input %v: u8<0.5:3>[]
    %turned = transpose(%x)
    %padded = pad(%turned, %v) pads=[1, 0, 0, 2] from "border" Pad
    %y = transpose(%padded)
    output %y)");
  Warnings warnings;
  const std::unique_ptr<Backend> backend = make_offloading_backend(
      std::make_unique<MockNpu>(), make_reference_backend(), {.min_partition_macs = 0}, warnings);
  Graph graph = original;
  backend->lower(graph);
  const std::unique_ptr<Executable> executable = backend->compile(graph);
  EXPECT_THAT(warnings.all(), ElementsAre(HasSubstr("Pad 'border'")));

  const std::vector<Tensor> inputs = test::random_inputs(original, 2);
  const Tensor expected = interpret(original, inputs)[0];
  Buffer arena(executable->arena_bytes());
  const Tensor found = Tensor::make(expected.type(), [&](const View& y) {
    const std::array<const void*, 2> from{inputs[0].bytes().data(), inputs[1].bytes().data()};
    const std::array<void*, 1> to{y.data()};
    executable->run({from, to, arena.data()});
  });
  EXPECT_EQ(found, expected);
}

TEST(OpenVinoTargets, CheckTheirSettings) {
  Settings settings;
  settings.add("saturation=never");
  EXPECT_THAT(test::error_of([&] { target_named("openvino-gpu", settings); }), HasSubstr("avoid"));
  EXPECT_EQ(target_named("openvino-tpu", {}), nullptr);
}

TEST(OpenVinoDevices, AreNamedInEitherCaseButNeverLeftToOpenVino) {
  EXPECT_EQ(DeviceName::named("").name, "CPU");
  EXPECT_EQ(DeviceName::named("gpu.1").name, "GPU.1");
  EXPECT_EQ(DeviceName::named("Npu").kind, DeviceKind::npu);
  for (const char* name : {"AUTO", "HETERO:NPU,CPU", "MULTI"})
    EXPECT_THAT(test::error_of([&] { DeviceName::named(name); }), HasSubstr("expected the OpenVINO device"));
}

}  // namespace
}  // namespace rq::openvino
