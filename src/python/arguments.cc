#include "python/arguments.h"

#include "python/native_call.h"
#include "tools/inputs/model_hints.h"

namespace rq::python {
namespace {

/// The warning points at the caller of `Model.run`.
void warn_about(const PortInfo& input, const std::string& sentence) {
  const nb::object category = nb::module_::import_("requant._options").attr("ModelWarning");
  const std::string text = rq::format("input {}: {}", quote(input.name), sentence);
  if (PyErr_WarnEx(category.ptr(), text.c_str(), 2) < 0) throw nb::python_error();
}

Tensor tensor_for(const Input& input) { return tensor_over({input.dtype, input.extents}, input.data); }

}  // namespace

Arguments::Arguments(const std::vector<PortInfo>& ports, const nb::list& arrays, Values values) {
  if (arrays.size() != ports.size())
    fail("expected {}, found {}", counted(ports.size(), "input"), arrays.size());
  arrays_.reserve(ports.size());
  inputs_.reserve(ports.size());
  for (const nb::handle array : nb::tuple(arrays)) {
    const PortInfo& port = ports[inputs_.size()];
    in_context([&] { return "input " + quote(port.name); }, [&] { add(port, dense_array(array), values); });
  }
}

void Arguments::add(const PortInfo& port, InputArray dense, Values values) {
  Input& input = inputs_.emplace_back(dense.input);
  arrays_.push_back(std::move(dense.array));
  // NumPy takes any byte but 0 for true.
  if (input.dtype == DType::boolean) input = Input::of(converted_.emplace_back(as_flags(tensor_for(input))));
  if (input.dtype == port.type.dtype && (values != Values::real || !port.type.quantization)) return;
  const Converted converted =
      without_gil([&] { return convert_values(tensor_for(input), port.type, values); });
  input = Input::of(converted_.emplace_back(converted.tensor));
  if (!converted.clipping) return;
  converted.clipping->require_inside(port.type, remedy_for_numbers);
  if (converted.clipping->clipped() > 0) warn_about(port, converted.clipping->summary(port.type));
}

void Arguments::warn_of_saturation(const Model& model) const {
  const ModelHints hints("", {}, model.graph(), inputs_.size());
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const PortInfo& port = model.inputs()[index];
    const std::optional<InputEncoding> encoding = hints.encoding_of(port.name);
    if (!encoding || encoding->is_declared) continue;
    const Tensor reals = tensor_for(inputs_[index]);
    if (const auto note = saturation_note(clipping_of(reals.view(), encoding->type), encoding->type))
      warn_about(port, *note);
  }
}

}  // namespace rq::python
