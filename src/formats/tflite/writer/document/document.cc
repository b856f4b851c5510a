#include "formats/tflite/writer/document/document.h"

#include "base/checked.h"

namespace rq::tflite {
namespace {

constexpr auto stored_elements = std::to_array<std::pair<Element, schema::Scalar>>({
    {Element::boolean, schema::Scalar::boolean},
    {Element::i4, schema::Scalar::int4},
    {Element::u4, schema::Scalar::uint4},
    {Element::i8, schema::Scalar::int8},
    {Element::u8, schema::Scalar::uint8},
    {Element::i16, schema::Scalar::int16},
    {Element::u16, schema::Scalar::uint16},
    {Element::i32, schema::Scalar::int32},
    {Element::u32, schema::Scalar::uint32},
    {Element::i64, schema::Scalar::int64},
    {Element::u64, schema::Scalar::uint64},
    {Element::f16, schema::Scalar::float16},
    {Element::f32, schema::Scalar::float32},
    {Element::f64, schema::Scalar::float64},
});

}  // namespace

int32_t Document::Subgraph::add(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return narrow<int32_t>(tensors.size() - 1);
}

uint32_t Document::add_buffer(Bytes bytes) {
  buffers.push_back(std::move(bytes));
  return narrow<uint32_t>(buffers.size() - 1);
}

void Document::clear_unused_buffers() {
  std::vector<bool> used(buffers.size());
  for (const Subgraph& subgraph : subgraphs) {
    for (const Tensor& tensor : subgraph.tensors) used[tensor.buffer] = true;
  }
  for (const Metadata& entry : metadata) used[entry.buffer] = true;
  for (const int32_t buffer : unnamed_metadata) used[static_cast<size_t>(buffer)] = true;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (!used[i]) buffers[i] = {};
  }
}

schema::Scalar scalar_of(Element element) {
  for (const auto& [ours, stored] : stored_elements) {
    if (ours == element) return stored;
  }
  fail("expected a tensor of a known element type");
}

Document::Tensor tensor_of(std::string name, const Type& type) {
  Document::Tensor tensor{.name = std::move(name), .element = scalar_of(type.element), .has_rank = true};
  for (const int64_t extent : type.extents()) tensor.shape.push_back(narrow<int32_t>(extent));
  if (const Quantization& quantization = type.quantization) {
    require(!quantization.is_blocked(), "expected scales for a tensor or an axis, found them in blocks");
    tensor.quantization = {quantization.scales(),
                           {quantization.zero_points().begin(), quantization.zero_points().end()},
                           quantization.is_per_axis() ? quantization.axis() : 0};
  }
  return tensor;
}

std::optional<Type> type_of(const Document::Tensor& tensor) {
  Type type;
  for (const auto& [ours, stored] : stored_elements) {
    if (stored == tensor.element) type.element = ours;
  }
  if (type.element == Element::unknown) return std::nullopt;
  Extents extents;
  for (const int32_t extent : tensor.shape) extents.push_back(extent);
  type.shape = extents;
  // Old converters give plain integers a scale of 0, and a bias the axis of its weights.
  const Document::Quantization& stored = tensor.quantization;
  if (is_integer(type.element) && !stored.scales.empty() && stored.scales != std::vector{0.0F}) {
    std::vector<int32_t> zero_points;
    zero_points.reserve(stored.zero_points.size());
    for (const int64_t zero_point : stored.zero_points) zero_points.push_back(narrow<int32_t>(zero_point));
    if (zero_points.empty()) zero_points.push_back(0);
    type.quantization =
        Quantization::per_axis(stored.scales, std::move(zero_points), extents.size() == 1 ? 0 : stored.axis);
  }
  return validated(std::move(type));
}

}  // namespace rq::tflite
