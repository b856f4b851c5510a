#include "tools/compress/fitting/layer.h"

#include <cstring>

namespace rq::compression {
namespace {

using tflite::Document;
using tflite::schema::Builtin;

/// `slot` is one of the generated `VT_` constants.
int32_t option_at(const Document::Operator& op, flatbuffers::voffset_t slot, int32_t otherwise = 0) {
  const auto id = static_cast<size_t>(slot / 2 - 2);
  const std::optional<std::string> field =
      id < op.options.fields.size() ? op.options.fields[id] : std::nullopt;
  if (!field) return otherwise;
  int32_t value = 0;
  std::memcpy(&value, field->data(), std::min(field->size(), sizeof value));
  return value;
}

template <class Options>
ops::Window window_in(const Document::Operator& op) {
  ops::Window window{.strides = {option_at(op, Options::VT_STRIDE_Y), option_at(op, Options::VT_STRIDE_X)}};
  if constexpr (requires { Options::VT_DILATION_X; })
    window.dilations = {option_at(op, Options::VT_DILATION_Y, 1), option_at(op, Options::VT_DILATION_X, 1)};
  if (option_at(op, Options::VT_PADDING) == static_cast<int>(tflite::schema::Padding::same))
    window.padding = ops::Padding::same_upper;
  return window;
}

std::optional<Layer> matrix_layer(const Document::Operator& op, const Extents& weights) {
  using Options = tflite::schema::BatchMatMulOptions;
  const bool is_batched = op.code.builtin == Builtin::BATCH_MATMUL;
  if (weights.size() < 2 || (is_batched && option_at(op, Options::VT_TRANSPOSED_A) != 0)) return std::nullopt;
  const bool transposed = is_batched && option_at(op, Options::VT_TRANSPOSED_B) == 0;
  const auto height = static_cast<size_t>(weights[weights.size() - 2]);
  const auto width = static_cast<size_t>(weights.back());
  if (std::cmp_not_equal(height * width, weights.product())) return std::nullopt;
  return Layer{.input = op.inputs[0],
               .rows = transposed ? width : height,
               .depth = transposed ? height : width,
               .transposed = transposed};
}

std::optional<Layer> convolution_layer(const Document::Subgraph& graph, const Document::Operator& op,
                                       const Extents& weights) {
  namespace schema = tflite::schema;
  const bool is_depthwise = op.code.builtin == Builtin::DEPTHWISE_CONV_2D;
  const bool is_transposed = op.code.builtin == Builtin::TRANSPOSE_CONV;
  Layer layer{.kind = is_transposed ? Layer::Kind::transposed_convolution : Layer::Kind::convolution,
              .input = op.inputs[is_transposed ? 2 : 0],
              .rows = static_cast<size_t>(is_depthwise ? weights[3] : weights[0]),
              .transposed = is_depthwise};
  const std::vector<int32_t>& input = graph.tensors[static_cast<size_t>(layer.input)].shape;
  const std::vector<int32_t>& output = graph.tensors[static_cast<size_t>(op.outputs[0])].shape;
  if (input.size() != 4 || output.size() != 4) return std::nullopt;
  layer.depth = static_cast<size_t>(weights.product()) / layer.rows;
  layer.groups = static_cast<size_t>(input[3] / (is_depthwise ? 1 : weights[3]));
  if (layer.groups == 0 || layer.rows % layer.groups != 0) return std::nullopt;

  // A transposed convolution has the geometry of the convolution that runs the other way.
  const ops::Window window = is_depthwise    ? window_in<schema::DepthwiseOptions>(op)
                             : is_transposed ? window_in<schema::TransposeConvOptions>(op)
                                             : window_in<schema::ConvOptions>(op);
  for (int i = 0; i < 2; ++i) {
    const int64_t wide = (is_transposed ? output : input)[static_cast<size_t>(i) + 1];
    layer.axes[i] = is_transposed && window.padding == ops::Padding::listed
                        ? window.listed_along(i, wide, weights[1 + i])
                        : window.along(i, wide, weights[1 + i]);
  }
  return layer;
}

std::optional<int32_t> correctable_bias(const Document& document, const Document::Operator& op, size_t rows) {
  using enum tflite::schema::Scalar;
  const size_t input = op.code.builtin == Builtin::TRANSPOSE_CONV ? 3 : 2;
  if (input >= op.inputs.size() || op.inputs[input] < 0) return std::nullopt;
  const Document::Tensor& bias = document.subgraphs[0].tensors[static_cast<size_t>(op.inputs[input])];
  if (bias.element != int32 && bias.element != int64 && bias.element != float32) return std::nullopt;
  if (document.buffers[bias.buffer].size() != rows * (bias.element == int64 ? 8 : 4)) return std::nullopt;
  return op.inputs[input];
}

/// The position in the input that a tap of an output position meets, or -1.
int64_t source_of(Layer::Kind kind, const ops::WindowAxis& axis, int64_t position, int64_t tap,
                  int64_t extent) {
  int64_t source = axis.position(position, tap);
  if (kind == Layer::Kind::transposed_convolution) {
    const int64_t strided = position + axis.before - tap;
    source = strided % axis.stride == 0 ? strided / axis.stride : -1;
  }
  return source >= 0 && source < extent ? source : -1;
}

int64_t output_extent(const Layer& layer, size_t axis) {
  return layer.kind == Layer::Kind::convolution ? layer.axes[axis].output : layer.axes[axis].input;
}

}  // namespace

bool takes_weights(const Document::Operator& op, size_t input) {
  switch (op.code.builtin) {
    case Builtin::CONV_2D:
    case Builtin::DEPTHWISE_CONV_2D:
    case Builtin::TRANSPOSE_CONV:
    case Builtin::FULLY_CONNECTED:
    case Builtin::EMBEDDING_LOOKUP: return input == 1;
    case Builtin::GATHER:
    case Builtin::DEQUANTIZE: return input == 0;
    case Builtin::BATCH_MATMUL: return true;
    case Builtin::SVDF: return input == 1 || input == 2;
    case Builtin::UNIDIRECTIONAL_SEQUENCE_LSTM: return input >= 1 && input <= 8;
    default: return false;
  }
}

std::optional<Layer> Layer::of(const Document& document, const tflite::StoredConstant& weights) {
  if (weights.uses.size() != 1 || weights.uses[0].subgraph != 0 || weights.uses[0].input != 1)
    return std::nullopt;
  const Document::Operator& op = document.subgraphs[0].operators[weights.uses[0].op];
  std::optional<Layer> layer;
  switch (op.code.builtin) {
    case Builtin::FULLY_CONNECTED:
    case Builtin::BATCH_MATMUL: layer = matrix_layer(op, weights.type.extents()); break;
    case Builtin::CONV_2D:
    case Builtin::DEPTHWISE_CONV_2D:
    case Builtin::TRANSPOSE_CONV:
      layer = convolution_layer(document.subgraphs[0], op, weights.type.extents());
      break;
    default: break;
  }
  if (!layer || layer->groups * layer->depth > Layer::longest_patch) return std::nullopt;
  const TableLayout tables = weights.layout;
  const bool has_table_per_row =
      std::cmp_equal(tables.tables, layer->rows) && std::cmp_equal(tables.run, layer->weight_at(1, 0));
  if (tables.tables > 1 && !has_table_per_row) return std::nullopt;
  layer->bias = correctable_bias(document, op, layer->rows);
  return layer;
}

int64_t Layer::patch_count(const ConstView& x) const {
  if (kind == Kind::matrix) return x.size() / static_cast<int64_t>(depth);
  const int64_t channels = static_cast<int64_t>(groups * depth) / (axes[0].kernel * axes[1].kernel);
  require(x.rank() == 4 && x.extents()[3] == channels, "expected an input of {} channels, found {}", channels,
          x.type());
  return x.extents()[0] * output_extent(*this, 0) * output_extent(*this, 1);
}

void Layer::read_patch(const ConstView& x, int64_t index, std::span<float> patch) const {
  const double zero_point = x.quantization().zero_point();
  const auto read = [&](int64_t from, std::span<float> run) {
    for (float& value : run) value = static_cast<float>(x.number(from++) - zero_point);
  };
  if (kind == Kind::matrix) {
    read(index * static_cast<int64_t>(depth), patch);
    return;
  }

  std::fill(patch.begin(), patch.end(), 0.0F);
  const Extents& extents = x.extents();
  const int64_t width = output_extent(*this, 1);
  const int64_t height = output_extent(*this, 0);
  const int64_t batch = index / width / height;
  const size_t channels = static_cast<size_t>(extents[3]) / groups;
  for (int64_t tap = 0; tap < axes[0].kernel * axes[1].kernel; ++tap) {
    const int64_t row = source_of(kind, axes[0], index / width % height, tap / axes[1].kernel, extents[1]);
    const int64_t column = source_of(kind, axes[1], index % width, tap % axes[1].kernel, extents[2]);
    if (row < 0 || column < 0) continue;
    const int64_t pixel = ((batch * extents[1] + row) * extents[2] + column) * extents[3];
    for (size_t group = 0; group < groups; ++group) {
      read(pixel + static_cast<int64_t>(group * channels),
           patch.subspan(group * depth + static_cast<size_t>(tap) * channels, channels));
    }
  }
}

}  // namespace rq::compression
