#include "support/expressions.h"

namespace rq::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

std::string binary_text(const std::string& function, const std::string& a, const std::string& b) {
  return rq::format("const %a: {}\nconst %b: {}\n%y = binary(%a, %b) function={}", a, b, function);
}

std::vector<double> binary_values(const std::string& function, const std::string& a, const std::string& b) {
  return values_of_y(binary_text(function, a, b));
}

TEST(Binary, Broadcasts) {
  EXPECT_THAT(binary_values("sub", "f32[2,1] = {10, 20}", "f32[2] = {1, 2}"), ElementsAre(9, 8, 19, 18));
  EXPECT_THAT(error_of_y(binary_text("add", "f32[2] = {0}", "f32[3] = {0}")), HasSubstr("do not broadcast"));
}

TEST(Binary, IntegersWrap) {
  EXPECT_THAT(binary_values("add", "i8[1] = {127}", "i8[1] = {1}"), ElementsAre(-128));
  EXPECT_THAT(binary_values("mul", "i64[1] = {4611686018427387904}", "i64[1] = {4}"), ElementsAre(0));
  EXPECT_THAT(binary_values("div", "i64[1] = {-9223372036854775808}", "i64[1] = {-1}"), ElementsAre(-0x1p63));
  EXPECT_THAT(binary_values("pow", "i32[4] = {3, 2, -1, 2}", "i32[4] = {4, -1, -3, 32}"),
              ElementsAre(81, 0, -1, 0));
}

TEST(Binary, DivisionsDifferInTheirRounding) {
  const std::string a = "i32[4] = {7, -7, 7, -7}";
  const std::string b = "i32[4] = {2, 2, -2, -2}";
  EXPECT_THAT(binary_values("div", a, b), ElementsAre(3, -3, -3, 3));
  EXPECT_THAT(binary_values("floor_div", a, b), ElementsAre(3, -4, -4, 3));
  EXPECT_THAT(binary_values("mod", a, b), ElementsAre(1, -1, 1, -1));
  EXPECT_THAT(binary_values("floor_mod", a, b), ElementsAre(1, 1, -1, -1));
  EXPECT_THAT(error_of([&] { binary_values("mod", a, "i32[] = {0}"); }), HasSubstr("divided by zero"));
}

TEST(Binary, ExtremesPassNanOn) {
  EXPECT_THAT(binary_values("max", "f32[3] = {nan, 1, 1}", "f32[3] = {1, nan, 2}"),
              ElementsAre(IsNan(), IsNan(), 2));
}

TEST(Binary, TakesQuantizedTensorsOnlyWhereTheOrderIsEnough) {
  const std::string x = "u8<0.5:3>[1] = {1}";
  EXPECT_EQ(type_of_y(binary_text("min", x, x)), "u8<0.5:3>[1]");
  EXPECT_EQ(type_of_y(binary_text("less", x, x)), "bool[1]");
  EXPECT_THAT(error_of_y(binary_text("add", x, x)), HasSubstr("plain numbers"));
  EXPECT_THAT(error_of_y(binary_text("min", x, "u8<0.5:4>[1] = {1}")), HasSubstr("one encoding"));
  EXPECT_THAT(error_of_y(binary_text("min", "u8<-1:0>[1] = {1}", "u8<-1:0>[1] = {1}")),
              HasSubstr("positive scale"));
}

TEST(Where, BroadcastsAllThreeOperands) {
  EXPECT_THAT(values_of_y("const %c: bool[2,1] = {1, 0}\nconst %a: i16[2] = {1, 2}\nconst %b: i16[] = "
                          "{9}\n%y = where(%c, %a, %b)"),
              ElementsAre(1, 2, 9, 9));
}

TEST(Unary, TakesIntegersOnlyWhereTheResultIsWhole) {
  const std::string x = "const %x: i8[3] = {-128, -2, 0}\n";
  EXPECT_THAT(values_of_y(x + "%y = unary(%x) function=abs"), ElementsAre(-128, 2, 0));
  EXPECT_THAT(values_of_y(x + "%y = unary(%x) function=sign"), ElementsAre(-1, -1, 0));
  EXPECT_THAT(error_of_y(x + "%y = unary(%x) function=exp"), HasSubstr("exp is not defined for i8"));
}

TEST(Clip, BoundsStoredValuesAndLeavesNan) {
  EXPECT_THAT(values_of_y("const %x: u8<2:9>[3] = {0, 10, 255}\n%y = clip(%x) min=8.5 max=1e30"),
              ElementsAre(9, 10, 255));
  EXPECT_THAT(values_of_y("const %x: f32[3] = {nan, -1, 9}\n%y = clip(%x) min=0 max=6"),
              ElementsAre(IsNan(), 0, 6));
}

TEST(Cast, SaturatesFloatsAndWrapsIntegers) {
  EXPECT_THAT(values_of_y("const %x: f32[4] = {-1.9, 300, nan, -inf}\n%y = cast(%x) to=i8"),
              ElementsAre(-1, 127, 0, -128));
  EXPECT_THAT(values_of_y("const %x: i32[2] = {200, 256}\n%y = cast(%x) to=i8"), ElementsAre(-56, 0));
  EXPECT_THAT(values_of_y("const %x: i32[2] = {256, 0}\n%y = cast(%x) to=bool"), ElementsAre(1, 0));
}

}  // namespace
}  // namespace rq::test
