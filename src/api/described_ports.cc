#include "api/described_ports.h"

namespace rq::api {
namespace {

constexpr std::pair<Element, requant_type> public_types[] = {
    {Element::i8, REQUANT_INT8},     {Element::u8, REQUANT_UINT8},     {Element::f32, REQUANT_FLOAT32},
    {Element::i16, REQUANT_INT16},   {Element::u16, REQUANT_UINT16},   {Element::i32, REQUANT_INT32},
    {Element::u32, REQUANT_UINT32},  {Element::i64, REQUANT_INT64},    {Element::u64, REQUANT_UINT64},
    {Element::f16, REQUANT_FLOAT16}, {Element::f64, REQUANT_FLOAT64},  {Element::i4, REQUANT_INT4},
    {Element::u4, REQUANT_UINT4},    {Element::boolean, REQUANT_BOOL},
};

}  // namespace

requant_type public_type(Element element) {
  for (const auto& [inside, outside] : public_types) {
    if (inside == element) return outside;
  }
  return REQUANT_UNKNOWN;
}

Element element_of_public_type(int type) {
  for (const auto& [inside, outside] : public_types) {
    if (static_cast<int>(outside) == type) return inside;
  }
  return Element::unknown;
}

DescribedPorts::DescribedPorts(const std::vector<PortInfo>& ports) : entries_(ports.size()) {
  for (size_t index = 0; index < ports.size(); ++index) {
    entries_[index].name = ports[index].name;
    set_type(index, ports[index].type);
  }
}

void DescribedPorts::set_type(size_t index, const Type& type) {
  Entry& entry = entries_[index];
  entry.shape = {};
  for (const Dim& dim : type.shape.dims()) entry.shape.push_back(dim.known() ? dim.extent() : -1);
  entry.quantization = type.quantization;
  const Quantization& quantization = entry.quantization;
  entry.info = {.name = entry.name.c_str(),
                .type = public_type(type.element),
                .rank = type.shape.ranked() ? type.shape.rank() : -1,
                .shape = entry.shape.begin(),
                .bytes = type.is_static() ? type.byte_count() : -1,
                .scale_count = static_cast<size_t>(quantization.size()),
                .scales = quantization ? quantization.scales().data() : nullptr,
                .zero_points = quantization ? quantization.zero_points().data() : nullptr,
                .axis = quantization.axis(),
                .block_size = quantization.is_blocked() ? quantization.block() : 0};
}

}  // namespace rq::api
