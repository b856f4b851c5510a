"""Each TFLite operator gives the bytes of TFLite Micro, or of LiteRT where that lacks it."""

import os
import zlib

import numpy as np
import pytest

from support.tflite_cases import CASES
from support.tflite_models import ModelBuilder, RandomModel, Spec, run_micro

# One model holds this many unconnected instances of an operator, since starting a process is the slow part.
INSTANCES = int(os.environ.get("REQUANT_TFLITE_INSTANCES", "8"))

# TFLite Micro long formed these operators' ratios of scales in float32. Its golden files still record that,
# and so do we. Later releases form them in double, which moves about one 16-bit result in 5,000 by a step.
FLOAT_RATIOS = ("ABS", "FULLY_CONNECTED", "LEAKY_RELU", "RELU", "SUB")


@pytest.fixture(scope="module")
def micro_divides_in_double():
    probe = ModelBuilder()
    probe.emit("RELU", [probe.input(Spec("int16", [1], 5.0))], Spec("int16", [1], 6.0))
    (result,) = run_micro(probe.build(), [np.int16([3])])
    return {2: False, 3: True}[int(result[0])]


def make_ratios_exact(builder):
    """Shortens every scale until float32 and double agree on all products and quotients."""
    for index, tensor in enumerate(builder.graph.tensors):
        if tensor.quantization:
            fraction, exponent = np.frexp(tensor.quantization.scale)
            short = 0.5 if index in builder.graph.outputs else np.round(fraction * 1024) / 1024
            tensor.quantization.scale = np.ldexp(short, exponent).astype(np.float32)
    for op in builder.graph.operators:
        if hasattr(op.builtinOptions, "alpha"):
            op.builtinOptions.alpha = round(op.builtinOptions.alpha * 1024) / 1024


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_operator_matches_its_runtime(case, run_model, micro_divides_in_double):
    builder = RandomModel(zlib.crc32(case.name.encode()))
    for _ in range(INSTANCES):
        case.add(builder)
    if micro_divides_in_double and case.operator in FLOAT_RATIOS and case.element == "int16":
        make_ratios_exact(builder)
    model = builder.build()
    expected = case.oracle(model, builder.feeds)

    for backend in ("reference", "cpu"):
        outputs = run_model(model, builder.feeds, "--backend", backend)
        for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
            place = f"output {index} on {backend}"
            assert (got.dtype, got.shape) == (want.dtype, want.shape), place
            if case.tolerance and want.dtype.kind == "f":
                bound = case.tolerance * max(1, np.abs(want).max())
                np.testing.assert_allclose(got, want, rtol=0, atol=bound, err_msg=place)
            else:
                np.testing.assert_array_equal(got, want, err_msg=place)
