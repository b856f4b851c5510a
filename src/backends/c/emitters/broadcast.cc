#include "backends/c/emitters/broadcast.h"

#include <algorithm>

#include "backends/c/emitters/loops.h"

namespace rq::c {

void call_for_each_run(Site& site, const std::string& kernel, std::vector<Expression> before,
                       const std::vector<size_t>& operands) {
  const Extents extents = site.result_type().extents();
  std::vector<Extents> strides;
  std::vector<size_t> whole;
  for (const size_t operand : operands) {
    strides.push_back(broadcast_strides(site.type(operand).extents(), extents));
    if (site.type(operand).element_count() == extents.product()) whole.push_back(operand);
  }
  strides.push_back(strides_of(extents));
  const Walk walk(extents, strides);

  const auto call = [&](const Position& position, const Expression& count) {
    std::vector<Expression> arguments = std::move(before);
    for (size_t i = 0; i < operands.size(); ++i)
      arguments.insert(arguments.end(),
                       {walk.row(position, i, site.operand(operands[i])), walk.strides[i].back()});
    arguments.insert(arguments.end(), {walk.row(position, operands.size(), site.result()), count});
    site.call(kernel, arguments);
  };
  if (walk.counts.size() == 1) return call({}, site.elementwise(whole));

  // A value for each channel is the same in every row, so such a layer can still run in bands.
  const auto repeated = static_cast<size_t>(std::count_if(walk.strides.begin(), walk.strides.end(),
                                                          [](const Extents& each) { return each[0] == 0; }));
  if (walk.counts.size() == 2 && repeated + whole.size() == operands.size()) {
    site.line(
        rq::format("for (int32_t i = 0; i < {} / {}; ++i) {{", site.elementwise(whole), walk.counts[1]));
    call({{"i"}}, walk.counts[1]);
    site.line("}");
    return;
  }
  for (const size_t operand : whole) {
    if (site.type(operand).byte_count() >= site.result_type().byte_count()) site.may_overlap(operand);
  }
  write_loops(site, walk.outer(), [&](const Position& position) { call(position, walk.counts.back()); });
}

}  // namespace rq::c
