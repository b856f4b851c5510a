"""`requant compare`: which layers it blames, why, and what it pairs."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnx import helper
from PIL import Image

import stateful_models
from compared_models import (
    CONVOLUTIONS,
    Quantizer,
    calibrated_ranges,
    network,
    network_in_tflite,
    network_weights,
    node,
    pictures,
    quantized,
)
from onnx_models import make_model, run_in_onnx_runtime
from tflite_models import ModelBuilder, RandomModel, Spec, options, run_litert

WEIGHTS = network_weights()
SAMPLES = pictures(4)
FLOAT = network(WEIGHTS)
RANGES = calibrated_ranges(FLOAT, SAMPLES)
PRINT_PEAK = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0)[2].ru_maxrss)"


def int8(**faults):
    return Quantizer(FLOAT, RANGES, **faults).build()


def snr(wanted, found):
    return 10 * np.log10(np.sum(np.square(wanted)) / np.sum(np.square(np.subtract(found, wanted))))


def by_node(report):
    return {layer["node"]: layer for layer in report["layers"]}


@pytest.fixture
def saved(tmp_path):
    """Gives a path for a model or an array."""

    def save(item):
        path = tmp_path / f"file{len(list(tmp_path.iterdir()))}"
        if isinstance(item, np.ndarray):
            np.save(path, item)
            return path.with_suffix(".npy")
        if isinstance(item, bytes) or hasattr(item, "SerializeToString"):
            path.write_bytes(item if isinstance(item, bytes) else item.SerializeToString())
            return path
        return item

    return save


@pytest.fixture
def attempt(requant_cli, saved):
    def run(*arguments, data=SAMPLES):
        return requant_cli("compare", *map(saved, arguments), "--data", saved(data), "--threads", 1)

    return run


@pytest.fixture
def compare(attempt):
    def run(*arguments, data=SAMPLES):
        done = attempt(*arguments, "--json", data=data)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize("layer", ["conv0", "conv2", "add", "conv4", "dense"])
@pytest.mark.parametrize(("factor", "cause"), [(16, "unused-range"), (0.25, "clipped-range")])
def test_a_spoiled_scale_ranks_first(compare, layer, factor, cause):
    worst = compare(FLOAT, int8(stretch={layer: factor}))["layers"][0]
    assert (worst["node"], worst["cause"]) == (layer, cause)
    assert worst["own_snr_db"] < 27
    assert worst["range_used"] == pytest.approx(min(1, 1 / factor), rel=0.05)
    assert (worst["clipped"] > 0.01) == (factor < 1)


@pytest.mark.parametrize("layer", ["conv0", "conv1", "conv3"])
@pytest.mark.parametrize("baseline", ["batch_norm", "tflite"])
def test_a_layer_that_gives_only_zeros_is_found_by_structure_alone(compare, baseline, layer):
    model = network_in_tflite(WEIGHTS) if baseline == "tflite" else network(WEIGHTS, batch_norm=True)
    report = compare(model, int8(stretch={layer: 1000}))
    assert report["layers"][0]["node"] == layer
    assert report["layers"][0]["own_snr_db"] < 1
    assert all(by_node(report)[name]["own_snr_db"] > 25 for name in CONVOLUTIONS if name != layer)


def test_a_wrong_weight_scale_is_told_from_rounding(compare):
    worst = compare(FLOAT, int8(misscale={"conv3": 0.5}))["layers"][0]
    assert (worst["node"], worst["cause"]) == ("conv3", "wrong-scale")


@pytest.mark.parametrize("layer", ["conv1", "conv2", "conv3"])
@pytest.mark.parametrize("factor", [8, 0.25])
def test_a_scale_edited_in_a_tflite_file_is_blamed_and_not_the_bias_that_it_spoils(
    compare, digits, layer, factor
):
    builder = ModelBuilder()
    builder.model = schema.ModelT.InitFromPackedBuf((digits / "digits.tflite").read_bytes(), 0)
    (tensor,) = (each for each in builder.model.subgraphs[0].tensors if each.name == layer.encode())
    tensor.quantization.scale = tensor.quantization.scale * np.float32(factor)
    worst = compare(digits / "digits.tflite", builder.build(), data=digits / "seven.png")["layers"][0]
    assert (worst["node"], worst["cause"]) == (layer, "unused-range" if factor > 1 else "clipped-range")


def test_a_folded_relu_is_not_blamed(compare):
    report = compare(FLOAT, int8())
    for name in ["conv0", "conv1", "add", "conv3", "conv4"]:
        layer = by_node(report)[name]
        assert layer["baseline_tensor"] == f"{name}_out_relu_out"
        assert layer["own_snr_db"] > 35 and layer["clipped"] < 0.001
    assert {
        "model": "baseline",
        "tensor": "conv1_out",
        "node": "conv1",
        "op": "Conv",
        "counted_in": "conv1",
    } in report["unpaired"]


def test_a_folded_relu_is_found_though_the_first_sample_has_nothing_to_clip(compare):
    model = make_model(
        [node("Add", ["x", "one"], "add"), node("Relu", ["add_out"], "relu")],
        {"x": np.zeros((1, 32), np.float32)},
        {"one": np.float32(1)},
        ["relu_out"],
    )
    samples = np.float32([np.linspace(0, 3, 32), np.linspace(-9, 3, 32)])
    assert all(
        layer["own_snr_db"] > 30
        for layer in compare(model, quantized(model, samples), data=samples)["layers"]
    )


def test_the_output_figures_are_those_of_onnx_runtime(compare):
    model = int8(stretch={"conv3": 60})
    wanted, found = (
        [run_in_onnx_runtime(each, {"x": x[None]})[0] for x in SAMPLES] for each in (FLOAT, model)
    )
    report = compare(FLOAT, model)
    (output,) = report["outputs"]
    assert report["samples"] == 4
    assert output["snr_db"] == pytest.approx(snr(wanted, found), abs=0.2)
    assert output["top1_agreement"] == np.mean(np.argmax(wanted, -1) == np.argmax(found, -1))
    # One layer has nearly all the error, so its effect alone is nearly the whole.
    assert report["layers"][0]["effect_snr_db"] == pytest.approx(output["snr_db"], abs=1)


def test_an_error_that_the_outputs_hardly_feel_ranks_below_a_smaller_one(compare):
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(size=(16, 16)).astype(np.float32) for name in ("faint_w", "strong_w")}
    nodes = [node("Gemm", ["x", f"{name}_w", "b"], name, transB=1) for name in ("faint", "strong")]
    nodes += [node("Mul", ["faint_out", "little"], "damp"), node("Add", ["damp_out", "strong_out"], "sum")]
    samples = rng.normal(size=(6, 16)).astype(np.float32)
    constants = {**weights, "b": np.zeros(16, np.float32), "little": np.float32(0.01)}
    model = make_model(nodes, {"x": samples[:1]}, constants, ["sum_out"])
    report = compare(model, quantized(model, samples, stretch={"faint": 30, "strong": 6}), data=samples)
    assert by_node(report)["faint"]["own_snr_db"] < by_node(report)["strong"]["own_snr_db"] - 10
    assert report["layers"][0]["node"] == "strong"


def test_clipping_that_the_next_activation_would_do_anyway_is_not_the_culprit(compare):
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(6, 32)).astype(np.float32)
    nodes = [
        node("Gemm", ["x", "w", "b"], "wide", transB=1),
        node("HardSigmoid", ["wide_out"], "gate"),
        node("Gemm", ["gate_out", "w", "b"], "last", transB=1),
    ]
    constants = {"w": rng.normal(size=(32, 32)).astype(np.float32), "b": np.zeros(32, np.float32)}
    model = make_model(nodes, {"x": samples[:1]}, constants, ["last_out"])
    report = compare(model, quantized(model, samples, stretch={"wide": 0.25, "last": 2}), data=samples)
    assert by_node(report)["wide"]["clipped"] > 0.2 and report["layers"][0]["node"] == "last"


def test_a_late_sample_that_clips_is_not_missed(compare):
    samples = np.concatenate([SAMPLES * 0.3] * 4 + [SAMPLES[:1]])
    worst = compare(FLOAT, int8(stretch={"conv3": 0.45}), data=samples)["layers"][0]
    assert (worst["node"], worst["cause"]) == ("conv3", "clipped-range")


@pytest.mark.parametrize("layout", ["first", "last"])
def test_formats_and_layouts_are_paired_from_data_in_either_layout(compare, layout):
    data = SAMPLES if layout == "first" else SAMPLES.transpose(0, 2, 3, 1)
    across, within = compare(network_in_tflite(WEIGHTS), int8(), data=data), compare(FLOAT, int8())
    for name in [*CONVOLUTIONS, "add", "pool", "dense"]:
        for figure in ("own_snr_db", "total_snr_db"):
            assert by_node(across)[name][figure] == pytest.approx(by_node(within)[name][figure], abs=0.01)
    assert [(each["op"], each["counted_in"]) for each in across["unpaired"]] == [("SOFTMAX", None)]


def test_steps_that_only_the_candidate_takes_are_not_errors(compare):
    for baseline, candidate in [
        (FLOAT, network(WEIGHTS, batch_norm=True)),
        (FLOAT, network_in_tflite(WEIGHTS)),
    ]:
        report = compare(baseline, candidate)
        assert len(report["layers"]) >= 9 and report["outputs"][0]["snr_db"] > 90
        assert all(layer["own_snr_db"] > 90 for layer in report["layers"])


def test_channels_that_were_equalized_are_not_errors(compare):
    gain = np.float32([4, 0.25] * 6)
    changed = {
        "conv3_w": WEIGHTS["conv3_w"] * gain[:, None, None, None],
        "conv3_b": WEIGHTS["conv3_b"] * gain,
        "conv4_w": WEIGHTS["conv4_w"] / gain[:, None, None],
    }
    report = compare(FLOAT, quantized(network({**WEIGHTS, **changed}), SAMPLES))
    assert all(layer["own_snr_db"] > 15 for layer in report["layers"])
    assert ("conv3", "conv4") in [
        (each["node"], each["counted_in"]) for each in report["unpaired"] if each["model"] == "candidate"
    ]


def test_the_unscaled_sums_of_dynamic_quantization_are_not_errors(compare):
    rng = np.random.default_rng(0)
    weights, samples = (rng.normal(size=shape).astype(np.float32) for shape in [(32, 24), (3, 32)])
    constants = {"w": weights, "b": rng.normal(size=24).astype(np.float32)}
    bias = node("Add", ["scaled_out", "b"], "bias")
    model = make_model(
        [node("MatMul", ["x", "w"], "scaled"), bias], {"x": samples[:1]}, constants, ["bias_out"]
    )
    nodes = [
        helper.make_node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
        node("MatMulInteger", ["q", "w", "zero"], "dense"),
        node("Cast", ["dense_out"], "cast", to=1),
        node("Mul", ["scale", "step"], "scales"),
        node("Mul", ["cast_out", "scales_out"], "scaled"),
        bias,
    ]
    constants |= {"w": np.rint(weights * 30).astype(np.int8), "step": np.float32(1 / 30)}
    worst = compare(model, make_model(nodes, {"x": samples[:1]}, constants, ["bias_out"]), data=samples)[
        "layers"
    ][0]
    assert (worst["node"], worst["cause"]) == ("dense", "dynamic-quantization")
    assert worst["own_snr_db"] > 30


@pytest.mark.parametrize("parts_are_quantized", [True, False])
def test_boxes_and_probabilities_under_one_scale_are_named(compare, parts_are_quantized):
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(4, 16)).astype(np.float32)
    constants = {
        "boxes_w": rng.normal(0, 50, (64, 16)),
        "boxes_b": np.full(64, 300),
        "logits_w": rng.normal(0, 0.5, (16, 16)),
        "logits_b": np.zeros(16),
    }
    constants = {name: values.astype(np.float32) for name, values in constants.items()}
    nodes = [node("Gemm", ["x", f"{name}_w", f"{name}_b"], name, transB=1) for name in ("boxes", "logits")]
    nodes += [
        node("Sigmoid", ["logits_out"], "scores"),
        node("Concat", ["boxes_out", "scores_out"], "detections", axis=1),
    ]
    model = make_model(nodes, {"x": samples[:1]}, constants, ["detections_out"])
    candidate = quantized(model, samples)
    if not parts_are_quantized:
        nodes += [
            node("QuantizeLinear", ["detections_out", "step", "zero"], "q"),
            node("DequantizeLinear", ["q_out", "step", "zero"], "dq"),
        ]
        constants |= {"step": np.float32(6), "zero": np.uint8(70)}
        candidate = make_model(nodes, {"x": samples[:1]}, constants, ["dq_out"])
    report = compare(model, candidate, data=samples)
    assert report["outputs"][0]["snr_db"] > 30, "the boxes hide the loss"
    assert report["layers"][0]["cause"] == "unlike-values-joined"
    assert "'detections_out' joins" in report["layers"][0]["reason"]
    assert report["layers"][0]["effect_snr_db"] < 10


def rescaled_channel(gain, compensate):
    """The network with channel 0 of conv3 that many times as large."""
    gains = np.float32([gain] + [1] * 11)
    changed = {"conv3_w": WEIGHTS["conv3_w"] * gains[:, None, None, None]}
    if compensate:
        changed |= {
            "conv3_b": WEIGHTS["conv3_b"] * gains,
            "conv4_w": WEIGHTS["conv4_w"] / gains[:, None, None],
        }
    else:
        changed["conv3_b"] = np.float32([2, *WEIGHTS["conv3_b"][1:]])
    return network({**WEIGHTS, **changed})


@pytest.mark.parametrize(
    ("gain", "compensate", "settings", "cause"),
    [
        (60, True, {"per_channel": False, "element": np.uint16}, "uneven-weights"),
        (60, True, {}, "uneven-channels"),
        (1e-9, False, {}, "bias-overflow"),
    ],
)
def test_each_cause_is_named(compare, gain, compensate, settings, cause):
    model = rescaled_channel(gain, compensate)
    report = compare(model, quantized(model, SAMPLES, **settings))
    assert by_node(report)["conv3"]["cause"] == cause
    assert "conv3" in [layer["node"] for layer in report["layers"][:3]]


def one_tflite_operator(name, source, result, table):
    model = ModelBuilder()
    model.emit(name, [model.input(source)], result, table)
    return model.build()


def test_loss_in_the_deployed_arithmetic_shows(compare):
    """TFLite's average pool ignores the scale of its result, which a simulation in float would apply."""
    table = options("Pool2D", strideH=2, strideW=2, filterHeight=2, filterWidth=2)
    shapes = (1, 8, 8, 4), (1, 4, 4, 4)
    in_float = one_tflite_operator("AVERAGE_POOL_2D", *(Spec("float32", shape) for shape in shapes), table)
    deployed = one_tflite_operator(
        "AVERAGE_POOL_2D", Spec("int8", shapes[0], 0.1), Spec("int8", shapes[1], 0.08), table
    )
    stored = np.random.default_rng(0).integers(-90, 90, shapes[0]).astype(np.int8)
    wanted, found = (
        run_litert(in_float, [stored * np.float32(0.1)])[0],
        run_litert(deployed, [stored])[0] * 0.08,
    )
    report = compare(in_float, deployed, data=stored)
    worst = report["layers"][0]
    assert report["outputs"][0]["snr_db"] == pytest.approx(snr(wanted, found), abs=0.01)
    assert worst["own_snr_db"] < 15 and worst["clipped"] == 0 and worst["cause"] == "wrong-scale"


def test_a_layer_that_gives_nan_is_blamed_and_those_after_it_are_not(compare):
    def model(offset):
        nodes = [
            node("Add", ["x", "offset"], "add"),
            node("Sqrt", ["add_out"], "root"),
            node("Neg", ["root_out"], "neg"),
        ]
        return make_model(nodes, {"x": SAMPLES[:1]}, {"offset": np.float32(offset)}, ["neg_out"])

    report = compare(model(1), model(np.nan))
    assert [(layer["node"], layer["cause"]) for layer in report["layers"] if layer["cause"]] == [
        ("add", "not-finite")
    ]


def test_a_16_bit_model_gets_results(compare):
    report = compare(FLOAT, int8(element=np.uint16))
    assert {by_node(report)[name]["cause"] for name in CONVOLUTIONS} == {"weight-rounding"}
    assert by_node(report)["pool"]["own_snr_db"] > 75


def test_outputs_of_another_size_are_counted(compare):
    def model(threshold):
        nodes = [node("Greater", ["x", "threshold"], "test"), node("NonZero", ["test_out"], "found")]
        return make_model(
            nodes, {"x": np.zeros((1, 8), np.float32)}, {"threshold": np.float32(threshold)}, ["found_out"]
        )

    report = compare(model(2.2), model(2.8), data=np.float32([range(8), range(8)]) + np.float32([[0], [0.5]]))
    assert (report["outputs"][0]["other_sizes"], report["first_difference"]) == (1, "test")


def test_a_long_model_gets_a_bounded_number_of_trials_for_its_worst_layers(compare):
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(1, 64)).astype(np.float32)
    nodes = [node("Add", [f"n{k - 1}_out" if k else "x", f"c{k}"], f"n{k}") for k in range(150)]
    constants = {f"c{k}": rng.normal(0, 0.1, 64).astype(np.float32) for k in range(150)}
    model = make_model(nodes, {"x": samples}, constants, ["n149_out"])
    layers = compare(model, quantized(model, samples, stretch={"n140": 20}), data=samples)["layers"]
    assert layers[0]["baseline_tensor"] == "n140_out"
    assert sum(layer["effect_snr_db"] is not None for layer in layers if layer["cause"]) == 128


def test_models_with_nothing_in_common_are_refused(attempt):
    other = make_model([node("ReduceMax", ["x"], "peak")], {"x": SAMPLES[:1]}, {}, ["peak_out"])
    done = attempt(FLOAT, other)
    assert (done.returncode, done.stdout) == (1, "")
    assert "no layer of" in done.stderr and "'peak_out' [1,1,1,1]" in done.stderr


def test_bad_requests_say_what_is_wrong(attempt):
    small = make_model([node("Relu", ["x"], "relu")], {"x": np.zeros((1, 5), np.float32)}, {}, ["relu_out"])
    for done, words in [
        (attempt(FLOAT, small), "'x' is [1,3,12,12] and 'x' is [1,5]"),
        (
            attempt(FLOAT, int8(), data=np.zeros((2, 7), np.float32)),
            "expected the shape [1,3,12,12], found [2,7]",
        ),
        (attempt(FLOAT, "--against", "cpu"), "nothing to compare"),
        (attempt(FLOAT, "--shape", "y=1"), "no input has that name"),
    ]:
        assert (done.returncode, done.stdout) == (1, "") and words in done.stderr, done.stderr


def test_the_float_model_is_the_baseline_in_either_order(attempt):
    done = attempt(int8(stretch={"conv1": 16}), FLOAT)
    assert "is the baseline" in done.stderr
    assert "1. 'conv1' (Conv): its values span" in done.stdout and "Remedy: calibrate" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("The likeliest culprit is 'conv1' (Conv)")


def test_pictures_get_the_range_that_the_quantized_input_has(compare, tmp_path):
    Image.fromarray(np.uint8(SAMPLES[0].transpose(1, 2, 0) * 255)).save(tmp_path / "a.png")
    model = Quantizer(FLOAT, calibrated_ranges(FLOAT, SAMPLES * 255)).build()
    report = compare(network_in_tflite(WEIGHTS), model, data=tmp_path / "a.png")
    assert by_node(report)["conv0"]["range_used"] > 0.5 and report["outputs"][0]["snr_db"] > 25


def test_cpu_and_reference_do_not_differ(compare):
    report = compare(int8())
    assert (report["baseline"]["backend"], report["first_difference"]) == ("reference", None)
    assert len(report["layers"]) > 9 and report["verdict"].startswith("No difference")


def test_the_first_layer_that_differs_on_another_back_end_is_named(compare):
    """TFLite rounds a convolution twice and OpenVINO once, but both take the same maximum."""
    model = RandomModel(0)
    image = Spec("int8", (1, 16, 16, 8), 0.05)
    window = options("Pool2D", strideH=1, strideW=1, filterHeight=2, filterWidth=2)
    (x,) = model.operator("MAX_POOL_2D", [model.feed(image)], [image], window)
    for _ in range(2):
        weights = model.constant(Spec("int8", (8, 1, 1, 8), 0.06), model.rng.integers(-6, 7, (8, 1, 1, 8)))
        bias = model.constant(Spec("int32", [8], 0.003), np.zeros(8))
        (x,) = model.operator("CONV_2D", [x, weights, bias], [image], options("Conv2D", strideH=1, strideW=1))
    model.graph.outputs.append(x)
    library = Path(importlib.util.find_spec("openvino").origin).parent
    flags = ["--backend", "openvino", "--option", f"library={library}", "--min-partition-macs", 0]
    report = compare(model.build(), *flags, data=model.feeds[0])
    assert (
        report["first_difference"] == "t4"
        and "first layer that differs is 't4' (CONV_2D)" in report["verdict"]
    )
    assert by_node(report)["t1"]["cause"] is None and "by up to 1 step" in by_node(report)["t4"]["reason"]


def test_a_compressed_copy_first_differs_where_it_was_compressed(compare, requant_cli, digits, tmp_path):
    small = tmp_path / "small.tflite"
    assert requant_cli("compress", digits / "digits.tflite", "-o", small, "--bits", 3).returncode == 0
    report = compare(digits / "digits.tflite", small, data=digits / "seven.png")
    erring = sorted(
        (layer for layer in report["layers"] if layer["cause"]), key=lambda layer: layer["position"]
    )
    assert report["first_difference"] == erring[0]["node"] and not report["unpaired"]
    assert {layer["cause"] for layer in erring} == {"few-weight-bits"}


def test_a_converted_copy_is_paired_throughout(compare, requant_cli, digits, tmp_path):
    assert requant_cli("convert", digits / "digits.tflite", "-o", tmp_path / "copy.onnx").returncode == 0
    report = compare(digits / "digits.tflite", tmp_path / "copy.onnx", data=digits / "seven.png")
    assert all(each["counted_in"] for each in report["unpaired"])
    assert len(report["layers"]) > 6 and all(layer["own_snr_db"] > 35 for layer in report["layers"])


def test_state_is_carried_only_with_stream(compare):
    def model(decay):
        builder = ModelBuilder()
        spec = Spec("float32", (1, 32))
        total = stateful_models.handle(builder, "total")
        (before,) = builder.operator("READ_VARIABLE", [total], [spec])
        (kept,) = builder.operator(
            "MUL", [before, builder.constant(spec, np.full(32, decay))], [spec], options("Mul")
        )
        builder.emit("ADD", [builder.input(spec), kept], spec, options("Add"))
        builder.operator("ASSIGN_VARIABLE", [total, builder.graph.outputs[0]], [])
        return builder.build()

    samples = np.random.default_rng(0).normal(size=(5, 32)).astype(np.float32)
    assert compare(model(0.9), model(0.8), data=samples)["first_difference"] is None
    report = compare(model(0.9), model(0.8), "--stream", data=samples)
    wanted, found = (
        [sum(x * decay ** (t - k) for k, x in enumerate(samples[: t + 1])) for t in range(5)]
        for decay in (0.9, 0.8)
    )
    assert report["outputs"][0]["snr_db"] == pytest.approx(snr(wanted, found), abs=0.01)
    assert [layer["op"] for layer in report["layers"] if layer["cause"]] == ["MUL"]


@pytest.mark.parametrize("in_one_file", [False, True])
def test_memory_does_not_grow_with_the_samples(requant_bin, saved, tmp_path, in_one_file):
    sample = np.linspace(0, 1, 48 * 48, dtype=np.float32).reshape(1, 1, 48, 48)
    model = make_model([node("GlobalAveragePool", ["x"], "pool")], {"x": sample}, {}, ["pool_out"])
    paths = [saved(model), saved(quantized(model, [sample]))]

    def peak_kib(count):
        folder = tmp_path / f"samples{count}"
        folder.mkdir()
        # As float64, so that each has to be converted.
        samples = np.repeat(np.float64(sample), count, axis=0)
        for index, array in enumerate([samples] if in_one_file else samples):
            np.save(folder / f"{index}.npy", array)
        command = [requant_bin, "compare", *paths, "--data", folder, "--threads", "1"]
        # A child's peak starts at its parent's size, so a small process is put in between.
        done = subprocess.run(
            [sys.executable, "-S", "-c", PRINT_PEAK, *command], capture_output=True, text=True, check=True
        )
        assert f"samples    {count:,}" in done.stdout
        return int(done.stdout.split()[-1])

    # The samples take 18 MB. The kernel may map a file in blocks of 2 MiB, and two at a time.
    assert peak_kib(1000) < peak_kib(10) + (5120 if in_one_file else 1024)


CORPUS_PAIRS = [
    ("tflite/pretrainedResnet", "tflite/pretrainedResnet_quant", "AVERAGE_POOL_2D"),
    ("tflite/pretrainedResnet", "onnx/qdq_resnet8_u8s8_external_data", "AveragePool"),
    ("onnx/float_yunet", "onnx/qdq_yunet_s8s8_perchannel", "Conv"),
]


@pytest.mark.parametrize(("baseline", "candidate", "culprit"), CORPUS_PAIRS)
def test_shipped_files_get_a_ranking(compare, corpus, baseline, candidate, culprit):
    models = [next((corpus / name).glob("model.*[xe]")) for name in (baseline, candidate)]
    shape = ["--shape", "input=1,3,64,64"] if "yunet" in baseline else []
    report = compare(*models, *shape, data=corpus.parent / "pictures/owl.jpg")
    assert culprit in [layer["op"] for layer in report["layers"][:2]]
    assert [each for each in report["unpaired"] if each["model"] == "candidate"] == []
    assert all(
        layer["own_snr_db"] > 20 for layer in report["layers"] if layer["op"].upper().startswith("CONV")
    )
