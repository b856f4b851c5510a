#include "support/graphs.h"

namespace rq::test {
namespace {

using testing::HasSubstr;

TEST(ControlFlow, RegionsAreCheckedBeforeElementTypesAreKnown) {
  const auto error_in = [](const std::string& node) {
    return error_of([&] { graph("input %c: ?[]\n input %x: ?[2]\n" + node); });
  };
  const std::string branch = " {\n input %a: ?[2]\n output %a\n }";
  EXPECT_THAT(error_in("%y = if(%c)"), HasSubstr("expected 2 regions, found 0"));
  EXPECT_THAT(error_in("%y = if(%c)" + branch + branch),
              HasSubstr("expected a region with 0 inputs, found 1"));
  EXPECT_THAT(error_in("%y, %z = if(%c, %x)" + branch + branch),
              HasSubstr("expected 2 outputs from each branch, found 1"));
  EXPECT_THAT(error_in("%y = loop(%c, %c)"), HasSubstr("expected 1 region, found 0"));
  EXPECT_THAT(error_in("%y = loop(%c, %c, %x) carried=1" + branch),
              HasSubstr("expected a region with 2 inputs, found 1"));
  EXPECT_NO_THROW(graph("input %c: ?[]\n input %x: ?[2]\n %y = if(%c, %x)" + branch + branch));
}

}  // namespace
}  // namespace rq::test
