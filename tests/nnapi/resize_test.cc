#include <random>

#include "nnapi/harness.h"

namespace rq::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// DequantizeLinear, Resize and QuantizeLinear, from `%from` to `%to`.
std::string resize_unit(const std::string& attributes, const std::string& result = "u8<0.003:1>",
                        const std::string& from = "x", const std::string& to = "y") {
  return rq::format(
      "%d{0} = dequantize(%{1}) opens_group=true\n%r{0} = resize(%d{0}) {2}\n%{0}: {3} = quantize(%r{0})\n",
      to, from, attributes, result);
}

Graph resize_of(const std::string& input, const std::string& attributes) {
  return graph_of_y(rq::format("input %x: u8<0.003:1>{}\n{}", input, resize_unit(attributes)));
}

TEST(NnapiResize, AUnitIsOneOperation) {
  const Graph graph = resize_of("[1,3,64,64]", "mode=linear coordinates=asymmetric sizes=[1,3,32,32]");
  const Offloaded taken = offload(graph, 29);
  EXPECT_THAT(taken.models, ElementsAre("RESIZE_BILINEAR/u8"));
  EXPECT_THAT(taken.rules, IsEmpty());
  EXPECT_EQ(taken.error, 0);
  EXPECT_THAT(offload(graph, 28).reasons, HasSubstr("needs NNAPI level 29"));
}

TEST(NnapiResize, TakesSignedTensorsAndUnequalParameters) {
  const Graph graph =
      graph_of_y("input %x: i8<0.02:-19>[1,7,9,2]\n" +
                 resize_unit("mode=linear coordinates=align_corners sizes=[1,12,20,2]", "i8<0.017:7>"));
  const Offloaded taken = offload(graph, 30);
  EXPECT_THAT(taken.models, ElementsAre("RESIZE_BILINEAR/s8 ADD/s8"));
  EXPECT_THAT(taken.repairs, ElementsAre("split-off-rescale", "requantize-as-add"));
  EXPECT_LE(taken.error, 1);
}

TEST(NnapiResize, AMuchFinerResultIsResizedInFloat) {
  const Offloaded taken = offload(graph_of_y("input %x: i8<0.02:-19>[1,7,9,2]\n" +
                                             resize_unit("mode=linear sizes=[1,12,20,2]", "i8<0.003:7>")),
                                  30);
  EXPECT_THAT(taken.models, ElementsAre("DEQUANTIZE/s8 RESIZE_BILINEAR/f32 QUANTIZE/f32"));
  EXPECT_THAT(taken.repairs, ElementsAre("average-in-float"));
  EXPECT_LE(taken.error, 1);
}

TEST(NnapiResize, AnUnsignedOneIsResizedInFloatToo) {
  const Offloaded taken =
      offload(graph_of_y("input %x: i8<0.02:-19>[1,7,9,2]\n" +
                         resize_unit("mode=linear coordinates=asymmetric sizes=[1,12,20,2]", "i8<0.003:7>")),
              29);
  EXPECT_THAT(taken.models, ElementsAre("DEQUANTIZE/u8 RESIZE_BILINEAR/f32 QUANTIZE/f32"));
  EXPECT_LE(taken.error, 1);
}

TEST(NnapiResize, TakesDefaultAttributesWhereTheIndicesAgree) {
  // Doubling picks the same pixels as the plain mode does, so it does not even need level 30.
  const Offloaded doubled = offload(resize_of("[1,2,3,4]", "scales=[1,1,2,2]"), 29);
  EXPECT_THAT(doubled.models, ElementsAre("RESIZE_NEAREST_NEIGHBOR/u8"));
  EXPECT_EQ(doubled.error, 0);
  // Halving needs the plain mode, and 7 to 12 the half-pixel one.
  const Offloaded mixed = offload(resize_of("[1,2,8,7]", "sizes=[1,2,4,12]"), 30);
  EXPECT_THAT(mixed.models, ElementsAre("RESIZE_NEAREST_NEIGHBOR/u8 RESIZE_NEAREST_NEIGHBOR/u8"));
  EXPECT_EQ(mixed.error, 0);
}

TEST(NnapiResize, RefusesWhatItCannotExpress) {
  const std::tuple<const char*, int, const char*, const char*> cases[] = {
      {"sizes=[1,2,14,4]", 31, "resize-coordinates", "half_pixel and round_prefer_floor"},
      {"mode=linear scales=[1,1,1.25,2.5]", 31, "resize-coordinates",
       "from [1,2,20,7] to [1,2,25,17] by scales"},
      {"mode=linear scales=[1,1,1,1.1]", 31, "resize-coordinates", "from [1,2,20,7] to [1,2,20,7] by scales"},
      {"mode=linear sizes=[1,2,40,14]", 29, "feature-level",
       "half-pixel centres or aligned corners needs NNAPI level 30"},
      {"coordinates=asymmetric nearest=floor sizes=[1,4,40,14]", 31, "resize-axes",
       "only a height and a width"},
      {"coordinates=asymmetric nearest=floor sizes=[2,2,20,7]", 31, "resize-axes",
       "only a height and a width"},
  };
  for (const auto& [attributes, level, rule, reason] : cases) {
    SCOPED_TRACE(attributes);
    const Offloaded refused = offload(resize_of("[1,2,20,7]", attributes), level);
    EXPECT_THAT(refused.rules, ElementsAre(rule));
    EXPECT_THAT(refused.reasons, HasSubstr(reason));
    EXPECT_THAT(refused.models, IsEmpty());
    EXPECT_EQ(refused.error, 0);
  }
}

TEST(NnapiResize, FloatAndQuantizedAreEachBuiltAsThemselves) {
  const std::string attributes = "mode=linear coordinates=asymmetric scales=[1,2,2,1]";
  const Graph float_first =
      graph_of_y("input %x: f32[1,2,2,1]\n%f = resize(%x) " + attributes +
                 "\n%q: u8<0.05:128> = quantize(%f)\n" + resize_unit(attributes, "u8<0.05:128>", "q"));
  const Graph float_last =
      graph_of_y("input %x: u8<0.003:1>[1,2,2,1]\n" + resize_unit(attributes, "u8<0.003:1>", "x", "q") +
                 "%f = dequantize(%q) opens_group=true\n%y = resize(%f) " + attributes);
  EXPECT_THAT(offload(float_first, 29).models,
              ElementsAre("RESIZE_BILINEAR/f32 QUANTIZE/f32 RESIZE_BILINEAR/u8"));
  EXPECT_THAT(offload(float_last, 29).models,
              ElementsAre("RESIZE_BILINEAR/u8 DEQUANTIZE/u8 RESIZE_BILINEAR/f32"));
  // At level 28 only the float one exists.
  EXPECT_THAT(offload(float_first, 28).models, ElementsAre("RESIZE_BILINEAR/f32"));
  EXPECT_THAT(offload(float_last, 28).models, ElementsAre("DEQUANTIZE/u8 RESIZE_BILINEAR/f32"));
}

TEST(NnapiResize, VerdictsDependOnNeitherOrderNorHistory) {
  const std::string plain = "mode=linear coordinates=asymmetric scales=[1,1,2,2]";
  const std::string centred = "mode=linear scales=[1,1,2,2]";
  for (const bool plain_first : {true, false}) {
    const Graph graph = graph_of_y("input %x: u8<0.003:1>[1,1,2,3]\n" +
                                   resize_unit(plain_first ? plain : centred, "u8<0.003:1>", "x", "q") +
                                   resize_unit(plain_first ? centred : plain, "u8<0.003:1>", "q"));
    for (const int level : {29, 30, 29}) {
      const Offloaded taken = offload(graph, level);
      EXPECT_THAT(taken.models,
                  ElementsAre(level == 29 ? "RESIZE_BILINEAR/u8" : "RESIZE_BILINEAR/u8 RESIZE_BILINEAR/u8"));
      EXPECT_EQ(taken.rules.size(), level == 29 ? 1U : 0U);
      EXPECT_LE(taken.error, 1);
    }
  }
}

TEST(NnapiResize, WhateverIsTakenSamplesTheRightPositions) {
  const char* const mappings[] = {"half_pixel",    "pytorch_half_pixel", "half_pixel_symmetric",
                                  "align_corners", "asymmetric",         "tf_half_pixel_for_nn",
                                  "tflite_plain",  "tflite_half_pixel",  "tflite_align_corners"};
  const char* const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"};
  const char* const modes[] = {"nearest", "linear", "linear_fixed"};
  const std::pair<const char*, const char*> layouts[] = {
      {"[1,2,{},{}]", "[2,3]"}, {"[2,{},{},1]", "[1,2]"}, {"[2,{},{}]", "[1,2]"}};
  std::mt19937 random(7);
  const auto extent = [&] { return 1 + random() % 7; };
  int taken = 0;
  constexpr int trials = 108;
  for (int trial = 0; trial < trials; ++trial) {
    const auto& [shape, axes] = layouts[random() % 3];
    std::string input = shape;
    while (input.find("{}") != std::string::npos)
      input.replace(input.find("{}"), 2, std::to_string(extent()));
    const std::string amounts = random() % 2 == 0
                                    ? rq::format("sizes=[{},{}]", extent(), extent())
                                    : rq::format("scales=[{}.5,{}]", extent() % 2 + 1, extent());
    const std::string text =
        rq::format("input %x: u8<0.5:9>{}\n%y = resize(%x) mode={} coordinates={} nearest={} axes={} {}",
                   input, modes[trial % 3], mappings[trial / 3 % 9], roundings[trial / 27], axes, amounts);
    const Mock mock("level=30");
    EXPECT_LE(offloaded_error(graph_of_y(text), mock.options()), trial % 3 == 0 ? 0 : 1) << text;
    taken += static_cast<int>(mock.logged("run").size());
  }
  EXPECT_GT(taken, trials / 2);
  EXPECT_LT(taken, trials);
}

}  // namespace
}  // namespace rq::test
