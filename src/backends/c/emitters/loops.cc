#include "backends/c/emitters/loops.h"

namespace rq::c {

std::string Position::offset(const Extents& strides, int64_t start) const {
  std::string text = start != 0 ? std::to_string(start) : "";
  for (int axis = 0; axis < std::min<int64_t>(std::ssize(indices), strides.size()); ++axis) {
    const int64_t size = std::abs(strides[axis]);
    if (indices[axis] == "0" || size == 0) continue;
    text += strides[axis] < 0 ? " - " : text.empty() ? "" : " + ";
    text += size == 1 ? indices[axis] : rq::format("{} * {}", indices[axis], size);
  }
  return text.empty() ? "0" : text;
}

std::string Position::address(const std::string& pointer, const Extents& strides, int64_t start) const {
  const std::string sum = offset(strides, start);
  if (sum == "0") return pointer;
  return sum.find(' ') == std::string::npos ? rq::format("{} + {}", pointer, sum)
                                            : rq::format("&{}[{}]", pointer, sum);
}

void write_loops(Site& site, const Extents& counts, FunctionRef<void(const Position&)> body) {
  Position position;
  int depth = 0;
  for (const int64_t count : counts) {
    position.indices.push_back(count == 1 ? "0" : rq::format("i{}", depth++));
    if (count != 1)
      site.line(rq::format("for (int32_t {0} = 0; {0} < {1}; ++{0}) {{", position.indices.back(), count));
  }
  body(position);
  for (; depth > 0; --depth) site.line("}");
}

std::string entry_of(Site& site, size_t operand, const std::string& index) {
  return rq::format("{}[{}]", site.operand(operand), site.type(operand).element_count() == 1 ? "0" : index);
}

Walk::Walk(const Extents& extents, const std::vector<Extents>& all_strides) : strides(all_strides.size()) {
  for (int axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 1) continue;
    bool continues = !counts.empty();
    for (size_t k = 0; continues && k < strides.size(); ++k)
      continues = strides[k].back() == extents[axis] * all_strides[k][axis];
    if (!continues) {
      counts.push_back(1);
      for (Extents& each : strides) each.push_back(0);
    }
    counts.back() *= extents[axis];
    for (size_t k = 0; k < strides.size(); ++k) strides[k].back() = all_strides[k][axis];
  }
  if (!counts.empty()) return;
  counts.push_back(1);
  for (Extents& each : strides) each.push_back(1);
}

}  // namespace rq::c
