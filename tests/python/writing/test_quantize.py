"""`quantize` writes files that the real runtimes run, close to the float model on unseen samples."""

import json
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnx import numpy_helper

import requant
from support import compared_models
from support.compared_models import network, network_in_tflite, network_weights, quantized
from support.float_models import FloatNet, detector, encoder, noise, random_network, sentences, uneven_network
from support.onnx_models import parsed, run_in_onnx_runtime
from support.suite import SLOW, model_file
from support.tflite_cases.rare import floats, sparse_constant
from support.tflite_models import RandomModel

FORMATS = pytest.mark.parametrize("suffix", [".onnx", ".tflite"])


def pictures(count, seed=0):
    return compared_models.pictures(count, seed)[:, None]


@pytest.fixture
def quantize(tmp_path):
    """`quantize(model, suffix, data, **options)` returns the written path and the report."""

    def invoke(model, suffix, data, **options):
        content = model if isinstance(model, bytes) else model.SerializeToString()
        path = tmp_path / f"out{suffix}"
        return path, requant.quantize(content, path, data=data, **{"threads": 1, **options})

    return invoke


def own_runtime(path):
    """With all its optimizations, as users run it."""
    if path.suffix == ".tflite":
        interpreter = Interpreter(model_content=path.read_bytes(), num_threads=1)
        interpreter.allocate_tensors()

        def run(feeds):
            for port, value in zip(interpreter.get_input_details(), feeds.values(), strict=True):
                interpreter.set_tensor(port["index"], value)
            interpreter.invoke()
            return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]

        return run
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda feeds: session.run(None, feeds)


def decibels(expected, found):
    expected, found = (np.concatenate([np.ravel(x) for x in each], dtype=float) for each in (expected, found))
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - found) ** 2))


def snr_of(run, model, samples, part=lambda outputs: outputs[0]):
    samples = [each if isinstance(each, dict) else {model.graph.input[0].name: each} for each in samples]
    return decibels(
        [part(run_in_onnx_runtime(model, each)) for each in samples], [part(run(each)) for each in samples]
    )


def kept(report):
    return {
        method["name"]: method["snr_db_with"] - method["snr_db_without"]
        for method in report["methods"]
        if method["kept"]
    }


@FORMATS
@pytest.mark.parametrize("activations", [8, 16])
def test_a_classifier_runs_in_integers_as_well_as_reported(quantize, suffix, activations):
    model = network(network_weights(), batch_norm=True)
    path, report = quantize(model, suffix, pictures(64), activations=activations)
    found = snr_of(own_runtime(path), model, pictures(16, seed=1))
    assert found > (30 if activations == 8 else 45)
    assert abs(found - report["snr_db"]) < 5
    assert report["integer_share"] > 0.99
    assert (report["calibration_samples"], report["held_out_samples"]) == (48, 16)
    assert report["file_bytes"] == path.stat().st_size
    assert kept(report)["fitted rounding and biases"] > 0
    shares = [layer["effect_share"] for layer in report["layers"]]
    assert shares == sorted(shares, reverse=True) != []


@FORMATS
def test_a_float_tflite_file_is_quantized_too(quantize, suffix):
    content = network_in_tflite(network_weights())
    data, tests = (pictures(count, seed).transpose(0, 1, 3, 4, 2) for count, seed in ((64, 0), (8, 1)))
    path, _ = quantize(content, suffix, data)
    original, run = requant.load(content), own_runtime(path)
    name = original.inputs[0].name
    assert decibels([original.run([x]) for x in tests], [run({name: x}) for x in tests]) > 30


def test_sparse_weights_in_tflite_are_quantized_as_dense_ones(quantize):
    model = RandomModel(0)
    weights = sparse_constant(model, floats(8, 16), 4)
    model.emit("FULLY_CONNECTED", [model.feed(floats(3, 16)), weights, -1], floats(3, 8))
    path, _ = quantize(model.build(), ".tflite", noise(64, 3, 16))
    x = noise(1, 3, 16, seed=1)[0]
    assert decibels(requant.load(model.build()).run([x]), own_runtime(path)({"x": x})) > 30


@FORMATS
@pytest.mark.parametrize("activation", ["Relu", "HardSwish"])
def test_uneven_channels_are_equalized(quantize, suffix, activation):
    model = uneven_network(activation)
    path, report = quantize(model, suffix, noise(64, 1, 3, 8, 8))
    assert sum(gain for name, gain in kept(report).items() if "equalization" in name) > 9
    assert snr_of(own_runtime(path), model, noise(8, 1, 3, 8, 8, seed=1)) > 26


@pytest.mark.parametrize("seed", range(200 if SLOW else 18))
def test_random_networks_keep_their_function(quantize, seed):
    model = random_network(seed)
    suffix, options = [".onnx", ".tflite"][seed % 2], [{}, {"activations": 16}, {"target": "c"}][seed % 3]
    path, report = quantize(model, suffix, noise(48, 1, 3, 8, 8), **options)
    # A wrong rewrite would be tried and left out, so what was tried counts too.
    assert all(method["snr_db_with"] > method["snr_db_without"] - 6 for method in report["methods"])
    run, tests = own_runtime(path), noise(4, 1, 3, 8, 8, seed=1)
    assert min(snr_of(run, model, tests, lambda outputs, i=i: outputs[i]) for i in (0, 1)) > 18


@FORMATS
@pytest.mark.parametrize("options", [{}, {"target": "c"}], ids=["plain", "target"])
def test_a_mask_that_no_sample_shows_still_works(quantize, suffix, options):
    model = encoder(length=12)
    path, _ = quantize(model, suffix, sentences(64, [12]), **options)
    assert snr_of(own_runtime(path), model, sentences(8, [12], padding=6, seed=1)) > 20


@pytest.mark.parametrize(
    ("weights", "activations", "least", "size"),
    [
        (8, 8, 24, 0.35),
        (8, 16, 36, 0.35),
        (8, "dynamic", 32, 0.35),
        (8, "float", 36, 0.35),
        (4, "float", 19, 0.25),
        (4, 8, 16, 0.25),
    ],
)
def test_each_mode_on_sentences_of_any_length(quantize, weights, activations, least, size):
    model = encoder()
    path, report = quantize(model, ".onnx", sentences(64), weights=weights, activations=activations)
    tests = list(sentences(8, range(3, 20), seed=1))
    assert snr_of(own_runtime(path), model, tests) > least
    assert snr_of(requant.load(path).run, model, tests) > least
    assert report["file_bytes"] < size * report["float_bytes"]
    assert {entry.domain for entry in onnx.load(path).opset_import} == {""}


def test_long_rows_of_attention_are_scaled_by_their_peaks(quantize):
    net = FloatNet()
    query, key, value = (net.dense("x", 16, 16) for _ in range(3))
    scores = net("Mul", net("MatMul", query, net("Transpose", key, perm=[0, 2, 1])), 0.4)
    model = net.model({"x": [1, 200, 16]}, net("MatMul", net("Softmax", scores), value))
    path, report = quantize(model, ".onnx", noise(32, 1, 200, 16))
    assert kept(report)["attention scaled by row"] > 3
    assert snr_of(own_runtime(path), model, noise(4, 1, 200, 16, seed=1)) > 28


@pytest.mark.parametrize("has_samples", [False, True])
@pytest.mark.parametrize(("weights", "least"), [(8, 30), (4, 12)])
def test_dynamic_activations_in_tflite_are_hybrid_operators(quantize, has_samples, weights, least):
    for model, samples in (
        (network(network_weights(), batch_norm=True), pictures),
        (encoder(length=12), lambda count, seed: list(sentences(count, [12], seed=seed))),
    ):
        data = samples(32, 0) if has_samples else None
        path, _ = quantize(model, ".tflite", data, weights=weights, activations="dynamic")
        assert snr_of(own_runtime(path), model, samples(8, 1)) > least
        assert snr_of(requant.load(path).run, model, samples(8, 1)) > least
        interpreter = Interpreter(model_content=path.read_bytes())
        types = {tensor["index"]: tensor["dtype"] for tensor in interpreter.get_tensor_details()}
        dense = [op for op in interpreter._get_ops_details() if op["op_name"] == "FULLY_CONNECTED"]
        assert {(types[op["inputs"][0]], types[op["inputs"][1]]) for op in dense} == {(np.float32, np.int8)}


def test_weights_in_blocks_are_not_written_as_tflite(quantize):
    with pytest.raises(requant.Error, match="for TFLite use --activations dynamic"):
        quantize(encoder(length=12), ".tflite", None, activations="float")


@pytest.mark.parametrize(("weights", "activations"), [(8, "dynamic"), (4, "float")])
def test_samples_are_optional_without_fixed_scales_and_help(quantize, weights, activations):
    model, found = encoder(), []
    for data in None, sentences(128):
        path, report = quantize(model, ".onnx", data, weights=weights, activations=activations)
        assert (report["snr_db"] is None) == (data is None)
        found.append(snr_of(own_runtime(path), model, sentences(16, seed=1)))
    assert 14 < found[0] < found[1] - 1


@FORMATS
@pytest.mark.parametrize("options", [{}, {"target": "c"}], ids=["plain", "target"])
def test_boxes_and_scores_share_no_scale(quantize, suffix, options):
    path, _ = quantize(detector(), suffix, noise(32, 1, 3, 8, 8), **options)
    assert snr_of(own_runtime(path), detector(), noise(4, 1, 3, 8, 8, seed=1), lambda y: y[0][:, 4:]) > 35


def test_boxes_and_scores_make_no_integer_output(quantize):
    with pytest.raises(requant.Error, match=r"concat.*boxes and scores"):
        quantize(detector(), ".tflite", noise(32, 1, 3, 8, 8), integer_io=True)


@FORMATS
@pytest.mark.parametrize("target", ["c", "nnapi:29", "openvino-npu"])
def test_a_target_takes_the_whole_model_with_integer_ports(quantize, suffix, target):
    model = network(network_weights())
    path, report = quantize(model, suffix, pictures(32), target=target, integer_io=True)
    assert report["integer_share"] == 1
    assert requant.explain(path, target, min_partition_macs=0)["refused"] == []
    loaded = requant.load(path)
    assert all(port.dtype.itemsize == 1 and port.quantization for port in (*loaded.inputs, *loaded.outputs))
    assert snr_of(lambda feeds: loaded.run(feeds, dequantize=True), model, pictures(4, seed=1)) > 28


def test_a_node_that_the_target_refuses_is_named(quantize):
    net = FloatNet()
    model = net.model({"x": [1, 3, 8, 8]}, net("Sin", net("CumSum", net.conv("x", 3, 4), 1)))
    with pytest.raises(requant.Error, match="cumsum1"):
        quantize(model, ".onnx", noise(32, 1, 3, 8, 8), target="nnapi:29")


@FORMATS
def test_min_snr_widens_only_the_layers_that_need_it(quantize, suffix):
    """The second branch finds a small difference between large values."""
    net = FloatNet()
    easy = net.conv(net("Relu", net.conv("x", 3, 8)), 8, 1)
    large = net.conv("x", 3, 1, rows=np.array([40.0]))
    pair = net("Concat", large, net("Add", large, net("ReduceMean", "x", [1])), axis=1)
    hard = net("Conv", pair, np.array([-1.0, 1.0]).reshape(1, 2, 1, 1))
    model, data = net.model({"x": [1, 3, 8, 8]}, net("Add", easy, hard)), noise(64, 1, 3, 8, 8)
    with pytest.warns(requant.ModelWarning, match="--min-snr"):
        assert quantize(model, suffix, data)[1]["snr_db"] < 15
    path, report = quantize(model, suffix, data, min_snr=25)
    assert report["snr_db"] >= 25
    assert {layer["node"] for layer in report["widened"]} == {hard}
    assert snr_of(own_runtime(path), model, noise(8, 1, 3, 8, 8, seed=1)) > 23
    with pytest.raises(requant.Error, match=r"expected an SNR of 200 dB, but the most .* is \d+"):
        quantize(model, suffix, data, min_snr=200)


def test_no_pair_of_weights_can_saturate_without_vnni(quantize):
    net = FloatNet()
    x = net("Relu", net.conv(net("Relu", net.conv("x", 3, 8, size=3)), 8, 8, size=3))
    path, _ = quantize(
        net.model({"x": [1, 3, 4, 4]}, net.dense(net("Flatten", x), 128, 9)), ".onnx", noise(32, 1, 3, 4, 4)
    )
    weights = [
        numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer if len(each.dims) > 1
    ]
    assert [each.dtype for each in weights] == [np.int8] * 3
    for each in weights:
        rows = each.T if each.ndim == 2 else each.transpose(0, 2, 3, 1).reshape(len(each), -1)
        pairs = rows[:, : rows.shape[1] // 2 * 2].astype(int).reshape(-1, 2)
        assert 120 < max(pairs.clip(0).sum(1).max(), -pairs.clip(None, 0).sum(1).min()) <= 128


def test_the_file_does_not_depend_on_the_threads_or_the_form_of_the_data(quantize, tmp_path):
    samples = list(sentences(32, [9]))
    arrays = {name: np.stack([each[name] for each in samples]) for name in ("ids", "mask")}
    np.savez(tmp_path / "data.npz", **arrays)
    forms = [tmp_path / "data.npz", arrays, iter(samples), [(each["ids"], each["mask"]) for each in samples]]
    files = {
        quantize(encoder(), ".onnx", data, threads=1 + i)[0].read_bytes() for i, data in enumerate(forms)
    }
    assert len(files) == 1


def test_samples_that_are_not_kept_count_in_the_ranges(quantize):
    net = FloatNet()
    model = net.model({"x": [1, 40]}, net.dense("x", 40, 4))
    # Each of 40 samples is large in one channel, and only about half of all samples are kept.
    data = noise(8000, 1, 40)
    data[::200, 0] += np.diag(np.linspace(100, 139, 40, dtype=np.float32))
    path, report = quantize(model, ".onnx", data, activations=16, integer_io=True)
    assert report["calibration_samples"] + report["held_out_samples"] == 8000
    assert requant.load(path).inputs[0].quantization.scales[0] * 32767 == pytest.approx(2 * data.max())


def spoiled(data, value):
    data[5, 0, 0, 0, 0] = value
    return data


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (None, {}, "need samples"),
        ([], {}, "expected samples in data, found none"),
        (pictures(3), {}, "<data>: expected at least 8 samples.*found 3"),
        (np.zeros_like(pictures(16)), {}, "same outputs for every sample"),
        (spoiled(pictures(32), np.nan), {}, r"<data>\[5\].*NaN"),
        (spoiled(pictures(32), np.inf), {}, r"<data>\[5\].*(NaN|infinity)"),
        (pictures(16), {"weights": 5}, "8 or 4 bits, found 5"),
        (pictures(16), {"activations": 4}, "8, 16, dynamic or float, found '4'"),
        (pictures(16), {"activations": "float", "integer_io": True}, "8 or 16 bits"),
        (None, {"activations": "float", "min_snr": 20}, "only be reached on samples"),
        (pictures(16), {"min_snr": np.nan}, "finite SNR"),
    ],
)
def test_bad_samples_and_options_are_errors_and_write_nothing(quantize, tmp_path, data, options, message):
    with pytest.raises(requant.Error, match=message), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        quantize(network(network_weights()), ".onnx", data, **options)
    assert list(tmp_path.iterdir()) == []


def test_models_that_cannot_be_quantized_say_why(quantize, digits):
    for model in quantized(network(network_weights()), pictures(2)), (digits / "digits.tflite").read_bytes():
        with pytest.raises(requant.Error, match="quantized already"):
            quantize(model, ".onnx", pictures(16))
    for mode in {"activations": "dynamic"}, {"activations": "float", "weights": 4}:
        path, _ = quantize(encoder(), ".onnx", None, **mode)
        with pytest.raises(requant.Error, match="quantized already"):
            quantize(path.read_bytes(), ".onnx", None, **mode)
    net = FloatNet()
    with pytest.raises(requant.Error, match="no convolution or matrix product"):
        quantize(net.model({"x": [1, 4]}, net("Relu", "x")), ".onnx", noise(32, 1, 4))
    with pytest.raises(requant.Error, match=r"matmul1.*finite weights"):
        quantize(
            net.model({"x": [1, 4]}, net("MatMul", "x", np.full((4, 4), np.nan))),
            ".onnx",
            None,
            activations="float",
        )
    with pytest.raises(requant.Error, match="TFLite needs fixed shapes"):
        quantize(encoder(), ".tflite", sentences(32))


def test_a_few_samples_give_a_warning_and_no_agreement(quantize):
    with pytest.warns(requant.ModelWarning, match="only 9 samples calibrate it"):
        _, report = quantize(network(network_weights()), ".onnx", pictures(12))
    assert report["top1_agreement"] is None


def test_the_command_reports_and_keeps_its_inputs(requant_cli, tmp_path):
    model = model_file(network(network_weights()), tmp_path / "float.onnx")
    np.save(tmp_path / "data.npy", pictures(64))
    line = ["quantize", model, "--data", tmp_path / "data.npy", "--threads", 1, "-o"]
    done = requant_cli(*line, tmp_path / "out.tflite", "--html", tmp_path / "page.html")
    report = json.loads(requant_cli(*line, tmp_path / "out.tflite", "--json").stdout)
    assert f"SNR {report['snr_db']:.1f} dB, top-1 agreement" in done.stdout
    assert report["layers"][0]["node"] in done.stdout
    assert report["layers"][0]["node"] in (tmp_path / "page.html").read_text()
    before = model.read_bytes()
    assert "--replace-input" in requant_cli(*line, model).stderr
    assert model.read_bytes() == before


ROWS = np.random.default_rng(0).normal(size=(48, 1, 8)).astype(np.float32)
MATRIX = ROWS[:8, 0].copy()


def test_layers_before_a_branch_are_quantized_and_measured(quantize):
    nodes = """h = MatMul(x, w) s = ReduceSum<keepdims = 0>(x) c = Greater(s, zero)
        y = If(c) <then_branch = t () => (float[1, 8] a) { a = Relu(h) },
                   else_branch = e () => (float[1, 8] b) { b = Neg(h) }>"""
    constants, bounded = {"w": MATRIX, "zero": np.float32(0)}, ROWS.clip(-1, 1)
    with pytest.warns(requant.ModelWarning, match="stay in float"):
        _, report = quantize(parsed(nodes, {"x": ROWS[0]}, constants), ".onnx", bounded)
    assert report["snr_db"] > 25


def test_shared_weights_with_a_dead_channel_leave_room_for_the_biases(quantize):
    constants = {
        "w": MATRIX * np.float32([1e-9] + [1] * 7),
        "a": np.full(8, 3, "f"),
        "b": np.full(8, 20, "f"),
    }
    _, report = quantize(
        parsed("h = Gemm(x, w, a) y = Gemm(h, w, b)", {"x": ROWS[0]}, constants), ".onnx", ROWS
    )
    assert report["snr_db"] > 25


def test_a_constant_output_keeps_its_values_beside_integer_ones(quantize):
    anchors = np.float32([0.1, 2, -0.3])
    model = parsed(
        "y = MatMul(x, w) z = Identity(c)", {"x": ROWS[0]}, {"w": MATRIX, "c": anchors}, outputs="yz"
    )
    path, _ = quantize(model, ".onnx", ROWS, integer_io=True)
    np.testing.assert_array_equal(requant.load(path).run([ROWS[0]])[1], anchors, strict=True)
