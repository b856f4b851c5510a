// Short forms for testing one node: the text defines %y, which is made the only output.
#pragma once

#include "support/graphs.h"

namespace rq::test {

inline std::vector<double> values_of_y(const std::string& lines) {
  return numbers(run(lines + "\noutput %y")[0]);
}

inline std::string type_of_y(const std::string& lines) {
  const Graph parsed = graph(lines + "\noutput %y");
  return to_text(parsed.type(parsed.outputs()[0].value));
}

inline std::string error_of_y(const std::string& lines) {
  return error_of([&] { type_of_y(lines); });
}

}  // namespace rq::test
