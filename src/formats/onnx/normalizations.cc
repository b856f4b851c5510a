// Normalizations, as the primitives that PyTorch's exporter writes for them. One pattern then finds both.
#include "formats/onnx/layers.h"
#include "formats/onnx/translators.h"
#include "ops/tensor/reshape.h"

namespace rq::onnx {
namespace {

/// The mean over `axis` and all later axes, whatever the rank.
ops::Reduce mean_from(int64_t axis) {
  ops::Reduce op{.function = ops::Reduction::mean, .all_but = axis > 0, .keep_axes = true};
  require(axis >= -limits::rank && axis < limits::rank, "axis {} is out of range", axis);
  for (int64_t k = std::min<int64_t>(axis, 0); k < std::max<int64_t>(axis, 0); ++k) op.axes.push_back(k);
  return op;
}

enum class Centre : uint8_t { mean, zero };

struct Standardized {
  ValueId value;
  ValueId mean;
  ValueId deviation;
};

/// (x - centre) / sqrt(variance + epsilon), from `axis` on. The statistics of f16 are taken in f32.
Standardized standardize(NodeReader& node, ValueId x, int64_t axis, float epsilon,
                         Centre centre = Centre::mean) {
  const ValueId wide = node.widened(x);
  const ValueId mean = centre == Centre::mean ? node.add(mean_from(axis), {wide}) : ValueId::none;
  const ValueId offset = centre == Centre::mean ? node.minus(wide, mean) : wide;
  const ValueId variance = node.add(mean_from(axis), {node.times(offset, offset)});
  const ValueId deviation = node.unary(UnaryFunction::sqrt, node.plus(variance, node.like(wide, epsilon)));
  return {node.cast(node.over(offset, deviation), node.dtype(x)), mean, deviation};
}

/// The result, the mean and the inverse of the deviation.
Outputs layer_norm(NodeReader& node, const Standardized& x, ValueId scale, ValueId bias) {
  const ValueId y = node.plus_optional(node.times(node.cast(x.value, node.dtype(scale)), scale), bias);
  const ValueId mean = x.mean == ValueId::none ? x.mean : node.cast(x.mean, DType::f32);
  return {y, mean, node.cast(node.unary(UnaryFunction::reciprocal, x.deviation), DType::f32)};
}

/// Takes the statistics in f64 if the node asks for it. Any other `stash_type` is no wider than our own.
Standardized standardize_as_asked(NodeReader& node, ValueId x, int64_t axis, Centre centre = Centre::mean) {
  const bool in_doubles = node.integer("stash_type", 1) == data_type_for(DType::f64);
  Standardized result =
      standardize(node, in_doubles ? node.cast(x, DType::f64) : x, axis, node.real("epsilon", 1e-5F), centre);
  result.value = node.cast(result.value, node.dtype(x));
  return result;
}

Outputs read_layer_normalization(NodeReader& node) {
  const Standardized x = standardize_as_asked(node, node.input(0), node.integer("axis", -1));
  Outputs outputs = layer_norm(node, x, node.input(1), node.optional_input(2));
  for (size_t i = 1; i < outputs.size(); ++i) {
    if (node.wants_output(i))
      outputs[i] = node.cast(outputs[i], node.dtype_attribute("stash_type", DType::f32));
  }
  return outputs;
}

/// ONNX Runtime's form of it also gives the inverse of the deviation.
Outputs read_rms_normalization(NodeReader& node) {
  const Standardized x = standardize_as_asked(node, node.input(0), node.integer("axis", -1), Centre::zero);
  const Outputs outputs = layer_norm(node, x, node.input(1), ValueId::none);
  return {outputs[0], outputs[2]};
}

Outputs read_mean_variance_normalization(NodeReader& node) {
  const ops::Reduce mean{.function = ops::Reduction::mean,
                         .axes = node.has("axes") ? node.extents("axes") : Axes{0, 2, 3},
                         .keep_axes = true};
  const ValueId x = node.widened(node.input(0));
  const ValueId offset = node.minus(x, node.add(mean, {x}));
  const ValueId deviation = node.unary(UnaryFunction::sqrt, node.add(mean, {node.times(offset, offset)}));
  const ValueId divisor = node.plus(deviation, node.like(x, node.real("epsilon", 1e-9F)));
  return {node.cast(node.over(offset, divisor), node.dtype(node.input(0)))};
}

/// The simplified form has no mean and no beta, so its bias comes one input earlier.
template <Centre About>
Outputs read_skip_layer_normalization(NodeReader& node) {
  const ValueId beta = About == Centre::mean ? node.optional_input(3) : ValueId::none;
  const ValueId biased =
      node.plus_optional(node.input(0), node.optional_input(About == Centre::mean ? 4 : 3));
  const ValueId sum = node.plus(biased, node.input(1));
  Outputs outputs =
      layer_norm(node, standardize(node, sum, -1, node.real("epsilon", 1e-12F), About), node.input(2), beta);
  outputs.push_back(sum);
  return outputs;
}

/// With one scale and one bias for each channel.
Outputs channel_affine(NodeReader& node, ValueId x, ValueId scale, ValueId bias) {
  const auto per_channel = [&](ValueId vector) {
    const ValueId cast = node.cast(vector, node.dtype(x));
    return node.shape(x).rank() == 1 ? cast : node.along_axis(cast, x, 1);
  };
  const ValueId scaled = node.times(x, per_channel(scale));
  return {node.plus(scaled, per_channel(bias))};
}

Outputs read_batch_normalization(NodeReader& node) {
  node.ignore({"momentum", "is_test"});
  // Before opset 14, training showed only in the further outputs.
  NodeReader::unsupported_if(node.flag("training_mode") || (node.opset() < 14 && node.output_count() > 1),
                             "training_mode");
  const ValueId x = node.input(0);
  const DType dtype = node.dtype(x) == DType::f64 ? DType::f64 : DType::f32;
  const auto parameter = [&](size_t index) { return node.cast(node.input(index), dtype); };
  const ValueId variance = node.plus(parameter(4), node.scalar(dtype, node.real("epsilon", 1e-5F)));
  const ValueId scale = node.over(parameter(1), node.unary(UnaryFunction::sqrt, variance));
  const ValueId bias = node.minus(parameter(2), node.times(parameter(3), scale));
  if (node.flag("spatial", true) || node.shape(scale).rank() == 1)
    return {node.cast(channel_affine(node, node.widened(x), scale, bias)[0], node.dtype(x))};
  // Before opset 9 each position of a sample could have its own parameters.
  return {node.cast(node.plus(node.times(node.cast(x, dtype), scale), bias), node.dtype(x))};
}

Outputs read_instance_normalization(NodeReader& node) {
  const ValueId x = standardize(node, node.input(0), 2, node.real("epsilon", 1e-5F)).value;
  return channel_affine(node, x, node.input(1), node.input(2));
}

/// As [batch, groups, elements].
ValueId standardized_groups(NodeReader& node, ValueId x, int64_t groups) {
  require(groups > 0, "expected at least one group, found {}", groups);
  return standardize_as_asked(node, node.reshape_keeping(x, 1, {groups, -1}), -1).value;
}

/// Before opset 21 the scale and the bias had one value for each group.
Outputs read_group_normalization(NodeReader& node) {
  const ValueId x = node.input(0);
  const ValueId groups = standardized_groups(node, x, node.integer("num_groups"));
  if (node.opset() < 21)
    return {node.reshape(channel_affine(node, groups, node.input(1), node.input(2))[0], node.shape_of(x))};
  return channel_affine(node, node.reshape(groups, node.shape_of(x)), node.input(1), node.input(2));
}

/// ONNX Runtime's form for diffusion models, on images of four axes.
ValueId activated_group_norm(NodeReader& node, ValueId image) {
  const bool is_last = node.flag("channels_last", true);
  const ValueId x = is_last ? node.transpose(image, {0, 3, 1, 2}) : image;
  const ValueId standard =
      node.reshape(standardized_groups(node, x, node.integer("groups")), node.shape_of(x));
  ValueId y = channel_affine(node, standard, node.input(1), node.input(2))[0];
  const int64_t activation = node.integer("activation");
  if (activation != 0 && activation != 1) unsupported("the activation {}", activation);
  if (activation == 1) y = node.times(y, node.unary(UnaryFunction::sigmoid, y));
  return is_last ? node.transpose(y, {0, 2, 3, 1}) : y;
}

Outputs read_group_norm(NodeReader& node) { return {activated_group_norm(node, node.input(0))}; }

/// What is added may be one vector of channels for each sample.
Outputs read_skip_group_norm(NodeReader& node) {
  NodeReader::unsupported_if(!node.flag("channels_last", true), "channels first");
  const ValueId skip = node.input(3);
  const ValueId pixels = node.shape_of(skip, 1, -1);
  const ValueId plane = node.slice(node.concat({pixels, node.integer_list({1, 1})}), 0, 0, 2);
  const ValueId image =
      node.reshape(skip, node.concat({node.extent_of(skip, 0), plane, node.extent_of(skip, -1)}));
  const ValueId sum = node.plus_optional(node.plus(node.input(0), image), node.optional_input(4));
  return {activated_group_norm(node, sum), sum};
}

Outputs read_lp_normalization(NodeReader& node) {
  const ValueId x = node.widened(node.input(0));
  const int64_t p = node.integer("p", 2);
  require(p == 1 || p == 2, "expected a p of 1 or 2, found {}", p);
  const ops::Reduce sum{.axes = {node.integer("axis", -1)}, .keep_axes = true};
  const ValueId total = node.add(sum, {p == 1 ? node.unary(UnaryFunction::abs, x) : node.times(x, x)});
  const ValueId norm = p == 1 ? total : node.unary(UnaryFunction::sqrt, total);
  const ValueId is_zero = node.binary(BinaryFunction::equal, norm, node.like(x, 0));
  return {node.cast(node.over(x, node.where(is_zero, node.like(x, 1), norm)), node.dtype(node.input(0)))};
}

/// The mean of the squares of neighbouring channels is a pool, with the channels as a spatial axis.
Outputs read_lrn(NodeReader& node) {
  const ValueId x = node.widened(node.input(0));
  const int64_t size = node.integer("size");
  require(size > 0, "expected a positive size, found {}", size);
  const ValueId planes = node.add(ops::Reshape{.shape = {0, 0, -1}, .zero_copies = true}, {node.times(x, x)});
  const ops::AveragePool pool{.layout = ops::Layout::channels_last,
                              .kernel = {size},
                              .window = {.before = {(size - 1) / 2}, .after = {size / 2}},
                              .counts_padding = true};
  const ValueId mean = node.reshape(node.add(pool, {planes}), node.shape_of(x));
  const ValueId scaled = node.scaled(mean, node.real("alpha", 1e-4F));
  const ValueId base = node.plus(scaled, node.like(x, node.real("bias", 1)));
  const ValueId divisor = node.binary(BinaryFunction::pow, base, node.like(x, node.real("beta", 0.75F)));
  return {node.cast(node.over(x, divisor), node.dtype(node.input(0)))};
}

}  // namespace

ValueId layer_norm_of_last_axis(NodeReader& node, ValueId x, ValueId scale, ValueId bias, float epsilon) {
  return layer_norm(node, standardize(node, x, -1, epsilon), scale, bias)[0];
}

void register_normalizations(ReaderTable& table) {
  table.insert(
      table.end(),
      {
          {"BatchNormalization", read_batch_normalization, "training_mode"},
          {"GroupNormalization", read_group_normalization},
          {"InstanceNormalization", read_instance_normalization},
          {"LRN", read_lrn},
          {"LayerNormalization", read_layer_normalization},
          {"LpNormalization", read_lp_normalization},
          {"MeanVarianceNormalization", read_mean_variance_normalization},
          {"RMSNormalization", read_rms_normalization},
          {"SimplifiedLayerNormalization", read_rms_normalization},
          {"GroupNorm", read_group_norm, "", microsoft},
          {"SkipGroupNorm", read_skip_group_norm, "channels first", microsoft},
          {"SkipLayerNormalization", read_skip_layer_normalization<Centre::mean>, "", microsoft},
          {"SkipSimplifiedLayerNormalization", read_skip_layer_normalization<Centre::zero>, "", microsoft},
      });
}

}  // namespace rq::onnx
