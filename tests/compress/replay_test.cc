#include "tools/compress/replay.h"

#include "support/graphs.h"

namespace rq::compression {
namespace {

using tflite::Document;
using tflite::schema::Builtin;

/// Tensor k is the result of operator k, and 4 adds tensors 1 and 3. Tensor 0 is the input and 5 the output.
Document with_a_shortcut(const Type& type) {
  Document document;
  Document::Subgraph& graph = document.subgraphs.emplace_back();
  for (int i = 0; i < 6; ++i) graph.add(tflite::tensor_of(std::to_string(i), type));
  graph.inputs = {0};
  graph.outputs = {5};
  graph.operators = {{.code = {Builtin::ABS}, .inputs = {0}, .outputs = {1}},
                     {.code = {Builtin::SIN}, .inputs = {1}, .outputs = {2}},
                     {.code = {Builtin::COS}, .inputs = {2}, .outputs = {3}},
                     {.code = {Builtin::ADD}, .inputs = {1, 3}, .outputs = {4}},
                     {.code = {Builtin::NEG}, .inputs = {4}, .outputs = {5}}};
  return document;
}

TEST(Replay, KeepsWhatTheOutputsNeedAndGivesTheSameResults) {
  const Sample sample{"sample", {test::random_tensor({Element::f32, Extents{8}}, 1)}};
  const Document document = with_a_shortcut(sample.inputs[0].type());
  Trial plain(document, {5}, 1);
  Replay replay(document, {&sample, 1}, 1);
  const std::vector<std::pair<int32_t, size_t>> counts_after = {{0, 0}, {1, 1}, {2, 2}, {2, 2},
                                                                {3, 2}, {4, 1}, {5, 1}};
  for (const auto& [tensor, kept] : counts_after) {
    replay.keep(tensor);
    EXPECT_EQ(replay.samples()[0].inputs.size(), 1 + kept) << tensor;
    EXPECT_EQ(replay.trial({5}).run(replay.samples()[0]), plain.run(sample)) << tensor;
  }
}

TEST(Replay, DoesNotComputeAKeptTensorAgain) {
  const Sample sample{"sample", {test::random_tensor({Element::f32, Extents{8}}, 1)}};
  const Document document = with_a_shortcut(sample.inputs[0].type());
  Replay replay(document, {&sample, 1}, 1);
  replay.keep(4);
  EXPECT_EQ(replay.trial({5}).model().graph().nodes().size(), 1);
}

}  // namespace
}  // namespace rq::compression
