"""Float models, and quantized copies of them with chosen faults, for testing `requant compare`."""

import numpy as np
from onnx import helper, numpy_helper

from support.onnx_models import make_model, run_in_onnx_runtime
from support.qdq_layers import with_outputs
from support.tflite_models import ModelBuilder, Spec, options

CONVOLUTIONS = ["conv0", "conv1", "conv2", "conv3", "conv4"]
PICTURE = (1, 3, 12, 12)


def node(op, inputs, name, **attributes):
    """Its result is named after it."""
    return helper.make_node(op, inputs, [f"{name}_out"], name=name, **attributes)


def pictures(count, seed=0):
    """Smooth, so that pooling leaves something, and in [0, 1]."""
    rng = np.random.default_rng(seed)
    coarse = rng.uniform(0, 0.8, (count, 3, 2, 2)).repeat(6, axis=2).repeat(6, axis=3)
    return (coarse + rng.uniform(0, 0.2, coarse.shape)).astype(np.float32)


def network_weights(seed=0):
    """As many channels as rows and columns, so that no shape gives a layout away."""
    rng = np.random.default_rng(seed)
    weights = {}
    for name in [*CONVOLUTIONS, "dense"]:
        shape = (10, 12) if name == "dense" else (12, 3 if name == "conv0" else 12, 3, 3)
        weights[f"{name}_w"] = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape).astype(np.float32)
        weights[f"{name}_b"] = rng.normal(0, 0.1, shape[0]).astype(np.float32)
    return weights


def network(weights, batch_norm=False):
    """A classifier with a residual block. With `batch_norm` it computes the same, in more steps."""
    nodes, constants = [], dict(weights)
    rng = np.random.default_rng(1)

    def conv(name, x):
        nodes.append(node("Conv", [x, f"{name}_w", f"{name}_b"], name, pads=[1] * 4))
        if not batch_norm:
            return f"{name}_out"
        gain, shift = rng.uniform(0.5, 2, 12).astype(np.float32), rng.normal(0, 0.3, 12).astype(np.float32)
        constants[f"{name}_w"] = weights[f"{name}_w"] / gain[:, None, None, None]
        constants[f"{name}_b"] = (weights[f"{name}_b"] - shift) / gain
        parameters = {f"{name}_{k}": x for k, x in enumerate([gain, shift, 0 * gain, gain / gain])}
        constants.update(parameters)
        nodes.append(node("BatchNormalization", [f"{name}_out", *parameters], f"{name}_bn", epsilon=0.0))
        return f"{name}_bn_out"

    def relu(x):
        nodes.append(node("Relu", [x], f"{x}_relu"))
        return nodes[-1].output[0]

    skip = relu(conv("conv0", "x"))
    nodes.append(node("Add", [skip, conv("conv2", relu(conv("conv1", skip)))], "add"))
    last = relu(conv("conv4", relu(conv("conv3", relu("add_out")))))
    nodes.append(node("GlobalAveragePool", [last], "pool"))
    nodes.append(node("Flatten", ["pool_out"], "flatten"))
    nodes.append(node("Gemm", ["flatten_out", "dense_w", "dense_b"], "dense", transB=1))
    return make_model(nodes, {"x": np.zeros(PICTURE, np.float32)}, constants, ["dense_out"])


def network_in_tflite(weights):
    """The same function with channels last, other names, fused activations and a softmax after it."""
    model = ModelBuilder()
    image = Spec("float32", (1, 12, 12, 12))

    def constant(values):
        return model.constant(Spec("float32", values.shape), values)

    def conv(name, x, relu=1):
        operands = [x, constant(weights[f"{name}_w"].transpose(0, 2, 3, 1)), constant(weights[f"{name}_b"])]
        table = options("Conv2D", strideH=1, strideW=1, fusedActivationFunction=relu)
        return model.operator("CONV_2D", operands, [image], table)[0]

    skip = conv("conv0", model.input(image.shaped((1, 12, 12, 3))))
    branch = conv("conv2", conv("conv1", skip), relu=0)
    (x,) = model.operator("ADD", [skip, branch], [image], options("Add", fusedActivationFunction=1))
    x = conv("conv4", conv("conv3", x))
    (x,) = model.operator("MEAN", [x, model.integers([1, 2])], [image.shaped((1, 12))], options("Reducer"))
    operands, scores = [x, constant(weights["dense_w"]), constant(weights["dense_b"])], image.shaped((1, 10))
    (x,) = model.operator("FULLY_CONNECTED", operands, [scores], options("FullyConnected"))
    model.emit("SOFTMAX", [x], scores, options("Softmax", beta=1.0))
    return model.build()


def calibrated_ranges(model, samples):
    names = [name for each in model.graph.node for name in each.output]
    showing, ranges = with_outputs(model, names), {}
    for sample in samples:
        x = sample.reshape([dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim])
        for name, values in zip(["x", *names], [x, *run_in_onnx_runtime(showing, {"x": x})], strict=True):
            low, high = ranges.get(name, (0, 0))
            ranges[name] = (min(low, values.min()), max(high, values.max()))
    return ranges


class Quantizer:
    """Writes the QDQ form of a model whose input is `x`. A Relu stays only as a range, and no tensor keeps
    its name. `stretch` multiplies the ranges of nodes' results, and `misscale` the scales of their weights.
    """

    def __init__(self, model, ranges, element=np.uint8, per_channel=True, stretch=None, misscale=None):
        self.model, self.ranges, self.element, self.per_channel = model, ranges, element, per_channel
        self.stretch, self.misscale = stretch or {}, misscale or {}
        self.floats = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.nodes, self.constants, self.renamed, self.scales = [], {}, {}, {}

    def constant(self, values):
        self.constants[f"c{len(self.constants)}"] = values
        return f"c{len(self.constants) - 1}"

    def add(self, op, inputs, name=None, **attributes):
        result = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [result], name=name or f"{op}_{result}", **attributes))
        return result

    def activation(self, value, name, stretch=1):
        low, high = self.ranges[name]
        scale = np.float32((high - low) / np.iinfo(self.element).max)
        parameters = [
            self.constant(scale * np.float32(stretch)),
            self.constant(self.element(round(-low / scale))),
        ]
        self.renamed[name] = self.add(
            "DequantizeLinear", [self.add("QuantizeLinear", [value, *parameters]), *parameters]
        )
        self.scales[name] = self.constants[parameters[0]]

    def weights_and_bias(self, product):
        weights, bias = (self.floats[name] for name in product.input[1:])
        rows = np.abs(weights).reshape(len(weights), -1)
        scale = (rows.max(axis=1) if self.per_channel else rows.max()) / np.float32(127)
        stored = np.rint(weights.T / scale).T.astype(np.int8)
        scale = scale * np.float32(self.misscale.get(product.name, 1))
        bias_scale = scale * self.scales[product.input[0]]
        stored_bias = np.clip(np.rint(bias / np.float64(bias_scale)), -(2**31), 2**31 - 1).astype(np.int32)
        pairs = [(stored, scale), (stored_bias, bias_scale)]
        return [self.add("DequantizeLinear", [*map(self.constant, pair)], axis=0) for pair in pairs]

    def build(self):
        graph = self.model.graph
        relus = {each.input[0]: each.output[0] for each in graph.node if each.op_type == "Relu"}
        self.activation("x", "x")
        for each in graph.node:
            if each.op_type == "Relu":
                continue
            if each.op_type in ("Conv", "Gemm"):
                inputs = [self.renamed[each.input[0]], *self.weights_and_bias(each)]
            else:
                inputs = [self.renamed.get(name) or self.constant(self.floats[name]) for name in each.input]
            attributes = {field.name: helper.get_attribute_value(field) for field in each.attribute}
            result = self.add(each.op_type, inputs, each.name, **attributes)
            self.activation(result, relus.get(each.output[0], each.output[0]), self.stretch.get(each.name, 1))
        outputs = [self.renamed[output.name] for output in graph.output]
        return make_model(self.nodes, {"x": graph.input[0]}, self.constants, outputs)


def quantized(model, samples, **faults):
    return Quantizer(model, calibrated_ranges(model, samples), **faults).build()
