"""Generated C gives the reference's bytes for what the TFLite reader makes of each operator."""

import zlib

import numpy as np
import pytest

from support.generated_c import generate
from support.stateful_models import circular_buffer, initializer, lstm, sliding_window, svdf
from support.suite import SLOW, slow
from support.tflite_cases import CASES
from support.tflite_models import RandomModel

SHARES = 12
# A compiler that optimizes, and fuses products into sums wherever it may.
FUSING = ["-O2", "-march=native", "-ffp-contract=fast", "-fno-sanitize=all"]


def assert_same_values(outputs, expected):
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        np.testing.assert_array_equal(got, want, err_msg=f"output {index}", strict=True)


@pytest.mark.parametrize(
    "share", [*(pytest.param(share, marks=slow) for share in range(SHARES - 1)), SHARES - 1]
)
def test_operators(share, requant_cli, run_model, tmp_path):
    builder = RandomModel(share)
    for case in CASES[share::SHARES]:
        case.add(builder)
    expected = run_model(builder.build(), builder.feeds, "--backend", "reference")
    model = generate(requant_cli, builder.build(), tmp_path)
    for flags in ([], FUSING) if SLOW else (FUSING,):
        assert_same_values(model.run([builder.feeds], flags=flags)[0], expected)


def integer_layers(model):
    sliding_window(model, "int8", initializer(model))
    circular_buffer(model)
    for element in ("int8", "int16"):
        lstm(model, element, "int8")
        svdf(model, "int8", "int8", element)


def float_layers(model):
    for weights in ("float32", "int8"):
        lstm(model, "float32", weights, extras=True)
        svdf(model, "float32", weights, weights, asymmetricQuantizeInputs=True)


@pytest.mark.parametrize(
    ("add", "machine", "flags"),
    [
        (integer_layers, "host", []),
        pytest.param(integer_layers, "cortex-m4", [], marks=slow),
        pytest.param(integer_layers, "cortex-m0", [], marks=slow),
        pytest.param(float_layers, "host", FUSING, marks=slow),
    ],
)
def test_state_carries_over_twenty_runs(add, machine, flags, requant_cli, tmp_path):
    builder = RandomModel(zlib.crc32(add.__name__.encode()))
    add(builder)
    runs = [[builder.values(builder.specs[index]) for index in builder.graph.inputs] for _ in range(20)]
    outputs = generate(requant_cli, builder.build(), tmp_path).run(runs, machine, True, flags)

    stacks = map(np.stack, zip(*runs, strict=True))
    names = (builder.graph.tensors[index].name for index in builder.graph.inputs)
    np.savez(tmp_path / "data.npz", **dict(zip(names, stacks, strict=True)))
    streaming = ["--data", tmp_path / "data.npz", "--stream", "--backend", "reference", "-o", tmp_path]
    assert requant_cli("run", tmp_path / "model", *streaming).returncode == 0
    for index, got in enumerate(zip(*outputs, strict=True)):
        want = np.load(tmp_path / f"output_{index}.npy")
        np.testing.assert_array_equal(np.stack(got).reshape(want.shape), want, err_msg=f"output {index}")
