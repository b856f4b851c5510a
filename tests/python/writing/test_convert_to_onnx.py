"""What `convert` writes as ONNX is valid, runs in ONNX Runtime, and computes what the original does."""

import json
import zlib

import numpy as np
import onnx
import pytest

from support import onnx_cases, tflite_cases
from support.onnx_conversions import (
    assert_layers_within_one_step,
    convert_to_onnx,
    onnx_layers,
    saved,
    tflite_layers,
)
from support.qdq_generator import RandomGraph
from support.stateful_models import circular_buffer, initializer, lstm, sliding_window, svdf
from support.suite import SLOW, slow
from support.tflite_conversion import assert_near
from support.tflite_models import RandomModel
from support.tflite_networks import RandomNetwork


@pytest.fixture
def convert(requant_cli, tmp_path):
    def run(model, inputs=(), flags=(), check=True):
        feeds = []
        for index, values in enumerate(inputs):
            np.save(tmp_path / f"input_{index}.npy", values)
            feeds += ["-i", tmp_path / f"input_{index}.npy"]
        return convert_to_onnx(
            requant_cli, tmp_path, model, *feeds, "--values", "stored", *flags, check=check
        )

    return run


@pytest.fixture
def integer_share(requant_cli, tmp_path):
    return lambda model: json.loads(requant_cli("inspect", saved(model, tmp_path), "--json").stdout)[
        "integer_share"
    ]


def assert_same_bytes_in_requant(converted):
    check = converted.report["check"]
    assert check["runs"] == 1
    assert [output for output in check["outputs"] if output["differing"]] == []
    assert converted.report["departures"] == []


@pytest.mark.parametrize("case", tflite_cases.CASES, ids=lambda case: case.name)
def test_a_tflite_operator_stays_within_one_step(case, convert, run_model):
    builder = RandomModel(zlib.crc32(case.name.encode()))
    for _ in range(8 if SLOW else 2):
        case.add(builder)
    model = builder.build()
    converted = convert(model, builder.feeds)
    expected = run_model(model, builder.feeds, "--threads", 1)
    # Whatever is not exact must be reported, and so must the two 16-bit forms that may be further off.
    said = " ".join(each["what"] for each in converted.report["departures"])
    steps = 64 if "dozens of steps" in said else 16 if "several steps" in said else 1 if said else 0
    assert steps <= 1 or (case.element == "int16" and case.operator in ("SOFTMAX", "SQUARED_DIFFERENCE"))
    # QUANTIZE also rescales to int32.
    wide_steps = steps if case.operator == "QUANTIZE" else 0
    for run in (converted.run, converted.run_optimized):
        assert_near(run(builder.feeds), expected, "ONNX Runtime", steps, wide_steps=wide_steps)
    for output, want in zip(converted.report["check"]["outputs"], expected, strict=True):
        assert output["max_difference"] <= steps or want.dtype.kind == "f"


@pytest.mark.parametrize("seed", range(300 if SLOW else 16))
def test_a_random_tflite_network_keeps_its_layers_and_has_no_transposes_inside(
    seed, convert, run_model, integer_share
):
    network = RandomNetwork(seed)
    model = network.build()
    # With this seed, single steps change more of an ARG_MAX than `convert` allows.
    flags = ["--accept-difference"] if seed == 97 else []
    converted = convert(model, network.feeds, flags)
    layers = tflite_layers(run_model, model, network.feeds)
    assert_layers_within_one_step(converted.model, layers, network.feeds)
    converted.run_optimized(network.feeds)
    assert converted.operators.count("Transpose") <= len(network.graph.inputs) + len(network.graph.outputs)
    assert integer_share(converted.path) == 1


STATEFUL = {
    "lstm-int8": lambda model: lstm(model, "int8", "int8"),
    "lstm-int16": lambda model: lstm(model, "int16", "int8"),
    "lstm-float": lambda model: lstm(model, "float32", "float32", True),
    "svdf-int8": lambda model: svdf(model, "int8", "int8", "int8"),
    "svdf-int16-state": lambda model: svdf(model, "int8", "int8", "int16"),
    "svdf-hybrid": lambda model: svdf(model, "float32", "int8", "int8"),
    "variables": lambda model: sliding_window(model, "int8", initializer(model)),
    "circular-buffer": circular_buffer,
}


@pytest.mark.parametrize("seed", range(10 if SLOW else 1))
@pytest.mark.parametrize("name", STATEFUL)
def test_state_becomes_inputs_and_outputs(name, seed, requant_cli, tmp_path, run_model):
    builder = RandomModel(seed)
    STATEFUL[name](builder)
    converted = convert_to_onnx(requant_cli, tmp_path, builder.build())
    graph = converted.model.graph
    states = len(graph.input) - len(builder.graph.inputs)
    assert (
        states == len(graph.output) - len(builder.graph.outputs) == len(converted.departures("interface")) > 0
    )
    assert [port.type for port in graph.input[-states:]] == [port.type for port in graph.output[-states:]]

    check = converted.report["check"]
    assert check["runs"] > 1
    # An LSTM feeds its roundings back, so they add up. For 16 bits, this is one step of 8.
    bound = {"lstm-int8": 3, "lstm-int16": 256, "lstm-float": 1e-5, "svdf-hybrid": 1e-5}.get(name, 1)
    assert max(output["max_difference"] for output in check["outputs"]) <= bound

    types = [port.type.tensor_type for port in graph.input[-states:]]
    inputs = builder.feeds + [
        np.zeros(
            [dim.dim_value for dim in each.shape.dim], onnx.helper.tensor_dtype_to_np_dtype(each.elem_type)
        )
        for each in types
    ]
    assert_near(
        converted.run(inputs),
        run_model(converted.path, inputs, "--threads", 1),
        "ONNX Runtime",
        max(1, bound),
    )
    converted.run_optimized(inputs)


@pytest.mark.parametrize("seed", range(200 if SLOW else 12))
def test_a_random_qdq_graph_gives_the_same_bytes(seed, convert, run_model):
    graph = RandomGraph(seed)
    model = graph.model()
    converted = convert(model, graph.inputs)
    assert_same_bytes_in_requant(converted)
    assert converted.model.graph.input == model.graph.input
    assert_layers_within_one_step(converted.model, onnx_layers(run_model, model, graph.inputs), graph.inputs)


@pytest.mark.parametrize("name", onnx_cases.CASES)
def test_a_fused_or_old_operator_becomes_standard_ones(name, convert, run_model):
    model, inputs = onnx_cases.CASES[name]
    converted = convert(model, inputs.values())
    assert_same_bytes_in_requant(converted)
    assert {node.domain for node in converted.model.graph.node} == {""}
    assert_near(converted.run(inputs.values()), run_model(model, inputs, "--threads", 1), "ONNX Runtime")


def assert_within_one_rounding(converted, model, expected):
    """For the one departure that the manual allows, from a model in half precision."""
    assert len(converted.report["departures"]) == 1
    half = model.graph.output[0].type.tensor_type.elem_type
    last_place = {onnx.TensorProto.FLOAT16: 2**-10, onnx.TensorProto.BFLOAT16: 2**-7}[half]
    for output, want in zip(converted.report["check"]["outputs"], expected, strict=True):
        assert output["max_difference"] <= last_place * np.abs(want).max()


@pytest.mark.parametrize(
    ("opset", "body"), [(24, "k = Constant<value_ints = [2]>() v, y = TopK(h, k)"), (28, "v, y = Unique(h)")]
)
def test_bfloat16_gets_an_opset_that_allows_it(opset, body, convert):
    text = f"""<ir_version: 12, opset_import: ["": {opset}]> g (float[4] x) => (int64[n] y)
        {{ h = Cast<to = 16>(x) {body} }}"""
    converted = convert(onnx.parser.parse_model(text), [np.float32([3, 1, 4, 1])])
    assert converted.opset == opset
    assert_same_bytes_in_requant(converted)


@slow
@pytest.mark.parametrize("part", range(8))
def test_each_node_test_of_onnx_gives_the_same_bytes(part, convert):
    from reading.test_onnx_nodes import CLAIMED, as_array, with_byte_ports

    failures = {}
    for case in CLAIMED[part::8]:
        try:
            converted = convert(with_byte_ports(case.model), map(as_array, case.data_sets[0][0]))
            if "rounded to half precision" in str(converted.report["departures"]):
                assert_within_one_rounding(converted, case.model, map(as_array, case.data_sets[0][1]))
            else:
                assert_same_bytes_in_requant(converted)
        except Exception as error:
            failures[case.name] = str(error)[:200]
    assert not failures, "\n".join(f"{name}: {error}" for name, error in failures.items())


def corpus_cases(corpus, kind, *tags):
    for path in sorted((corpus / kind).glob("*/case.json")):
        if set(tags) & set(json.loads(path.read_text())["tags"]):
            count = len(list(path.parent.glob("set0/input_*.npy")))
            yield (
                path.parent / f"model.{kind}",
                [np.load(path.parent / f"set0/input_{i}.npy") for i in range(count)],
            )


@pytest.mark.parametrize(
    "tag", ["tiny", pytest.param("vision", marks=slow), pytest.param("single-op", marks=slow)]
)
def test_public_tflite_models_keep_each_layer(tag, corpus, convert, run_model, integer_share):
    cases = list(corpus_cases(corpus, "tflite", tag))
    assert cases
    for path, inputs in cases:
        converted = convert(path, inputs)
        converted.run_optimized(inputs)
        assert_layers_within_one_step(
            converted.model, tflite_layers(run_model, path.read_bytes(), inputs), inputs
        )
        graph = converted.model.graph
        assert converted.operators.count("Transpose") <= len(graph.input) + len(graph.output), path
        # A layer whose shape an input's values decide has no figure, but its copy keeps the declared shape.
        share = integer_share(path)
        assert integer_share(converted.path) == pytest.approx(1 if share is None else share, abs=1e-3), path


@slow
@pytest.mark.parametrize(
    "tag", ["qdq", "published", "qoperator", "dynamic", "weight-only", "float", "regression"]
)
def test_public_onnx_models_give_the_same_bytes(tag, corpus, convert):
    cases = list(corpus_cases(corpus, "onnx", tag))
    assert cases
    for path, inputs in cases:
        # The checker insists on ranks, which a few of the originals lack.
        graph = onnx.load(path, load_external_data=False).graph
        ranked = all(port.type.tensor_type.HasField("shape") for port in graph.input)
        converted = convert(path, inputs, check=ranked)
        assert_same_bytes_in_requant(converted)
        converted.run_optimized(inputs)
