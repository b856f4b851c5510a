"""OpenVINO gives what the cpu back end does, within its rounding, also where it needs a workaround."""

import json
import zlib

import numpy as np
import pytest

from support import onnx_cases, tflite_cases
from support.comparing import snr
from support.openvino_models import AVOID_SATURATION, OFFLOADED, Sketch, assert_within_steps
from support.qdq_generator import RandomGraph
from support.qdq_layers import steps_from_oracle
from support.suite import SLOW
from support.tflite_models import RandomModel

ACCURATELY = (*OFFLOADED, *AVOID_SATURATION)
GRID = 0.02, np.uint8(70)


def slow(cases):
    """The cases, or else one skip that stands for them all."""
    skip = pytest.mark.skip(reason="takes up to a minute; set REQUANT_SLOW_TESTS=1")
    return list(cases) if SLOW else [pytest.param(None, marks=skip, id="slow")]


def pad_of_one_axis(s, x):
    return s.quantized(s.node("Pad", x, np.int64([0, 0, 0, 2, 0, 0, 0, 0]), np.float32(1.5)), *GRID)


def clip_between_steps(s, x):
    return s.quantized(s.node("Clip", x, np.float32(0), np.float32(0.11)), 0.001, np.uint8(0))


def average_with_padding(s, x):
    mean = s.node("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    return s.quantized(mean, *GRID)


def rescaled_concat(s, x):
    return s.quantized(s.pair(s.node("Concat", x, x, axis=1), *GRID), 0.03, np.uint8(9))


def transposed_convolution_with_zero_points(s, x):
    weights = s.real(s.random.integers(0, 256, (8, 4, 2, 2)).astype(np.uint8), 0.002, np.uint8(100))
    return s.quantized(s.node("ConvTranspose", s.pair(x, 0.02, np.uint8(0)), weights), 0.05, np.uint8(100))


def one_strided_column(s, x):
    y = s.node("Conv", x, s.weights((128, 1, 2, 4)), group=8, strides=[1, 3])
    return s.quantized(y, 0.05, np.uint8(100))


def one_strided_column_of_floats(s, _):
    x = s.input(s.random.random((1, 1, 7, 5), np.float32))
    y = s.node("Conv", x, s.random.random((16, 1, 1, 4), np.float32), strides=[1, 2])
    return s.quantized(y, 0.05, np.uint8(100))


def one_column_of_padding(s, _):
    x = s.real(s.random_input((1, 16, 5, 1)), *GRID)
    y = s.node("Conv", x, s.weights((17, 16, 2, 2)), strides=[2, 1], dilations=[1, 2], pads=[2, 1, 2, 1])
    return s.quantized(y, 0.05, np.uint8(100))


def input_of_16_bits(s, _):
    x = s.real(s.random_input((1, 8, 4, 4), np.int16), 1e-4, np.int16(0))
    return s.quantized(s.conv(s.pair(x, 0.03, np.uint8(128))), 0.1, np.uint8(128))


def range_of_16_bits_that_ends_at_zero(s, x):
    gate = s.node("HardSigmoid", s.pair(s.conv(x), 1e-4, np.uint16(65535)))
    return s.quantized(s.node("Mul", x, s.pair(gate, 1e-5, np.uint16(0))), *GRID)


def second_zero_point_alone(s, _):
    weights = s.random.integers(-60, 60, (5, 3)).astype(np.int8)
    return s.node("MatMulInteger", s.random_input((2, 5)), weights, "", np.int8(7))


@pytest.mark.parametrize(
    "layer",
    [
        pad_of_one_axis,
        clip_between_steps,
        average_with_padding,
        rescaled_concat,
        transposed_convolution_with_zero_points,
        one_strided_column,
        one_strided_column_of_floats,
        one_column_of_padding,
        input_of_16_bits,
        range_of_16_bits_that_ends_at_zero,
        second_zero_point_alone,
    ],
)
def test_a_form_that_needs_a_workaround_is_within_one_step(run_model, layer):
    s = Sketch()
    y = layer(s, s.real(s.random_input((1, 8, 5, 5)), *GRID))
    assert_within_steps(run_model(s.model(y), s.inputs, *ACCURATELY), run_model(s.model(y), s.inputs), 1)


@pytest.mark.parametrize("seed", [*range(6), *slow(range(6, 100))])
def test_a_random_graph_is_right_layer_by_layer_and_as_a_whole(run_model, seed):
    graph = RandomGraph(seed)
    model = graph.model()
    assert max(steps_from_oracle(run_model, model, graph.inputs, *ACCURATELY).values()) <= 1
    # OpenVINO rewrites across layers, so some of its faults show only in the whole graph.
    for got, want in zip(
        run_model(model, graph.inputs, *ACCURATELY), run_model(model, graph.inputs), strict=True
    ):
        assert snr(want, got) > 20


def assert_near(found, expected):
    for got, want in zip(found, expected, strict=True):
        is_float = want.dtype.kind == "f"
        assert_within_steps([got], [want], 1e-4 * np.abs(want).max(initial=1) if is_float else 1)


@pytest.mark.parametrize("name", slow(onnx_cases.CASES))
def test_an_onnx_operator_is_within_one_step(run_model, name):
    model, inputs = onnx_cases.CASES[name]
    assert_near(run_model(model, inputs, *ACCURATELY), run_model(model, inputs))


def is_written_within_one_step(case):
    """TFLite approximates these in 16 bits, and OpenVINO computes the function itself."""
    return case.element != "int16" or case.operator not in ("SOFTMAX", "SQUARED_DIFFERENCE")


@pytest.mark.parametrize(
    "case", slow(filter(is_written_within_one_step, tflite_cases.CASES)), ids=lambda case: case.name
)
def test_a_tflite_operator_is_within_one_step(run_model, case):
    builder = RandomModel(zlib.crc32(case.name.encode()))
    for _ in range(4):
        case.add(builder)
    model = builder.build()
    flags = [flag for flag in ACCURATELY if flag != "--no-fallback" or "Detection" not in case.operator]
    assert_near(run_model(model, builder.feeds, *flags), run_model(model, builder.feeds))


@pytest.mark.parametrize("tag", ["pad", *slow(["qdq", "published", "resize"])])
def test_the_corpus_passes_without_saturation(run_model, corpus, tag):
    cases = {path.parent: json.loads(path.read_text()) for path in sorted(corpus.glob("onnx/*/case.json"))}
    rules = {folder: case["compare"] for folder, case in cases.items() if tag in case["tags"]}
    assert rules
    for folder, rule in rules.items():
        for data in sorted(folder.glob("set*")):
            inputs = [np.load(path) for path in sorted(data.glob("input_*.npy"))]
            for index, got in enumerate(run_model(folder / "model.onnx", inputs, *ACCURATELY)):
                want = np.load(data / f"output_{index}.npy")
                if rule == "exact":
                    np.testing.assert_array_equal(got, want, err_msg=str(data), strict=True)
                elif "min_snr_db" in rule:
                    assert snr(want, got) >= rule["min_snr_db"], data
                else:
                    np.testing.assert_allclose(
                        got.astype(float), want.astype(float), **rule, err_msg=str(data)
                    )
