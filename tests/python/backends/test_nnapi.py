"""The NNAPI back end through the command, on the mock. Nothing here runs on Android."""

import itertools
import json
import zlib

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnx import helper

from support.nnapi_mock import UnderCommand, find_mock
from support.onnx_models import make_model, parsed, run_in_onnx_runtime
from support.qdq_generator import RandomGraph
from support.qdq_layers import steps_from_oracle
from support.suite import slow
from support.tflite_cases import CASES
from support.tflite_models import RandomModel


@pytest.fixture
def nnapi(requant_bin, requant_cli, monkeypatch, tmp_path):
    mock = UnderCommand(find_mock(requant_bin), requant_cli, monkeypatch, tmp_path)
    yield mock
    mock.assert_no_fault()


def backends(report):
    return [partition["backend"] for partition in report["partitions"]]


def arrays(folder, stem):
    return [np.load(folder / f"{stem}_{k}.npy") for k in range(len(list(folder.glob(f"{stem}_*.npy"))))]


def steps_between(found, expected):
    return max(int(np.abs(a.astype(np.int64) - b).max()) for a, b in zip(found, expected, strict=True))


PARAMETERS = {"scale": np.float32(0.003), "zero": np.uint8(1)}
LINEAR = {"mode": "linear", "coordinate_transformation_mode": "asymmetric"}


def quantized_resize(x, y, sizes, **attributes):
    return [
        helper.make_node("DequantizeLinear", [x, "scale", "zero"], [f"{y}/in"], "dequantize"),
        helper.make_node("Resize", [f"{y}/in", "", "", sizes], [f"{y}/out"], "resize", **attributes),
        helper.make_node("QuantizeLinear", [f"{y}/out", "scale", "zero"], [y], "quantize"),
    ]


def picture(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def test_a_quantized_resize_reaches_nnapi_as_one_operation(nnapi, run_model, tmp_path):
    inputs = {"x": picture(1, 3, 64, 64)}
    constants = {**PARAMETERS, "sizes": np.int64([1, 3, 32, 32])}
    model = make_model(quantized_resize("x", "y", "sizes", **LINEAR), inputs, constants)
    onnx.save(model, tmp_path / "model.onnx")
    (partition,) = nnapi.explain(tmp_path / "model.onnx", 29)["partitions"]
    assert (partition["backend"], sorted(partition["nodes"])) == (
        "nnapi",
        ["dequantize", "quantize", "resize"],
    )
    assert steps_between(run_model(model, inputs, *nnapi.flags), run_in_onnx_runtime(model, inputs)) == 0
    assert nnapi.logged("compile") == [["RESIZE_BILINEAR/u8"]]


@pytest.mark.parametrize("float_first", [True, False])
def test_a_float_and_a_quantized_resize_in_a_fresh_process(nnapi, run_model, float_first):
    constants = {**PARAMETERS, "first": np.int64([1, 2, 10, 9]), "second": np.int64([1, 2, 7, 13])}
    if float_first:
        inputs = {"x": picture(1, 2, 5, 6) * np.float32(0.00293)}
        nodes = [
            helper.make_node("Resize", ["x", "", "", "first"], ["f"], **LINEAR),
            helper.make_node("QuantizeLinear", ["f", "scale", "zero"], ["q"]),
            *quantized_resize("q", "y", "second", **LINEAR),
        ]
        operations = ["RESIZE_BILINEAR/f32", "QUANTIZE/f32", "RESIZE_BILINEAR/u8"]
    else:
        inputs = {"x": picture(1, 2, 5, 6)}
        nodes = [
            *quantized_resize("x", "q", "first", **LINEAR),
            helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["f"]),
            helper.make_node("Resize", ["f", "", "", "second"], ["y"], **LINEAR),
        ]
        operations = ["RESIZE_BILINEAR/u8", "DEQUANTIZE/u8", "RESIZE_BILINEAR/f32"]
    model = make_model(nodes, inputs, constants)
    (found,), (expected,) = run_model(model, inputs, *nnapi.flags), run_in_onnx_runtime(model, inputs)
    np.testing.assert_allclose(found.astype(float), expected, rtol=0, atol=1 if float_first else 0.003001)
    assert nnapi.logged("compile") == [operations]


def test_sizes_given_at_run_time_are_refused_until_they_are_known(nnapi, run_model, tmp_path):
    inputs = {"x": picture(1, 2, 5, 6), "sizes": np.int64([1, 2, 10, 12])}
    model = make_model(quantized_resize("x", "y", "sizes"), inputs, PARAMETERS)
    onnx.save(model, tmp_path / "model.onnx")
    refused = nnapi.explain(tmp_path / "model.onnx", 30)["refused"]
    assert ("resize", "fixed-shapes") in [(each["node"], each["rule"]) for each in refused]
    assert steps_between(run_model(model, inputs, *nnapi.flags), run_in_onnx_runtime(model, inputs)) == 0


@pytest.mark.parametrize("seeds", [range(15), pytest.param(range(15, 300), marks=slow)])
def test_each_layer_of_a_random_graph_is_near_onnx_runtime(nnapi, run_model, seeds):
    for seed in seeds:
        graphs = map(RandomGraph, itertools.count(seed * 100))
        graph = next(each for each in graphs if each.dtype in (np.uint8, np.int8))
        nnapi.reset(f"level={(27, 29, 30)[seed % 3]}")
        steps = steps_from_oracle(run_model, graph.model(), graph.inputs, *nnapi.flags)
        assert max(steps.values()) <= 1, (seed, steps)
        assert nnapi.logged("run") or seed % 3 == 0, seed


@slow
@pytest.mark.parametrize("level", [28, 30])
def test_each_tflite_operator_is_within_one_step_of_cpu(nnapi, run_model, level):
    nnapi.reset(f"level={level}")
    for case in CASES:
        if case.element not in ("int8", "uint8", "float32"):
            continue
        builder = RandomModel(zlib.crc32(case.name.encode()))
        for _ in range(8):
            case.add(builder)
        model = builder.build()
        found = run_model(model, builder.feeds, *nnapi.flags)
        for a, b in zip(found, run_model(model, builder.feeds, "--threads", 1), strict=True):
            limit = 1e-4 * max(1, np.abs(b).max(initial=0)) if b.dtype.kind == "f" else 1
            np.testing.assert_allclose(
                a.astype(float), b.astype(float), rtol=0, atol=limit, err_msg=case.name
            )
    assert len(nnapi.logged("run")) > 50


def test_the_command_explains_what_is_missing_or_fails(nnapi, requant_cli, digits, monkeypatch):
    run = ("run", digits / "digits.tflite", "-i", digits / "seven.png", *nnapi.flags)
    nnapi.reset("fail=Compilation_finish")
    fallen_back = requant_cli(*run)
    assert fallen_back.stdout == requant_cli(*run[:4]).stdout
    assert "stays on cpu: ANeuralNetworksCompilation_finish failed" in fallen_back.stderr
    failed = requant_cli(*run, "--option", "on-failure=error")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "ANeuralNetworksCompilation_finish failed with OP_FAILED" in failed.stderr

    monkeypatch.setenv("REQUANT_NNAPI_LIBRARY", str(digits / "absent.so"))
    missing = requant_cli(*run)
    assert missing.returncode == 1
    assert "cannot load NNAPI" in missing.stderr
    assert backends(nnapi.explain(digits / "digits.tflite", 30)) == ["nnapi"]
    assert "27 to 31" in requant_cli("explain", digits / "digits.tflite", "--target", "nnapi:26").stderr


# The operator and the rule of each refusal.
REFUSED = {
    "concat_int16_different_scales": {("Concat", "element-type"), ("QuantizeLinear", "element-type")},
    "concat_int16_different_scales_last_axis": {
        ("Concat", "element-type"),
        ("QuantizeLinear", "element-type"),
    },
    "resize_linear_half_pixel_fractional_scales_unequal": {("Resize", "resize-coordinates")},
    "unit_shared_dq_float_consumer": {("Sin", "operator")},
}


@pytest.mark.parametrize("family", ["resize", "pad", "concat", "unit"])
def test_the_small_cases_of_the_corpus_are_taken_whole(nnapi, run_model, corpus, family):
    cases = sorted((corpus / "onnx").glob(f"{family}_*"))
    assert cases
    for case in cases:
        report = nnapi.explain(case / "model.onnx", 30)
        assert {(each["op"], each["rule"]) for each in report["refused"]} == REFUSED.get(case.name, set())
        rule = json.loads((case / "case.json").read_text())["compare"]
        limits = {"rtol": 0, "atol": 0} if rule == "exact" else rule
        for data in sorted(case.glob("set*")):
            nnapi.reset("level=30")
            found = run_model(case / "model.onnx", arrays(data, "input"), *nnapi.flags)
            for a, b in zip(found, arrays(data, "output"), strict=True):
                np.testing.assert_allclose(a.astype(float), b.astype(float), err_msg=case.name, **limits)
            if case.name not in REFUSED:
                assert (backends(report), len(nnapi.logged("run"))) == (["nnapi"], 1), case.name


def with_layers_exposed(path, cut):
    """The TFLite model with each operator's result as an output. If `cut`, its readers get a new input."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    model.signatureDefs = None
    (graph,) = model.subgraphs
    graph.outputs = [int(operator.outputs[0]) for operator in graph.operators]
    if cut:
        given = {result: len(graph.tensors) + k for k, result in enumerate(graph.outputs)}
        graph.tensors += [graph.tensors[result] for result in graph.outputs]
        graph.inputs = [*graph.inputs, *given.values()]
        for operator in graph.operators:
            operator.inputs = [given.get(operand, operand) for operand in operator.inputs]
    builder = flatbuffers.Builder(path.stat().st_size)
    builder.Finish(model.Pack(builder), b"TFL3")
    return builder.Output()


NETWORKS = [
    "ad01_int8",
    "kws_ref_model",
    "pretrainedResnet_quant",
    "vww_96_int8",
    "mobilenet_v2_1.0_224_quant",
    "tf2_mobilenet_v2_1.0_224_ptq",
]


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_is_within_one_step_of_cpu_at_each_layer(nnapi, run_model, corpus, name):
    path = corpus / "tflite" / name / "model.tflite"
    inputs = arrays(path.parent / "set0", "input")
    layers = run_model(with_layers_exposed(path, cut=False), inputs, "--threads", 1)
    apart = with_layers_exposed(path, cut=True)
    for level in (27, 30):
        report = nnapi.explain(path, level)
        assert level == 27 or backends(report) == ["nnapi"]
        for each in report["refused"]:
            assert "needs NNAPI level 29, and this is level 27" in each["reason"]

        nnapi.reset(f"level={level}")
        (whole,) = run_model(path, inputs, *nnapi.flags)
        assert len(nnapi.logged("run")) == backends(report).count("nnapi") > 0, level
        assert (whole.shape, whole.argmax()) == (layers[-1].shape, layers[-1].argmax()), level
        (checked,) = run_model(path, inputs, *nnapi.checked, "--option", "on-failure=error")
        np.testing.assert_array_equal(checked, whole)
        assert steps_between([whole], layers[-1:]) <= len(layers), level
        assert steps_between(run_model(apart, inputs + layers, *nnapi.flags), layers) <= 1, level


def test_a_driver_that_failed_once_is_asked_again(nnapi, requant_cli, digits, tmp_path):
    arguments = ("run", digits / "digits.tflite", "-i", digits / "seven.png", *nnapi.checked)
    arguments += ("--option", f"cache={tmp_path}")
    nnapi.reset("fail=Compilation_finish")
    assert "fails at" in requant_cli(*arguments).stderr
    nnapi.reset("")
    assert "fails at" not in requant_cli(*arguments).stderr


def test_layers_that_share_weights_share_an_operand(nnapi, run_model, monkeypatch):
    inputs = {"x0": np.ones((1, 512), np.float32)}
    nodes = " ".join(f"x{i + 1} = MatMul(x{i}, w)" for i in range(50))
    model = parsed(nodes, inputs, {"w": np.eye(512, dtype=np.float32)}, outputs=["x50"])
    monkeypatch.setenv("REQUANT_LIMITS", "memory=16MiB")
    assert (run_model(model, inputs, *nnapi.flags, "--no-fallback")[0] == 1).all()
