#include "formats/tflite/writer/builtins.h"

#include <map>

#include "base/checked.h"
#include "formats/tflite/arithmetic.h"
#include "formats/tflite/writer/support.h"
#include "ir/diagnostic.h"
#include "ir/op_table.h"
#include "ops/math/cumulative.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/nn/conv.h"
#include "ops/nn/fixed_point_l2_normalize.h"
#include "ops/nn/fixed_point_softmax.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/nn/quantized_prelu.h"
#include "ops/nn/resize.h"
#include "ops/quant/quantize.h"
#include "ops/quant/quotient.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"

namespace rq::tflite {
namespace forms {
namespace {

using enum schema::Builtin;
using OptionsKind = schema::Options;

struct LegalNode {
  const Graph& graph;
  const Node& node;

  const Type& operand(size_t index = 0) const { return graph.type(node.operands[index]); }
  const Type& result() const { return graph.type(node.result()); }
  schema::Activation activation() const {
    return activation_for(node.op.clamp() != nullptr ? *node.op.clamp() : ops::Clamp(), result()).value();
  }
  /// The builtin on the node's operands, followed by `constants`.
  BuiltinForm as(BuiltinCall call, const std::vector<Tensor>& constants = {}) const {
    BuiltinForm form{std::move(call), {node.operands.begin(), node.operands.end()}};
    form.inputs.insert(form.inputs.end(), constants.begin(), constants.end());
    return form;
  }
};

schema::Padding padding_of(const ops::Window& window) {
  return window.padding == ops::Padding::listed ? schema::Padding::valid : schema::Padding::same;
}

BuiltinForm form_of(const ops::Reshape& /*op*/, const LegalNode& n) {
  const Extents shape = n.result().extents();
  // The shape of a scalar would be a constant without bytes, so it goes in the options.
  return shape.empty() ? n.as({RESHAPE, {OptionsKind::ReshapeOptions, {std::string()}}})
                       : n.as({RESHAPE}, {int32_list(shape)});
}

BuiltinForm form_of(const BuiltinCall& op, const LegalNode& n) {
  return op.builtin == RESHAPE ? form_of(ops::Reshape{}, n) : n.as(op);
}

BuiltinForm form_of(const ops::Unary& op, const LegalNode& n) {
  using enum ops::UnaryFunction;
  static const std::map<ops::UnaryFunction, Builtin> builtins = {{abs, ABS},
                                                                 {neg, NEG},
                                                                 {floor, FLOOR},
                                                                 {ceil, CEIL},
                                                                 {round, ROUND},
                                                                 {sqrt, SQRT},
                                                                 {rsqrt, RSQRT},
                                                                 {exp, EXP},
                                                                 {log, LOG},
                                                                 {sin, SIN},
                                                                 {cos, COS},
                                                                 {tanh, TANH},
                                                                 {sigmoid, LOGISTIC},
                                                                 {sign, SIGN},
                                                                 {elu, ELU},
                                                                 {hard_swish, HARD_SWISH},
                                                                 {logical_not, LOGICAL_NOT}};
  if (op.function == leaky_relu)
    return n.as({LEAKY_RELU, BuiltinOptions::of(OptionsKind::LeakyReluOptions, op.alpha)});
  if (op.function == gelu || op.function == gelu_tanh)
    return n.as({GELU, BuiltinOptions::of(OptionsKind::GeluOptions, op.function == gelu_tanh)});
  return n.as({builtins.at(op.function)});
}

BuiltinForm form_of(const ops::Binary& op, const LegalNode& n) {
  using enum ops::BinaryFunction;
  static const std::map<ops::BinaryFunction, Builtin> builtins = {{floor_div, FLOOR_DIV},
                                                                  {floor_mod, FLOOR_MOD},
                                                                  {pow, POW},
                                                                  {prelu, PRELU},
                                                                  {min, MINIMUM},
                                                                  {max, MAXIMUM},
                                                                  {equal, EQUAL},
                                                                  {not_equal, NOT_EQUAL},
                                                                  {less, LESS},
                                                                  {less_equal, LESS_EQUAL},
                                                                  {greater, GREATER},
                                                                  {greater_equal, GREATER_EQUAL},
                                                                  {logical_and, LOGICAL_AND},
                                                                  {logical_or, LOGICAL_OR},
                                                                  {logical_xor, NOT_EQUAL}};
  // The second option of a sum turns off LiteRT's cruder kernel for scales that are powers of two.
  if (op.function == add)
    return n.as({ADD, BuiltinOptions::of(OptionsKind::AddOptions, n.activation(), false)});
  if (op.function == sub)
    return n.as({SUB, BuiltinOptions::of(OptionsKind::SubOptions, n.activation(), false)});
  if (op.function == div) return n.as({DIV, BuiltinOptions::of(OptionsKind::DivOptions, n.activation())});
  if (op.function != mul) return n.as({builtins.at(op.function)});
  const Quantization& y = n.result().quantization;
  const bool enlarges =
      y && n.operand(0).quantization.scale() * n.operand(1).quantization.scale() >= y.scale();
  return n.as({MUL, BuiltinOptions::of(OptionsKind::MulOptions, n.activation()), enlarges ? 3 : 1});
}

BuiltinForm form_of(const ops::QuantizedAdd& op, const LegalNode& n) {
  return form_of(ops::Binary{op.subtract ? ops::BinaryFunction::sub : ops::BinaryFunction::add}, n);
}

BuiltinForm form_of(const ops::Clip& /*op*/, const LegalNode& n) {
  return n.as({n.activation() == schema::Activation::relu6 ? RELU6 : RELU});
}

BuiltinForm form_of(const ops::Conv& op, const LegalNode& n) {
  const ops::Window& w = op.window;
  const int32_t version = op.groups > 1 ? 6 : 1;
  return n.as({CONV_2D,
               BuiltinOptions::of(OptionsKind::ConvOptions, padding_of(w), w.strides[1], w.strides[0],
                                  n.activation(), w.dilations[1], w.dilations[0]),
               n.operand(1).dtype == DType::i4 ? 7 : version});
}

BuiltinForm form_of(const ops::ConvTranspose& op, const LegalNode& n) {
  const ops::Window& w = op.window;
  return {{TRANSPOSE_CONV,
           BuiltinOptions::of(OptionsKind::TransposeConvOptions, padding_of(w), w.strides[1], w.strides[0],
                              n.activation()),
           n.activation() == schema::Activation::none ? 3 : 4},
          {int32_list(n.result().extents()), n.node.operands[1], n.node.operands[0], n.node.operands[2]}};
}

/// `is_asymmetric` matters only to the hybrid operator, which then finds a zero point for each row.
BuiltinOptions fully_connected_options(const LegalNode& n, bool is_asymmetric) {
  return BuiltinOptions::of(OptionsKind::FullyConnectedOptions, n.activation(), 0,
                            n.operand().shape.rank() > 2, is_asymmetric);
}

/// One with a bias is a FULLY_CONNECTED, whose weights are [columns, depth].
BuiltinForm form_of(const ops::MatMul& op, const LegalNode& n) {
  if (n.node.operands.size() == 2)
    return n.as({BATCH_MATMUL, BuiltinOptions::of(OptionsKind::BatchMatMulOptions, false, op.transposed_b)});
  const int32_t version = n.operand().shape.rank() > 2 ? 5 : 1;
  return n.as(
      {FULLY_CONNECTED, fully_connected_options(n, false), n.operand(1).dtype == DType::i4 ? 10 : version});
}

template <class Pool>
  requires requires(Pool pool) { pool.kernel; }
BuiltinForm form_of(const Pool& op, const LegalNode& n) {
  return n.as({std::is_same_v<Pool, ops::MaxPool> ? MAX_POOL_2D : AVERAGE_POOL_2D,
               BuiltinOptions::of(OptionsKind::PoolOptions, padding_of(op.window), op.window.strides[1],
                                  op.window.strides[0], op.kernel[1], op.kernel[0], n.activation())});
}

BuiltinForm form_of(const ops::Resize& op, const LegalNode& n) {
  const bool aligns = op.coordinates == ops::Coordinates::tflite_align_corners;
  const bool centres = op.coordinates == ops::Coordinates::tflite_half_pixel;
  return n.as(op.mode == ops::ResizeMode::nearest
                  ? BuiltinCall{RESIZE_NEAREST_NEIGHBOR,
                                BuiltinOptions::of(OptionsKind::ResizeNearestOptions, aligns, centres),
                                centres || aligns ? 3 : 1}
                  : BuiltinCall{RESIZE_BILINEAR,
                                BuiltinOptions::of(OptionsKind::ResizeBilinearOptions, 0, 0, aligns, centres),
                                centres ? 3 : 1},
              {int32_list(op.sizes)});
}

BuiltinForm form_of(const ops::Reduce& op, const LegalNode& n) {
  const bool is_logical = n.operand().dtype == DType::boolean;
  const std::map<ops::Reduction, Builtin> builtins = {
      {ops::Reduction::sum, SUM},
      {ops::Reduction::mean, MEAN},
      {ops::Reduction::max, is_logical ? REDUCE_ANY : REDUCE_MAX},
      {ops::Reduction::min, is_logical ? REDUCE_ALL : REDUCE_MIN},
      {ops::Reduction::product, REDUCE_PROD}};
  return n.as({builtins.at(op.function), BuiltinOptions::of(OptionsKind::ReducerOptions, op.keep_axes)},
              {int32_list(op.axes)});
}

BuiltinForm form_of(const ops::ArgExtreme& op, const LegalNode& n) {
  // The schema has no names for these two tables of options.
  const auto kind = static_cast<schema::Options>(op.smallest ? 57 : 40);
  return n.as({op.smallest ? ARG_MIN : ARG_MAX, BuiltinOptions::of(kind, scalar_of(op.to))},
              {int32_list(Axes{op.axis})});
}

BuiltinForm form_of(const ops::CumulativeSum& op, const LegalNode& n) {
  return n.as({CUMSUM, BuiltinOptions::of(OptionsKind::CumsumOptions, op.exclusive, op.reverse)},
              {Tensor::of(std::vector{narrow<int32_t>(op.axis)}, Shape::scalar())});
}

BuiltinForm form_of(const ops::Softmax& op, const LegalNode& n) {
  return op.logarithm ? n.as({LOG_SOFTMAX})
                      : n.as({SOFTMAX, BuiltinOptions::of(OptionsKind::SoftmaxOptions, op.beta)});
}

BuiltinForm form_of(const ops::FixedPointSoftmax& op, const LegalNode& n) {
  const double beta = op.multiplier.value() / softmax_steps(n.operand(), 1);
  return n.as({SOFTMAX, BuiltinOptions::of(OptionsKind::SoftmaxOptions, beta)});
}

BuiltinForm form_of(const ops::FixedPointL2Normalize& /*op*/, const LegalNode& n) {
  return n.as({L2_NORMALIZATION, BuiltinOptions::of(OptionsKind::L2NormOptions, schema::Activation::none)});
}

BuiltinForm form_of(const ops::Transpose& op, const LegalNode& n) {
  return n.as({TRANSPOSE}, {int32_list(op.order)});
}

BuiltinForm form_of(const ops::Expand& /*op*/, const LegalNode& n) {
  return n.as({BROADCAST_TO}, {int32_list(n.result().extents())});
}

BuiltinForm form_of(const ops::Slice& op, const LegalNode& n) {
  if (op.steps.empty()) return n.as({SLICE}, {int32_list(op.starts), int32_list(n.result().extents())});
  Extents ends = op.ends;
  int end_mask = 0;
  for (int axis = 0; axis < ends.size(); ++axis) {
    if (ends[axis] >= 0) continue;
    ends[axis] = -1;
    end_mask |= 1 << axis;
  }
  return n.as({STRIDED_SLICE, BuiltinOptions::of(OptionsKind::StridedSliceOptions, 0, end_mask)},
              {int32_list(op.starts), int32_list(ends), int32_list(op.steps)});
}

BuiltinForm form_of(const ops::Gather& op, const LegalNode& n) {
  return n.as({GATHER, BuiltinOptions::of(OptionsKind::GatherOptions, op.axis)});
}

BuiltinForm form_of(const ops::Concat& op, const LegalNode& n) {
  return n.as({CONCATENATION, BuiltinOptions::of(OptionsKind::ConcatenationOptions, op.axis)});
}

BuiltinForm form_of(const ops::Pad& op, const LegalNode& n) {
  const int rank = n.operand().shape.rank();
  const ops::Pad::Border border = op.border_for(rank);
  std::vector<int32_t> amounts;
  for (int axis = 0; axis < rank; ++axis)
    amounts.insert(amounts.end(),
                   {narrow<int32_t>(border.before[axis]), narrow<int32_t>(border.after[axis])});
  const Tensor table = Tensor::of(amounts, {rank, 2});
  if (n.node.operands.size() == 2) return {{PADV2}, {n.node.operands[0], table, n.node.operands[1]}};
  if (op.mode == ops::PadMode::constant) return n.as({PAD}, {table});
  const auto mirror = op.mode == ops::PadMode::reflect ? schema::Mirror::reflect : schema::Mirror::symmetric;
  return n.as({MIRROR_PAD, BuiltinOptions::of(OptionsKind::MirrorPadOptions, mirror)}, {table});
}

using FormTable = OpTable<BuiltinForm(const LegalNode&)>;

template <class... Ts>
void add_forms(FormTable& table) {
  (table.add<Ts>([](const LegalNode& n) { return form_of(*n.node.op.as<Ts>(), n); }), ...);
}

template <Builtin Code>
BuiltinForm without_options(const LegalNode& n) {
  return n.as({Code});
}

void register_forms(FormTable& table) {
  using namespace ops;
  add_forms<ArgExtreme, AveragePool, Binary, BuiltinCall, Clip, Concat, Conv, ConvTranspose, CumulativeSum,
            Expand, FixedPointL2Normalize, FixedPointSoftmax, Gather, MatMul, MaxPool, Pad, QuantizedAdd,
            Reduce, Reshape, Resize, Slice, Softmax, Transpose, Unary>(table);
  table.add<Cast>(without_options<CAST>);
  table.add<Dequantize>(without_options<DEQUANTIZE>);
  table.add<FixedPointLogSoftmax>(without_options<LOG_SOFTMAX>);
  table.add<GatherNd>(without_options<GATHER_ND>);
  table.add<QuantizedPrelu>(without_options<PRELU>);
  table.add<Where>(without_options<SELECT_V2>);
  table.add<QuantizedMul>([](const LegalNode& n) { return form_of(Binary{BinaryFunction::mul}, n); });
  table.add<QuantizedDiv>([](const LegalNode& n) { return form_of(Binary{BinaryFunction::div}, n); });
  table.add<Reinterpret>([](const LegalNode& n) { return form_of(Reshape{}, n); });
  table.add<Quantize, Requantize>(
      [](const LegalNode& n) { return n.as({QUANTIZE, {}, n.result().dtype == DType::i16 ? 2 : 1}); });
}

/// Raises the version to that of the kernel for these types, and notes if only LiteRT has it.
void require_kernel(BuiltinForm& form, DType dtype, int rank) {
  const Builtin builtin = form.call.builtin;
  const std::optional<Support> support = support_of(builtin, dtype, rank);
  if (support) form.version = std::max({form.version, form.call.least_version, support->version});
  if (support && support->in_micro) return;
  const std::optional<Support> flat = support_of(builtin, dtype, 1);
  const bool rank_matters = flat && (!support || flat->in_micro);
  form.missing_in_micro = rq::format("{} on {}", schema::EnumNameBuiltin(builtin),
                                     rank_matters ? rq::format("{} axes", rank) : rq::format("{}", dtype));
  if (!support) unsupported("there is no {}", form.missing_in_micro);
}

}  // namespace
}  // namespace forms

BuiltinCall hybrid_call(const Graph& graph, const Node& node) {
  using namespace forms;
  const LegalNode n{graph, node};
  if (const auto* conv = node.op.as<ops::Conv>()) return {CONV_2D, form_of(*conv, n).call.options, 5};
  return {FULLY_CONNECTED, fully_connected_options(n, true), 12};
}

BuiltinForm builtin_form(const Graph& graph, const Node& node) {
  using namespace forms;
  static const FormTable table(register_forms);
  require(!table[node.op].empty(), "expected a node that is legal in TFLite, found {}", node.op.name());
  // A runtime takes a constant without bytes for a tensor that nothing computes.
  if (touches_empty_tensor(graph, node)) unsupported("a tensor without elements");
  const LegalNode n{graph, node};
  BuiltinForm form = table[node.op].front()(n);
  const Builtin builtin = form.call.builtin;
  const Type& data = n.operand(builtin == SELECT_V2 ? 1 : 0);
  const bool only_input_counts = builtin == RESHAPE || builtin == GATHER;
  const int rank = std::max(data.shape.rank(), only_input_counts ? 0 : n.result().shape.rank());
  require_kernel(form, data.dtype, rank);
  if (builtin == CAST) require_kernel(form, n.result().dtype, rank);
  return form;
}

std::optional<schema::Activation> activation_for(const ops::Clamp& clamp, const Type& result) {
  using enum schema::Activation;
  if (clamp.is_open()) return none;
  for (const schema::Activation activation : {none, relu, relu6, relu_n1_to_1}) {
    const ops::Clamp given = clamp_for(activation, result);
    if (is_float(result.dtype) ? given == clamp : given.range(result.dtype) == clamp.range(result.dtype))
      return activation;
  }
  return std::nullopt;
}

Tensor int32_list(std::span<const int64_t> values) {
  std::vector<int32_t> narrowed;
  narrowed.reserve(values.size());
  for (const int64_t value : values) narrowed.push_back(narrow<int32_t>(value));
  return Tensor::list(narrowed);
}

}  // namespace rq::tflite
