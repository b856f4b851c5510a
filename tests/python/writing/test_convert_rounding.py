"""What `convert` writes as TFLite rounds neither up, down, outward nor inward on average."""

import itertools

import numpy as np
import pytest

from support.onnx_models import run_in_onnx_runtime
from support.suite import SLOW
from support.tflite_conversion import Converted, Sketch, assert_near

IMAGE = [2, 8, 16, 16]


def other(s):
    """The input in another order, as a second operand."""
    return s.rounded(s.node("Transpose", s.x, perm=[0, 1, 3, 2]))


def coarse_factors(s):
    return s.node("DequantizeLinear", s.random.integers(0, 4, IMAGE, np.uint8), np.float32(0.31))


def pool(s, size, **attributes):
    return s.node("AveragePool", s.x, kernel_shape=[size, size], **attributes)


# Each form, the shape of its input, and the span of the scales that are drawn for its result.
FORMS = {
    "rescale": (lambda s: s.x, IMAGE, (0.03, 0.6)),
    "concat": (lambda s: s.node("Concat", s.x, other(s), axis=1), IMAGE, (0.06, 0.4)),
    "add": (lambda s: s.node("Add", s.x, other(s)), IMAGE, (0.05, 0.4)),
    "mul": (lambda s: s.node("Mul", s.x, other(s)), IMAGE, (0.2, 0.4)),
    "small-mul": (lambda s: s.node("Mul", s.x, coarse_factors(s)), IMAGE, (0.04, 0.2)),
    "softmax": (lambda s: s.node("Softmax", s.x), [512, 16], (1 / 256, 1 / 60)),
    "sigmoid": (lambda s: s.node("Sigmoid", s.x), IMAGE, (1 / 256, 1 / 60)),
    "tanh": (lambda s: s.node("Tanh", s.x), IMAGE, (1 / 128, 1 / 30)),
    "hard-swish": (lambda s: s.node("HardSwish", s.x), IMAGE, (0.04, 0.2)),
    "leaky-relu": (lambda s: s.node("LeakyRelu", s.x, alpha=0.3), IMAGE, (0.04, 0.2)),
    "pool": (lambda s: pool(s, 2), IMAGE, (0.04, 0.1)),
    "padded-pool": (lambda s: pool(s, 3, pads=[1] * 4), IMAGE, (0.03, 0.2)),
    "global-pool": (lambda s: s.node("GlobalAveragePool", s.x), [32, 128, 2, 2], (0.04, 0.1)),
    "mean": (lambda s: s.node("ReduceMean", s.x, np.int64([1])), [4096, 4], (0.04, 0.1)),
    "sum": (lambda s: s.node("ReduceSum", s.x, np.int64([1])), [4096, 4], (0.1, 0.4)),
    "resize": (
        lambda s: s.node("Resize", s.x, "", np.float32([1, 1, 2, 2]), mode="linear"),
        IMAGE,
        (0.06, 0.3),
    ),
}


def errors_of(requant_cli, tmp_path, s, value, scale, zero_point):
    """For each runtime, the errors in steps and the signs of the right values, where nothing saturates."""
    model = s.model(value, scale, zero_point)
    (expected,) = run_in_onnx_runtime(model, {"x": s.input})
    inside = (expected > 0) & (expected < 255)
    for runtime, found in Converted(requant_cli, tmp_path, model, [s.input]).run([s.input]).items():
        assert_near(found, [expected], runtime)
        yield (found[0].astype(int) - expected)[inside], np.sign(expected.astype(int) - zero_point)[inside]


# These draw scales whose ratios XNNPACK rounds badly.
HARD_DRAWS = [("rescale", 9), ("concat", 12), ("sigmoid", 8), ("leaky-relu", 6)]


@pytest.mark.parametrize(
    ("name", "seed"), sorted({*itertools.product(FORMS, range(20 if SLOW else 2)), *HARD_DRAWS})
)
def test_a_form_has_no_bias(requant_cli, tmp_path, name, seed):
    form, shape, span = FORMS[name]
    scale = np.exp(np.random.default_rng(seed).uniform(*np.log(span)))
    s = Sketch(shape)
    for errors, signs in errors_of(requant_cli, tmp_path, s, form(s), scale, 120):
        assert max(abs(errors.mean()), abs((errors * signs).mean())) <= 0.1


@pytest.mark.parametrize("scale", [1 / 8, 1 / 4])
def test_a_rescale_with_many_ties_rounds_them_to_even(requant_cli, tmp_path, scale):
    s = Sketch(IMAGE, scale=1 / 16)
    for errors, _ in errors_of(requant_cli, tmp_path, s, s.x, scale, 120):
        assert not errors.any()


def test_the_rows_of_a_softmax_keep_their_weight(requant_cli, tmp_path):
    s = Sketch([64, 128], scale=0.01)
    for errors, _ in errors_of(requant_cli, tmp_path, s, s.node("Softmax", s.x), 1 / 127, 128):
        assert abs(errors.sum() / 64 / 127) < 0.005
