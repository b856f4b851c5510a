#include "api/described_ports.h"

namespace rq::api {
namespace {

constexpr std::pair<DType, requant_type> public_types[] = {
    {DType::i8, REQUANT_INT8},     {DType::u8, REQUANT_UINT8},     {DType::f32, REQUANT_FLOAT32},
    {DType::i16, REQUANT_INT16},   {DType::u16, REQUANT_UINT16},   {DType::i32, REQUANT_INT32},
    {DType::u32, REQUANT_UINT32},  {DType::i64, REQUANT_INT64},    {DType::u64, REQUANT_UINT64},
    {DType::f16, REQUANT_FLOAT16}, {DType::f64, REQUANT_FLOAT64},  {DType::i4, REQUANT_INT4},
    {DType::u4, REQUANT_UINT4},    {DType::boolean, REQUANT_BOOL}, {DType::bf16, REQUANT_BFLOAT16},
};

Extents public_shape(const Shape& shape) {
  Extents extents;
  for (const Dim& dim : shape.dims()) extents.push_back(dim.known() ? dim.extent() : -1);
  return extents;
}

}  // namespace

requant_type public_type(DType dtype) {
  for (const auto& [inside, outside] : public_types) {
    if (inside == dtype) return outside;
  }
  return REQUANT_UNKNOWN;
}

DType dtype_of_public_type(int type) {
  for (const auto& [inside, outside] : public_types) {
    if (static_cast<int>(outside) == type) return inside;
  }
  return DType::unknown;
}

DescribedPorts::DescribedPorts(const std::vector<PortInfo>& ports) : entries_(ports.size()) {
  for (size_t index = 0; index < ports.size(); ++index) {
    entries_[index].name = ports[index].name;
    entries_[index].signature_name = ports[index].signature_name;
    entries_[index].signature = public_shape(ports[index].open_shape());
    set_type(index, ports[index].type);
  }
}

void DescribedPorts::set_type(size_t index, const Type& type) {
  Entry& entry = entries_[index];
  entry.shape = public_shape(type.shape);
  if (entry.signature.size() != entry.shape.size()) entry.signature = Extents::filled(entry.shape.size(), -1);
  entry.quantization = type.quantization;
  const Quantization& quantization = entry.quantization;
  entry.info = {.name = entry.name.c_str(),
                .type = public_type(type.dtype),
                .rank = type.shape.ranked() ? type.shape.rank() : -1,
                .shape = entry.shape.begin(),
                .bytes = type.is_static() ? type.byte_count() : -1,
                .scale_count = static_cast<size_t>(quantization.size()),
                .scales = quantization ? quantization.scales().data() : nullptr,
                .zero_points = quantization ? quantization.zero_points().data() : nullptr,
                .axis = quantization.axis(),
                .block_size = quantization.is_blocked() ? quantization.block() : 0,
                .shape_signature = entry.signature.begin(),
                .signature_name = entry.signature_name.empty() ? nullptr : entry.signature_name.c_str()};
}

}  // namespace rq::api
