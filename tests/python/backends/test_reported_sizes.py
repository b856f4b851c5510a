"""Shapes and sizes that are reported before deployment, for models that make them hard to know."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from support.generated_c import generate
from support.onnx_cases import CASES
from support.onnx_models import MICROSOFT, run_in_onnx_runtime
from support.suite import model_file

VENDOR_CASES = [name for name, (model, _) in CASES.items() if model.graph.node[0].domain == MICROSOFT]


@pytest.mark.parametrize("name", VENDOR_CASES)
def test_shapes_are_inferred_through_a_vendors_operator(name, requant_cli, tmp_path):
    model, inputs = CASES[name]  # It declares no type for its outputs.
    report = json.loads(requant_cli("inspect", model_file(model, tmp_path / "model"), "--json").stdout)
    shapes = [list(y.shape) for y in run_in_onnx_runtime(model, inputs)]
    assert [output["shape"] for output in report["outputs"]] == shapes


@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="arm-none-eabi-gcc is not installed")
def test_the_memory_of_compressed_weights_includes_tables_and_decoding(
    compress, requant_cli, run_model, digits, tmp_path
):
    content, _ = compress((digits / "digits.tflite").read_bytes(), "--bits", 2)
    model = generate(requant_cli, content, tmp_path / "c")
    assert "_lut" in (model.folder / "model.c").read_text()

    subprocess.run(["arm-none-eabi-gcc", "-ffreestanding", "-c", "model.c"], cwd=model.folder, check=True)
    listing = subprocess.check_output(
        ["arm-none-eabi-nm", "-P", "-td", "model.o"], cwd=model.folder, text=True
    )
    symbols = [line.split() for line in listing.splitlines()]
    assert {kind for _, kind, *_ in symbols} <= set("TtrU"), "no RAM outside the arena and the stack"
    assert sum(int(symbol[3]) for symbol in symbols if symbol[1] == "r") == model.report["weight_bytes"]

    # The rig gives it exactly the reported arena, between guards, and holds it to the reported stack.
    picture = np.fromfile(digits / "seven.bin", np.int8).reshape(1, 31, 31, 1)
    np.testing.assert_array_equal(model.run([[picture]], "cortex-m4")[0], run_model(content, [picture]))
