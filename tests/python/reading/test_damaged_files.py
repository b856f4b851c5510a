"""A damaged file runs or gets a clear refusal. It never ends in a signal, a hang or a wrong result.

The program `damage`, from tests/fuzz, makes the copies and judges them. It lies beside the command, unless
REQUANT_DAMAGE names it.
"""

import os
import re
import subprocess

import numpy as np
import pytest
from onnx.helper import make_node

from support.fuzz_seeds import SEEDS, write_seeds
from support.onnx_models import make_model, one_node

COPIES = {"onnx": 250, "tflite": 300, "compressed": 70, "ir": 380, "data": 1000}
CORPUS_COPIES = {"onnx": 4000, "tflite": 4000, "compressed": 2000}


@pytest.fixture
def program(request, tmp_path):
    """Runs `damage`, which must find nothing, and returns what it prints."""
    path = os.environ.get("REQUANT_DAMAGE") or request.getfixturevalue("requant_bin").with_name("damage")

    def invoke(*arguments):
        done = subprocess.run(
            [path, *map(str, arguments)],
            capture_output=True,
            text=True,
            errors="replace",
            env={**os.environ, "TMPDIR": str(tmp_path)},
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return invoke


@pytest.fixture
def damage(program):
    """Returns how many copies the reader refused, a later stage refused, were only compiled, and ran."""

    def invoke(scale, target, count, files):
        summary = program(scale, target, count, *files)
        print(summary, end="")
        copies, *outcomes = map(int, re.findall(r"\d+", summary))
        assert copies == sum(outcomes) == count
        return outcomes

    return invoke


@pytest.mark.parametrize("target", COPIES)
def test_damaged_copies_of_generated_files(target, damage, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", SEEDS[target](), target)
    unread, _, _, ran = damage("quick", target, COPIES[target], seeds)
    # Damage that always stopped in the parser, or never did, would test little.
    assert min(unread, ran) > COPIES[target] / 10


def wide_convolution(**attributes):
    nodes = [
        make_node("DequantizeLinear", ["x", "scale"], ["real_x"]),
        make_node("DequantizeLinear", ["w", "scale"], ["real_w"]),
        make_node("Conv", ["real_x", "real_w"], ["real_y"], **attributes),
        make_node("QuantizeLinear", ["real_y", "scale", "zero"], ["y"]),
    ]
    constants = {"w": np.ones((1, 1, 2, 2), np.int8), "scale": np.float32(0.1), "zero": np.int16(0)}
    return make_model(nodes, {"x": np.zeros((1, 1, 2, 2), np.int16)}, constants)


def running_sum_of_halves():
    """It is unrolled, and must still round after each step if it is normalized again."""
    step = make_model([make_node("Add", ["a", "b"], ["y"])], dict.fromkeys("ab", np.zeros(64, np.float16)))
    scan = make_node("Scan", ["x", "terms"], ["y"], body=step.graph, num_scan_inputs=1)
    terms = np.linspace(1, 3, 3 * 64).reshape(3, 64).astype(np.float16)
    return make_model([scan], {"x": np.zeros(64, np.float16)}, {"terms": terms})


#: Each once led to a fault that only a sanitizer or a trial shows.
FINDINGS = {
    "mirroring_pad": one_node("Pad", [np.zeros((3, 4), np.int16), np.int64([1, 1, 1, 1])], mode="reflect")[0],
    "attention_without_keys": make_model(
        [make_node("Attention", ["q", "k", "k"], ["y"], q_num_heads=3, kv_num_heads=3)],
        {"q": np.zeros((2, 4, 24), np.float32)},
        {"k": np.zeros((2, 0, 24), np.float32)},
        opset=23,
    ),
    "running_sum_of_halves": running_sum_of_halves(),
    "longest_strides": wide_convolution(strides=[2**31 - 1] * 2),
}


@pytest.mark.parametrize("name", FINDINGS)
def test_a_model_that_found_a_fault_passes_through_every_tool(name, program, tmp_path):
    (tmp_path / "model").write_bytes(FINDINGS[name].SerializeToString())
    assert program("none", tmp_path / "model") == "ran\n"


def target_of(model):
    if model.suffix == ".onnx":
        return "onnx"
    return "compressed" if re.search(rb"TFLM_DECODE|COMPRESSION_METADATA", model.read_bytes()) else "tflite"


@pytest.mark.skipif("REQUANT_DAMAGE" not in os.environ, reason="takes minutes; ./dev fuzz corpus runs it")
@pytest.mark.parametrize("target", CORPUS_COPIES)
def test_damaged_copies_of_corpus_models(target, damage, corpus):
    models = sorted([*corpus.rglob("*.onnx"), *corpus.rglob("*.tflite")])
    chosen = [model for model in models if target_of(model) == target]
    unread, _, only_compiled, ran = damage("real", target, CORPUS_COPIES[target], chosen)
    assert only_compiled == 0
    assert min(unread, ran) > CORPUS_COPIES[target] / 10
