"""`requant compare` on masks and scales that erase a tensor, and what its verdict says."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import CalibrationDataReader, quantize_static

from support.compared_models import Quantizer, node, quantized
from support.comparing import FLOAT, RANGES, Compare, int8
from support.onnx_models import make_model, parsed

LOWEST = np.finfo(np.float32).min
RANDOM = np.random.default_rng(0)
SAMPLES = {
    "x": RANDOM.normal(size=(8, 1, 12, 16)).astype(np.float32),
    "keep": np.arange(12) < RANDOM.integers(6, 13, (8, 1, 1, 1)),
}


@pytest.fixture
def compare(requant_cli, tmp_path):
    return Compare(requant_cli, tmp_path)


def attention(mask, blocks=2, form="Add"):
    rng = np.random.default_rng(1)
    constants = {"zero": np.float32(0), "mask": np.float32(mask)}
    nodes, x = [node("Where", ["keep", "zero", "mask"], "bias")] if form == "Add" else [], "x"
    for k in range(blocks):
        for part in "qkv":
            constants[f"{part}{k}_w"] = rng.normal(0, 0.15, (16, 16)).astype(np.float32)
            nodes.append(node("MatMul", [x, f"{part}{k}_w"], f"{part}{k}"))
        operands = [f"scores{k}_out", "bias_out"] if form == "Add" else ["keep", f"scores{k}_out", "mask"]
        nodes += [
            node("Transpose", [f"k{k}_out"], f"kt{k}", perm=[0, 2, 1]),
            node("MatMul", [f"q{k}_out", f"kt{k}_out"], f"scores{k}"),
            node(form, operands, f"masked{k}"),
            node("Softmax", [f"masked{k}_out"], f"softmax{k}"),
            node("MatMul", [f"softmax{k}_out", f"v{k}_out"], f"mix{k}"),
            node("Add", [x, f"mix{k}_out"], f"sum{k}"),
        ]
        x = f"sum{k}_out"
    inputs = {name: values[0] for name, values in SAMPLES.items()}
    y = onnx.helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [1, 12, 16])
    return make_model(nodes, inputs, constants, [y], opset=17)


class Reader(CalibrationDataReader):
    def __init__(self):
        self.feeds = ({name: values[k] for name, values in SAMPLES.items()} for k in range(8))

    def get_next(self):
        return next(self.feeds, None)


@pytest.fixture
def quantize(tmp_path):
    """By ONNX Runtime's quantizer."""

    def run(model, **settings):
        onnx.save(model, tmp_path / "float.onnx")
        quantize_static(tmp_path / "float.onnx", tmp_path / "int8.onnx", Reader(), **settings)
        return onnx.load(tmp_path / "int8.onnx")

    return run


@pytest.fixture
def samples(tmp_path):
    np.savez(tmp_path / "samples.npz", **SAMPLES)
    return tmp_path / "samples.npz"


@pytest.mark.parametrize("form", ["Add", "Where"])
@pytest.mark.parametrize("mask", [-1e4, -1e9, LOWEST])
def test_every_masked_tensor_is_named_and_ranks_first(compare, quantize, samples, mask, form):
    model = attention(mask, 6, form)
    report = compare(model, quantize(model), data=samples)
    first = report["layers"][:6]
    # The quantizer gives a Where's operand the scale of its result.
    erased = "masked" if form == "Add" else "scores"
    assert {layer["baseline_tensor"] for layer in first} == {f"{erased}{k}_out" for k in range(6)}
    for layer in first:
        assert layer["cause"] == "mask-in-range"
        assert f"a mask of {mask:.3g} " in layer["reason"]
        assert max(layer["own_snr_db"], layer["total_snr_db"]) < 10
    assert "A scale erases 6 tensors" in report["verdict"]


@pytest.mark.parametrize("form", ["Add", "Where"])
def test_both_remedies_for_a_mask_recover_the_output(compare, quantize, samples, form):
    model = attention(LOWEST, form=form)
    broken = compare(model, quantize(model), data=samples)
    assert broken["outputs"][0]["snr_db"] < 15
    assert broken["layers"][0]["remedy"].endswith("(requant quantize --data SAMPLES)")
    milder = float(re.match(r"make the mask (-\d+) and calibrate again", broken["layers"][0]["remedy"])[1])
    named = broken["layers"][0]["baseline_tensor"].removesuffix("_out")[:-1]
    excluded = [f"{name}{k}" for name in {named, "masked", "softmax"} for k in range(2)]
    for mended in (quantize(attention(milder, form=form)), quantize(model, nodes_to_exclude=excluded)):
        report = compare(model, mended, data=samples)
        assert report["outputs"][0]["snr_db"] > 28
        assert min(layer["effect_snr_db"] for layer in report["layers"]) > 28
        assert "erases" not in report["verdict"]


def with_constants(model, change):
    for tensor in model.graph.initializer:
        values = change(tensor.name, numpy_helper.to_array(tensor))
        tensor.CopyFrom(numpy_helper.from_array(np.asarray(values), tensor.name))
    return model


def test_a_range_that_lets_masked_positions_through_is_clipping(compare, quantize, samples):
    model = attention(LOWEST, 1)
    changes = {"masked0_out_scale": np.float32(0.05), "masked0_out_zero_point": np.int8(-110)}
    report = compare(model, with_constants(quantize(model), changes.get), data=samples)
    worst = report["layers"][0]
    assert (worst["baseline_tensor"], worst["cause"]) == ("masked0_out", "clipped-range")


def test_a_mask_that_the_samples_lack_still_erases(compare, quantize, tmp_path):
    model = attention(LOWEST)
    np.savez(tmp_path / "full.npz", x=SAMPLES["x"], keep=np.ones_like(SAMPLES["keep"]))
    report = compare(model, quantize(model), data=tmp_path / "full.npz")
    assert {(layer["node"], layer["cause"]) for layer in report["layers"][:2]} == {
        ("masked0", "erased"),
        ("masked1", "erased"),
    }


@pytest.mark.parametrize("scale", [np.inf, np.nan])
@pytest.mark.parametrize("name", ["masked0_out_scale", "q0_w_scale"])
def test_a_scale_that_is_not_finite_is_refused(compare, quantize, samples, name, scale):
    model = attention(LOWEST)
    done = compare.attempt(
        model, with_constants(quantize(model), {name: np.float32(scale)}.get), data=samples
    )
    assert done.returncode == 1
    assert "expected a finite scale" in done.stderr
    assert name.removesuffix("_scale") in done.stderr


def test_the_range_that_is_advised_for_an_erased_tensor_recovers_the_output(compare):
    broken = compare(FLOAT, int8(stretch={"conv2": 1e4}))
    worst = broken["layers"][0]
    assert (worst["node"], worst["cause"]) == ("conv2", "erased")
    low, high = map(float, re.match(r"give it the range (\S+) to ([^;]+);", worst["remedy"]).groups())
    mended = Quantizer(FLOAT, {**RANGES, "conv2_out": (low, high)}).build()
    assert broken["outputs"][0]["snr_db"] < 15 < 30 < compare(FLOAT, mended)["outputs"][0]["snr_db"]


def chain(count, **faults):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1, 256)).astype(np.float32)
    nodes = [node("Add", [f"n{k - 1}_out" if k else "x", f"c{k}"], f"n{k}") for k in range(count)]
    constants = {f"c{k}": rng.normal(0, 0.1, 256).astype(np.float32) for k in range(count)}
    model = make_model(nodes, {"x": x}, constants, [f"n{count - 1}_out"])
    return (model, quantized(model, x, **faults)), x


def test_the_verdict_says_when_the_error_is_spread(compare):
    for stretch, is_spread in (({}, True), ({"n7": 30}, False)):
        models, x = chain(20, stretch=stretch)
        assert ("spread over many layers" in compare(*models, data=x)["verdict"]) == is_spread


def test_the_likeliest_culprit_has_the_largest_share(requant_cli, digits, tmp_path):
    rough = tmp_path / "rough.tflite"
    assert requant_cli("compress", digits / "digits.tflite", "-o", rough, "--bits", 2).returncode == 0
    done = requant_cli("compare", digits / "digits.tflite", rough, "--data", digits / "samples.npy", "--json")
    report = json.loads(done.stdout)
    largest = max(report["layers"], key=lambda layer: layer["effect_share"])
    assert largest is not report["layers"][0]
    assert f"likeliest culprit is '{largest['node']}'" in report["verdict"]


@pytest.mark.parametrize(("largest", "is_needed"), [(1, True), (100, False)])
def test_rounding_needs_no_remedy_only_while_the_outputs_are_good(
    compare, requant_cli, tmp_path, largest, is_needed
):
    """The two formats round the ties of an average differently."""
    x = np.int8([[[largest] * 8 + [0, 1] * 4]])
    nodes = [
        node("DequantizeLinear", ["x", "one", "zero"], "real"),
        node("AveragePool", ["real_out"], "pool", kernel_shape=[2], strides=[2]),
        node("QuantizeLinear", ["pool_out", "one", "zero"], "y"),
    ]
    model = make_model(nodes, {"x": x}, {"one": np.float32(1), "zero": np.int8(0)}, ["y_out"])
    onnx.save(model, tmp_path / "a.onnx")
    assert requant_cli("convert", tmp_path / "a.onnx", "-o", tmp_path / "b.tflite").returncode == 0
    worst = compare(model, tmp_path / "b.tflite", "--values", "stored", data=x)["layers"][0]
    assert worst["cause"] == "rounding-rule"
    assert ("none is needed" not in worst["remedy"]) == is_needed


def test_an_output_that_is_low_throughout_is_no_mask(compare):
    inputs = {"x": np.ones((1, 1), np.float32)}
    models = [parsed("y = Add(x, b)", inputs, {"b": np.float32(bias)}) for bias in (-2000, -900_000)]
    assert compare(*models, data=np.ones((4, 1, 1), np.float32))["outputs"][0]["snr_db"] < -50
