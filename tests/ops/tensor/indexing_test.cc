#include "support/expressions.h"

namespace rq::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string indexed(const std::string& indices, const std::string& node) {
  return "const %x: f32[2,3] = {1, 2, 3, 4, 5, 6}\nconst %u: f32[2] = {10, 20}\nconst %i: " + indices +
         "\n%y = " + node;
}

std::string run_error_of_y(const std::string& lines) {
  return error_of([&] { values_of_y(lines); });
}

TEST(Gather, CountsNegativeIndicesFromTheEnd) {
  EXPECT_THAT(values_of_y(indexed("i32[2] = {-1, 0}", "gather(%x, %i) axis=1")), ElementsAre(3, 1, 6, 4));
  EXPECT_THAT(values_of_y(indexed("i64[2,1] = {-1, 1}", "gather_elements(%x, %i) axis=1")),
              ElementsAre(3, 5));
  EXPECT_THAT(values_of_y(indexed("i64[2,2] = {1, -1, 0, 1}", "gather_nd(%x, %i)")), ElementsAre(6, 2));
  EXPECT_THAT(values_of_y(indexed("i64[2,1] = {2, 0}", "gather_nd(%x, %i) batch_axes=1")), ElementsAre(3, 4));
  EXPECT_EQ(type_of_y("input %x: u8<2:1>[9,4]\ninput %i: i64[n,s]\n%y = gather(%x, %i)"), "u8<2:1>[n,s,4]");
}

TEST(Gather, AnIndexOutOfRangeFailsTheRun) {
  for (const char* node : {"gather(%x, %i)", "gather_nd(%x, %i)", "gather_elements(%x, %i)"}) {
    EXPECT_THAT(run_error_of_y(indexed("i64[1,1] = {2}", node)), HasSubstr("index 2 is out of range"))
        << node;
    EXPECT_THAT(run_error_of_y(indexed("i64[1,1] = {-3}", node)), HasSubstr("index -3 is out of range"))
        << node;
    EXPECT_THAT(error_of_y(indexed("f32[1,1] = {0}", node)), HasSubstr("plain integers")) << node;
  }
  EXPECT_THAT(error_of_y(indexed("i64[1,4] = {0}", "gather_elements(%x, %i)")),
              HasSubstr("lie within [2,3]"));
  EXPECT_THAT(error_of_y(indexed("i64[3] = {0}", "gather_nd(%x, %i)")), HasSubstr("at most 2 coordinates"));
}

TEST(Scatter, TheLaterUpdateWinsOrBothAreCombined) {
  const std::string twice = "i64[2,2] = {0, 1, 0, -2}";
  EXPECT_THAT(values_of_y(indexed(twice, "scatter_nd(%x, %i, %u)")), ElementsAre(1, 20, 3, 4, 5, 6));
  EXPECT_THAT(values_of_y(indexed(twice, "scatter_nd(%x, %i, %u) combination=add")),
              ElementsAre(1, 32, 3, 4, 5, 6));
  EXPECT_THAT(values_of_y(indexed("i64[2] = {1, 1}", "scatter_elements(%u, %i, %u) combination=mul")),
              ElementsAre(10, 4000));
  EXPECT_THAT(error_of_y(indexed("i64[2,1] = {0, 1}", "scatter_nd(%x, %i, %u)")), HasSubstr("the updates"));
  EXPECT_THAT(run_error_of_y(indexed("i64[2,2] = {0, 3, 0, 0}", "scatter_nd(%x, %i, %u)")),
              HasSubstr("out of range"));
}

std::string range_of_i64(const std::string& start, const std::string& limit, const std::string& step) {
  return rq::format(
      "const %a: i64[] = {{{}}}\nconst %b: i64[] = {{{}}}\nconst %c: i64[] = {{{}}}\n%y = range(%a, %b, %c)",
      start, limit, step);
}

TEST(Range, StopsShortOfTheLimit) {
  EXPECT_THAT(values_of_y(range_of_i64("10", "4", "-3")), ElementsAre(10, 7));
  EXPECT_THAT(values_of_y(range_of_i64("0", "7", "3")), ElementsAre(0, 3, 6));
  EXPECT_EQ(type_of_y(range_of_i64("3", "0", "1")), "i64[0]");
  EXPECT_THAT(error_of_y(range_of_i64("0", "1", "0")), HasSubstr("other than 0"));
  EXPECT_THAT(error_of_y(range_of_i64("-9223372036854775808", "9223372036854775807", "1")),
              HasSubstr("past the limit"));
}

TEST(NonZero, HasAsManyColumnsAsTheDataDecides) {
  const std::string text = "input %x: i8[2,2]\n%y = non_zero(%x)";
  EXPECT_EQ(type_of_y(text), "i64[?,?]");
  EXPECT_EQ(run(text + "\noutput %y", {"i8[2,2] = {0, 5, -1, 0}"})[0], tensor("i64[2,2] = {0, 1, 1, 0}"));
}

TEST(ShapeOf, CutsItsBoundsToTheRank) {
  EXPECT_THAT(values_of_y("const %x: u8[2,3,4] = {0}\n%y = shape_of(%x) start=-2 end=9"), ElementsAre(3, 4));
  EXPECT_EQ(type_of_y("input %x: u8[2,3,4]\n%y = shape_of(%x) start=2 end=1"), "i64[0]");
}

}  // namespace
}  // namespace rq::test
