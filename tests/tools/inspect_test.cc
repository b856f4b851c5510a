#include "tools/inspect/inspect.h"

#include "support/graphs.h"

namespace rq::test {
namespace {

TEST(Inspect, NamesTheChannelsWhoseBiasReachesTheInt32Range) {
  const auto model = std::make_shared<const Model>(ModelFile{graph(R"(
    input %x: u8<1:0>[1,2]
    const %w: i8[4,2] = {1}
    const %b: i64[4] = {7, -2147483648, 1000000, 5000000000}
    %y: u8<1:0> = matmul(%x, %w, %b) transposed_b=true rounding=float32 multipliers=[1e-8] from "dense" Gemm
    output %y)"),
                                                             "text"},
                                                   Options{});
  EXPECT_THAT(to_text(inspect(model), Style{}), testing::HasSubstr("'dense', 2 channels: 1, 3\n"));
}

}  // namespace
}  // namespace rq::test
