"""The Ethos-U targets against Vela, the compiler that decides what runs on those NPUs."""

import json
import random

import numpy as np
import pytest

import requant
from support.onnx_models import parsed
from support.suite import ROOT, SLOW
from support.tflite_cases import CASES
from support.tflite_models import ModelBuilder, RandomModel, Spec, options, run_micro, schema
from support.vela import left_on_cpu, operators_of

TARGETS = ["ethos-u55", "ethos-u65", "ethos-u85"]
#: Parts of Vela's reasons, and of the sentences in which `explain` says that it cannot check them.
UNCHECKED = {
    "missing quantization parameters": "an empty record of quantization",
    "bias with type:Int16": "a bias in 16 bits",
    "!= batch_dims: 1": "past its batch axes",
    "!= batch_dims: 2": "past its batch axes",
}
INTEGER_CASES = [case for case in CASES if case.element in ("int8", "uint8", "int16")]


def with_named_tensors(path, folder):
    """Operators are known by their outputs' names, and some files have none."""
    builder = ModelBuilder()
    builder.model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    tensors = builder.model.subgraphs[0].tensors
    if len({tensor.name for tensor in tensors}) == len(tensors):
        return path
    for index, tensor in enumerate(tensors):
        tensor.name = f"t{index}"
    (folder / "named.tflite").write_bytes(builder.build())
    return folder / "named.tflite"


def disagreements(path, target, folder):
    """None if Vela fails. An operator that needs a repair is refused as it stands."""
    path = with_named_tensors(path, folder)
    theirs = left_on_cpu(path, target, folder)
    if theirs is None:
        return None
    report = requant.explain(path, target)
    listed = {name for part in report["partitions"] for name in part["nodes"]}
    refused = {name for part in report["partitions"] if part["backend"] == "cpu" for name in part["nodes"]}
    refused |= {name for repair in report["repairs"] for name in repair["nodes"]}
    reasons = {each["node"]: each["reason"] for each in report["refused"]}
    assert any("vanish" in rule for rule in report["unchecked"])
    for reason, rule in UNCHECKED.items():
        assert any(rule in each for each in report["unchecked"])
        listed -= {name for name in theirs if reason in theirs[name]}
    return [
        f"{builtin} {name!r} on {target}: {reasons.get(name, 'Vela refuses it')}"
        for name, builtin in operators_of(path).items()
        if name in listed and (name in refused) != (name in theirs)
    ]


@pytest.mark.parametrize("target", TARGETS)
def test_random_graphs_get_velas_verdicts(target, tmp_path):
    found = []
    for seed in range(500 if SLOW else 12):
        rng, model = random.Random(f"{target} {seed}"), RandomModel(seed)
        for _ in range(3):
            rng.choice(INTEGER_CASES if rng.random() < 0.8 else CASES).add(model)
        (tmp_path / "model.tflite").write_bytes(model.build())
        found.append(disagreements(tmp_path / "model.tflite", target, tmp_path))
    assert found.count(None) < 0.4 * len(found)
    assert [(seed, each) for seed, each in enumerate(found) if each] == []


@pytest.mark.parametrize("target", TARGETS[::2])
def test_the_corpus_gets_velas_verdicts(target, corpus, tmp_path):
    cases = sorted(corpus.glob("tflite/*/case.json"))
    names = ["kws_ref_model", "micro_speech_quantized", "keyword_scrambled_8bit", "trained_lstm_int8"]
    if SLOW:
        tags = {path.parent.name: json.loads(path.read_text())["tags"] for path in cases}
        # Vela does not decode compressed weights, and one model has been through it already.
        names = [name for name in tags if "compressed" not in tags[name] and not name.endswith("_vela")]
    found = {
        name: disagreements(corpus / "tflite" / name / "model.tflite", target, tmp_path) for name in names
    }
    assert list(found.values()).count(None) <= 0.25 * len(found)
    assert {name: each for name, each in found.items() if each} == {}


def awkward_model():
    model = RandomModel(1)
    x = model.feed(Spec("int8", [1, 18, 18, 4], 0.05, 3))
    same = {
        "padding": schema.Padding.SAME,
        "strideW": 4,
        "strideH": 4,
        "dilationWFactor": 1,
        "dilationHFactor": 1,
    }
    for name, shape, table in [
        ("CONV_2D", [4, 5, 5, 4], options("Conv2D", **same)),
        ("DEPTHWISE_CONV_2D", [1, 5, 5, 4], options("DepthwiseConv2D", depthMultiplier=1, **same)),
    ]:
        weights = model.constant(Spec("int8", shape, 0.01), model.rng.integers(-127, 128, shape))
        bias = model.constant(Spec("int32", [4], 0.0005), [5, -90, 0, 700])
        model.emit(name, [x, weights, bias], Spec("int8", [1, 5, 5, 4], 0.5, -4), table)
    batch = model.feed(Spec("int8", [2, 3, 5, 4], 0.05, 3))
    model.emit("MEAN", [batch, model.integers([1, 2])], Spec("int8", [2, 4], 0.02, 1), options("Reducer"))
    return model


def test_convert_repairs_what_vela_refuses_without_changing_a_byte(requant_cli, tmp_path):
    model = awkward_model()
    before, after = tmp_path / "before.tflite", tmp_path / "after.tflite"
    before.write_bytes(model.build())
    assert len(left_on_cpu(before, "ethos-u55", tmp_path)) == 3
    repairs = {each["repair"] for each in requant.explain(before, "ethos-u55")["repairs"]}
    assert repairs == {"stride-by-slicing", "mean-in-one-batch"}
    done = requant_cli("convert", before, "-o", after, "--target", "ethos-u55")
    assert done.returncode == 0, done.stderr
    assert left_on_cpu(after, "ethos-u55", tmp_path) == {}
    for ours, theirs in zip(
        run_micro(after.read_bytes(), model.feeds), run_micro(model.build(), model.feeds), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_an_onnx_model_is_judged_like_the_file_that_it_converts_to(tmp_path):
    requant.convert(ROOT / "examples/digits/digits.tflite", tmp_path / "digits.onnx")
    report = requant.explain(tmp_path / "digits.onnx", "ethos-u55")
    assert report["offloaded_share"] == 1
    assert left_on_cpu(ROOT / "examples/digits/digits.tflite", "ethos-u55", tmp_path) == {}


@pytest.mark.parametrize(
    ("shape", "node"),
    [
        ((1, 4, 8), "k = DequantizeLinear(w, s, z) b = ConvTranspose<strides = [2]>(a, k)"),
        ((1, 4, 300), "b = MaxPool<kernel_shape = [300]>(a)"),
        (
            (1, 4, 8, 8),
            'b = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(a, , twice)',
        ),
    ],
)
def test_an_onnx_model_is_judged_as_it_will_be_written(shape, node, tmp_path):
    constants = {
        "s": np.float32(0.1),
        "z": np.int8(0),
        "w": np.ones((4, 4, 3), np.int8),
        "twice": np.float32([1, 1, 2, 2]),
    }
    nodes = f"a = DequantizeLinear(x, s, z) {node} y = QuantizeLinear(b, s, z)"
    (tmp_path / "model.onnx").write_bytes(
        parsed(nodes, {"x": np.zeros(shape, np.int8)}, constants).SerializeToString()
    )
    requant.convert(tmp_path / "model.onnx", tmp_path / "model.tflite")
    for name in ("model.onnx", "model.tflite"):
        assert requant.explain(tmp_path / name, "ethos-u55")["refused"] == []


@pytest.mark.parametrize("scales", [(1, 1, 2), (1, 2, 1), (1, 1, 1, 2), (1, 1, 3, 3)])
def test_a_resize_is_judged_alike_in_both_formats(scales, tmp_path):
    nodes = """a = DequantizeLinear(x, s, z)
        b = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(a, , scales)
        y = QuantizeLinear(b, s, z)"""
    constants = {"s": np.float32(0.1), "z": np.int8(0), "scales": np.float32(scales)}
    model = parsed(nodes, {"x": np.zeros((1, 4, 8, 8)[: len(scales)], np.int8)}, constants)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    requant.convert(tmp_path / "model.onnx", tmp_path / "model.tflite")
    first, second = (requant.explain(tmp_path / name, "ethos-u55") for name in ("model.onnx", "model.tflite"))
    assert len(first["refused"]) == len(second["refused"])
