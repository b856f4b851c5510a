"""Comparing each quantized layer of an ONNX model with ONNX Runtime, on the same integers."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.onnx_models import plain_session

# The positions of the weights and of their zero point.
INTEGER_PRODUCTS = {
    "QLinearConv": (3, 5),
    "QLinearMatMul": (3, 5),
    "QGemm": (3, 5),
    "MatMulInteger": (1, 3),
    "ConvInteger": (1, 3),
}


def copy_of(model):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def with_unsigned_weights(model):
    """The same model, but safe from the uint8 x int8 kernels, which saturate on AVX2 without VNNI."""
    model = copy_of(model)
    signed = {t.name: t for t in model.graph.initializer if t.data_type == onnx.TensorProto.INT8}
    signed["zero"] = numpy_helper.from_array(np.int8(0))
    shifted = {}
    for node in model.graph.node:
        if node.op_type.endswith("Integer") and len(node.input) < 4 and node.input[1] in signed:
            node.input.extend(["", "zero"][len(node.input) - 2 :])
        for position in INTEGER_PRODUCTS.get(node.op_type, ()):
            name = node.input[position] if position < len(node.input) else ""
            if name in signed:
                values = (numpy_helper.to_array(signed[name]).astype(np.int16) + 128).astype(np.uint8)
                shifted[name] = numpy_helper.from_array(values, f"{name}/unsigned")
                node.input[position] = shifted[name].name
    model.graph.initializer.extend(shifted.values())
    return model


def oracle(model):
    """A session whose integer products are exact on any processor."""
    return plain_session(with_unsigned_weights(model))


def input_names(model):
    constants = {tensor.name for tensor in model.graph.initializer}
    return [value.name for value in model.graph.input if value.name not in constants]


def layer_results(model):
    """The names of the activations that a node rounds to integers."""
    variable = set(input_names(model))
    names = []
    for node in model.graph.node:
        if variable.isdisjoint(node.input):
            continue
        variable.update(node.output)
        if node.op_type.startswith("QLinear") or node.op_type in ("QuantizeLinear", "QGemm"):
            names.append(node.output[0])
    return names


def with_outputs(model, names):
    model = copy_of(model)
    del model.graph.output[:]
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    return model


def cut_into_layers(model, results):
    """Each of `results` becomes an output, and its readers get a new input instead. Returns those too."""
    model = with_outputs(model, results)
    feeds = {}
    for node in model.graph.node:
        for position, name in enumerate(node.input):
            if name in results:
                node.input[position] = f"{name}/given"
                feeds[node.input[position]] = results[name]
    model.graph.input.extend(
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape)
        for name, values in feeds.items()
    )
    return model, feeds


def steps_from_oracle(run_model, model, inputs, *flags):
    """For each layer, the largest difference from ONNX Runtime when both start from the same integers."""
    names = layer_results(model)
    feeds = dict(zip(input_names(model), inputs, strict=True))
    expected = dict(zip(names, oracle(with_outputs(model, names)).run(None, feeds), strict=True))
    layers, given = cut_into_layers(model, expected)
    found = run_model(layers, [*inputs, *given.values()], *flags)
    steps = {}
    for name, values in zip(names, found, strict=True):
        assert (values.dtype, values.shape) == (expected[name].dtype, expected[name].shape), name
        steps[name] = int(np.abs(values.astype(np.int64) - expected[name]).max())
    return steps
