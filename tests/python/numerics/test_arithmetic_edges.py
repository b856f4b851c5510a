"""Whole models at the edges of quantized arithmetic, where runtimes have gone wrong before."""

import numpy as np
import pytest
from onnx.helper import make_node

from support.onnx_models import make_model, run_in_onnx_runtime
from support.suite import assert_same_bytes
from support.tflite_models import RandomModel, Spec, options, run_litert

BACKENDS = ("cpu", "reference")
X = np.int8([-128, -3, -1, 0, 1, 2, 50, 127]).reshape(1, 2, 4, 1)


def rescaling_layer(op, factor):
    """A model whose one operator rescales by about `factor`, and its real result in steps of the output."""
    model, real = RandomModel(0), X.astype(float)
    x = model.feed(Spec("int8", X.shape, factor if op == "SOFTMAX" else 1), X)
    y = Spec("int8", X.shape, 1 / factor)
    if op == "SOFTMAX":
        rows = real.reshape(2, 4) * factor
        (x,) = model.operator("RESHAPE", [x, model.integers([2, 4])], [model.specs[x].shaped([2, 4])])
        model.emit(op, [x], Spec("int8", [2, 4], 1 / 256, -128), options("Softmax", beta=1.0))
        powers = np.exp(rows - rows.max(1, keepdims=True))
        return model, 256 * powers / powers.sum(1, keepdims=True) - 128
    if op == "CONV_2D":
        weights = model.constant(Spec("int8", [1, 1, 1, 1], 1), [3])
        bias = model.constant(Spec("int32", [1], 1), [0])
        model.emit(op, [x, weights, bias], y, options("Conv2D", strideH=1, strideW=1))
        return model, 3 * real * factor
    model.emit(op, [x, x], y, options(op.title()))
    return model, (real + real if op == "ADD" else real * real) * factor


@pytest.mark.parametrize("factor", [1e-20, 1, 3, 1e7, 1e20])
@pytest.mark.parametrize("op", ["ADD", "MUL", "CONV_2D", "SOFTMAX"])
def test_a_rescale_factor_far_from_the_usual_gives_the_right_result(op, factor, run_model):
    model, steps = rescaling_layer(op, factor)
    for backend in BACKENDS:
        (y,) = run_model(model.build(), model.feeds, "--backend", backend)
        np.testing.assert_allclose(y, steps.clip(-128, 127), rtol=0, atol=1, err_msg=backend)


def test_space_to_batch_around_a_convolution_pads_with_the_zero_point(run_model):
    """It is how TensorFlow spells a dilated convolution, so both must give the same bytes."""

    def layer(dilation):
        model = RandomModel(4)
        image, result = Spec("int8", [1, 6, 6, 3], 0.05, -77), Spec("int8", [1, 6, 6, 4], 0.4, 9)
        filters = Spec("int8", [4, 3, 3, 3], 0.01)
        x, weights = model.feed(image), model.constant(filters, model.values(filters))
        bias = model.constant(Spec("int32", [4], 0.0005), [5, -60, 700, 0])
        table = options("Conv2D", strideH=1, strideW=1, dilationHFactor=dilation, dilationWFactor=dilation)
        if dilation == 2:
            model.emit("CONV_2D", [x, weights, bias], result, table)
            return model
        blocks, table.padding = model.integers([2, 2]), 1  # VALID
        border, no_crop = model.integers([[2, 2], [2, 2]]), model.integers([[0, 0], [0, 0]])
        (x,) = model.operator("SPACE_TO_BATCH_ND", [x, blocks, border], [image.shaped([4, 5, 5, 3])])
        (x,) = model.operator("CONV_2D", [x, weights, bias], [result.shaped([4, 3, 3, 4])], table)
        model.emit("BATCH_TO_SPACE_ND", [x, blocks, no_crop], result)
        return model

    dilated, spelled_out = layer(2), layer(1)
    expected = run_litert(dilated.build(), dilated.feeds)
    assert len(np.unique(expected)) > 30
    for backend in BACKENDS:
        assert_same_bytes(run_model(spelled_out.build(), dilated.feeds, "--backend", backend), expected)


def dynamic_dense_layer(x):
    nodes = [
        make_node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero_point"]),
        make_node("MatMulInteger", ["q", "w", "zero_point"], ["sums"]),
        make_node("Cast", ["sums"], ["floats"], to=1),
        make_node("Mul", ["scale", "w_scale"], ["unit"]),
        make_node("Mul", ["floats", "unit"], ["product"]),
        make_node("Add", ["product", "bias"], ["y"]),
    ]
    weights = np.random.default_rng(1).integers(-64, 65, (8, 2), np.int8)
    return make_model(
        nodes, {"x": x}, {"w": weights, "w_scale": np.float32(0.01), "bias": np.float32([1, -2])}
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_dynamically_quantized_layer_gives_its_bias_for_zeros(backend, run_model):
    zeros = np.zeros((1, 8), np.float32)
    assert run_model(dynamic_dense_layer(zeros), [zeros], "--backend", backend)[0].tolist() == [[1, -2]]


@pytest.mark.parametrize("backend", BACKENDS)
def test_dynamic_quantization_takes_its_range_from_the_whole_batch(backend, run_model):
    sample = np.linspace(-1, 2, 8, dtype=np.float32)
    first_rows = []
    for mate in (sample, 40 * sample):
        x = np.stack([sample, mate])
        model = dynamic_dense_layer(x)
        (y,) = run_model(model, [x], "--backend", backend)
        np.testing.assert_array_equal(y, run_in_onnx_runtime(model, {"x": x})[0])
        first_rows.append(y[0].tolist())
    assert first_rows[0] != first_rows[1]
