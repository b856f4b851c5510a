#include "formats/onnx/writer/emitter.h"

#include <cmath>

#include "base/integers.h"
#include "formats/onnx/tensor_data.h"
#include "ops/tensor/strided.h"

namespace rq::onnx::writer {
namespace {

Quantization or_unit_scale(const Quantization& quantization) {
  return quantization ? quantization : Quantization::per_tensor(1, 0);
}

Extents grid_of_blocks(const Type& type) {
  Extents grid = type.extents();
  const int axis = type.quantization.axis();
  grid[axis] = ceil_div(grid[axis], type.quantization.block());
  return grid;
}

Shape shape_of_parameters(const Type& type) {
  if (type.quantization.is_blocked()) return grid_of_blocks(type);
  return type.quantization.is_per_axis() ? Shape{type.quantization.size()} : Shape::scalar();
}

Quantization transposed_pairs(const Type& type, const Axes& order) {
  const Quantization& pairs = type.quantization;
  if (pairs.size() <= 1) return pairs;
  const auto axis = static_cast<int>(inverse_permutation(order)[pairs.axis()]);
  if (!pairs.is_blocked()) return pairs.on_axis(axis);
  const Extents grid = grid_of_blocks(type);
  const Extents strides = strides_of(grid).permuted(order);
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  for_each_position(grid.permuted(order), [&](const Extents& position, int64_t /*index*/) {
    scales.push_back(pairs.scale(offset_of(position, strides)));
    zero_points.push_back(pairs.zero_point(offset_of(position, strides)));
  });
  return Quantization::blocked(std::move(scales), std::move(zero_points), axis, pairs.block());
}

}  // namespace

bool can_quantize_linear(const Type& type) { return is_narrow_integer(type.dtype); }

bool can_dequantize_linear(const Type& type) {
  return can_quantize_linear(type) ||
         (type.dtype == DType::i32 && type.quantization.zero_point_range() == IntegerRange{});
}

Type transposed_type(const Type& type, const Axes& order) {
  return {type.dtype, type.shape.permuted(order), transposed_pairs(type, order)};
}

Constant transposed(const Constant& constant, const Axes& order) {
  const Type& type = constant.type();
  return Tensor::make(transposed_type(type, order), [&](const View& out) {
    ops::copy_strided(out, out.extents(), constant.view(), 0, strides_of(type.extents()).permuted(order));
  });
}

// Converters join the names of fused nodes with semicolons, into texts that would outweigh a small layer.
Emitter::Emitter(ModelDraft& draft, std::string_view stem, Origins origins)
    : draft_(draft),
      stem_(stem.substr(0, std::min<size_t>(stem.find(';'), 96))),
      origins_(std::move(origins)) {}

Name Emitter::name_for(std::string_view op) {
  const auto same = std::find_if(origins_.begin() + (origins_.empty() ? 0 : 1), origins_.end(),
                                 [&](const Origin& origin) { return origin.op == op; });
  if (same == origins_.end()) return {rq::format("{}/{}", stem_, op)};
  Name name{same->name, Name::Claim::original};
  origins_.erase(same);
  return name;
}

std::vector<TensorRef> Emitter::add_multi(std::string_view op, std::vector<TensorRef> inputs,
                                          AttributeList attributes, size_t outputs) {
  while (!inputs.empty() && inputs.back() == TensorRef::none) inputs.pop_back();
  std::vector<TensorRef> results(outputs);
  for (TensorRef& result : results) result = draft_.add_tensor({rq::format("{}/{}", stem_, op)});
  draft_.nodes.push_back({name_for(op), op, std::move(inputs), results, std::move(attributes)});
  return results;
}

TensorRef Emitter::add(std::string_view op, std::vector<TensorRef> inputs, AttributeList attributes) {
  return add_multi(op, std::move(inputs), std::move(attributes), 1).front();
}

void Emitter::name_principal(size_t position) {
  if (!origins_.empty()) draft_.nodes[position].name = {origins_.front().name, Name::Claim::original};
}

TensorRef Emitter::principal(TensorRef wire) {
  if (!draft_.nodes.empty() && draft_.nodes.back().outputs.front() == wire)
    name_principal(draft_.nodes.size() - 1);
  return wire;
}

TensorRef Emitter::constant(Constant constant, std::string_view role) {
  if (bits_of(constant.type().dtype) == 4) need_opset(more_types_opset);
  return draft_.add_tensor({rq::format("{}/{}", stem_, role)}, std::move(constant));
}

TensorRef Emitter::scalar(DType dtype, double value) {
  return constant(Tensor::make({dtype, Shape::scalar()}, [&](const View& out) { out.set_number(0, value); }));
}

TensorRef Emitter::list(std::span<const int64_t> values, std::string_view role) {
  return constant(Tensor::list(std::vector(values.begin(), values.end())), role);
}

TensorRef Emitter::cast(TensorRef x, DType from, DType to) {
  if (from == to) return x;
  if (bits_of(from) == 4 || bits_of(to) == 4) need_opset(more_types_opset);
  return add("Cast", {x}, {{"to", data_type_for(to)}});
}

TensorRef Emitter::transpose(TensorRef x, const Axes& order) {
  return order == Axes::iota(order.size()) ? x : add("Transpose", {x}, {{"perm", order}});
}

TensorRef Emitter::reshape(TensorRef x, const Extents& shape) {
  if (!shape.contains(0)) return add("Reshape", {x, list(shape, "shape")});
  need_opset(14);
  return add("Reshape", {x, list(shape, "shape")}, {{"allowzero", 1}});
}

TensorRef Emitter::clamp(TensorRef x, DType dtype, const ops::Clamp& bounds) {
  if (is_float(dtype)) {
    if (bounds.is_open()) return x;
    if (bounds == ops::Clamp{.min = 0}) return add("Relu", {x});
    // A bound that is left out would be the largest finite number.
    return add("Clip", {x, scalar(dtype, bounds.min), scalar(dtype, bounds.max)});
  }
  const IntegerRange kept = bounds.range(dtype);
  if (kept == range_of(dtype)) return x;
  const DType wide = bits_of(dtype) < 32 ? DType::i32 : dtype;
  const auto bound = [&](int64_t value) {
    return constant(
        Tensor::make({wide, Shape::scalar()}, [&](const View& out) { out.set_integer(0, value); }));
  };
  // The range of u64 stops short of its largest values.
  const TensorRef high = kept.max == INT64_MAX ? TensorRef::none : bound(kept.max);
  return cast(add("Clip", {cast(x, dtype, wide), bound(kept.min), high}), wide, dtype);
}

ScaleTensors Emitter::parameters(const Type& type) {
  const Quantization pairs = or_unit_scale(type.quantization);
  const Shape shape = shape_of_parameters(type);
  ScaleTensors parameters{.scale = constant(Tensor::of(pairs.scales(), shape), "scale")};
  const auto fill = [&](const View& out) {
    for (int64_t i = 0; i < out.size(); ++i) out.set_integer(i, pairs.zero_point(i));
  };
  // DequantizeLinear takes no zero point for int32.
  if (type.dtype != DType::i32)
    parameters.zero_point = constant(Tensor::make({type.dtype, shape}, fill), "zero_point");
  if (pairs.size() > 1) parameters.attributes.emplace_back("axis", pairs.axis());
  if (pairs.is_blocked()) parameters.attributes.emplace_back("block_size", pairs.block());
  if (pairs.is_blocked() || bits_of(type.dtype) == 16) need_opset(more_types_opset);
  return parameters;
}

TensorRef Emitter::apply(std::string_view op, TensorRef x, const ScaleTensors& parameters) {
  return add(op, {x, parameters.scale, parameters.zero_point}, parameters.attributes);
}

TensorRef Emitter::rounded(TensorRef real, const ScaleTensors& parameters) {
  return apply("DequantizeLinear", apply("QuantizeLinear", real, parameters), parameters);
}

TensorRef Emitter::broadcast_parameter(const Type& type, const std::vector<float>& values) {
  const Quantization& pairs = type.quantization;
  if (pairs.size() <= 1) return scalar(DType::f32, values.front());
  if (pairs.is_blocked() || (pairs.axis() >= 0 && !type.shape.ranked()))
    unsupported("{} with scales in blocks, or along an axis of an unknown rank", type.dtype);
  Extents shape = Extents::filled(pairs.axis() < 0 ? -pairs.axis() : type.shape.rank() - pairs.axis(), 1);
  shape[0] = pairs.size();
  return constant(Tensor::of(values, shape));
}

TensorRef Emitter::dequantize_wide(TensorRef x, const Type& type) {
  const Quantization& pairs = type.quantization;
  x = cast(x, type.dtype, DType::f32);
  if (pairs.zero_point_range() != IntegerRange{}) {
    x = add("Sub", {x, broadcast_parameter(type, {pairs.zero_points().begin(), pairs.zero_points().end()})});
  }
  return pairs ? add("Mul", {x, broadcast_parameter(type, pairs.scales())}) : x;
}

TensorRef Emitter::quantize_wide(TensorRef x, const Type& type) {
  const Quantization& pairs = type.quantization;
  x = add("Round", {pairs ? add("Div", {x, broadcast_parameter(type, pairs.scales())}) : x});
  if (pairs.zero_point_range() != IntegerRange{}) {
    x = add("Add", {x, broadcast_parameter(type, {pairs.zero_points().begin(), pairs.zero_points().end()})});
  }
  // Cast does not saturate, and the type's largest value rounds up to a float that is out of range.
  const IntegerRange range = range_of(type.dtype);
  x = clamp(x, DType::f32,
            {static_cast<double>(range.min), std::nextafter(static_cast<float>(range.max), 0.0F)});
  return cast(x, DType::f32, type.dtype);
}

}  // namespace rq::onnx::writer
