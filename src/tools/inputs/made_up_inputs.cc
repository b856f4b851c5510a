#include "tools/inputs/made_up_inputs.h"

#include <random>

namespace rq {

std::optional<std::vector<Extents>> assumed_input_shapes(const Model& model) {
  std::vector<Extents> shapes;
  for (const PortInfo& input : model.inputs()) {
    const std::optional<Extents> extents = assumed_extents(input.type.shape);
    if (!extents || input.type.dtype == DType::unknown) return std::nullopt;
    shapes.push_back(*extents);
  }
  return shapes;
}

Graph graph_for_assumed_inputs(const Model& model) {
  const std::optional<std::vector<Extents>> shapes = assumed_input_shapes(model);
  try {
    return shapes ? model.specialized(*shapes) : model.graph();
  } catch (const Error&) {  // The shapes are only a guess, and the model may need a larger batch.
    return model.graph();
  }
}

Type assumed_type(const PortInfo& input) {
  const std::optional<Extents> extents = assumed_extents(input.type.shape);
  if (!extents || input.type.dtype == DType::unknown) {
    fail("input {} is {}; fix its shape with --shape {}=..., or give it a file with -i", quote(input.name),
         input.type, escape(input.name));
  }
  return validated(input.type.with_shape(*extents));
}

Tensor made_up_input(const PortInfo& input) {
  return Tensor::make(assumed_type(input), [](const View& view) {
    if (is_integer(view.dtype()) && bits_of(view.dtype()) > 16) return;
    std::minstd_rand random;
    for (int64_t index = 0; index < view.size(); ++index) {
      const auto noise = static_cast<int64_t>(random() % 65536);
      if (is_float(view.dtype())) {
        view.set_number(index, static_cast<double>(noise - 32768) / 32768);
      } else {
        const IntegerRange range = range_of(view.dtype());
        view.set_integer(index, range.min + noise % (range.max - range.min + 1));
      }
    }
  });
}

std::vector<Tensor> made_up_inputs(const Model& model) {
  std::vector<Tensor> inputs;
  inputs.reserve(model.inputs().size());
  for (const PortInfo& input : model.inputs()) inputs.push_back(made_up_input(input));
  return inputs;
}

}  // namespace rq
