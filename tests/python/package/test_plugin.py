"""The execution provider, inside the real ONNX Runtime."""

import json
import os
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import requant
from support.compared_models import network, network_weights, pictures, quantized
from support.onnx_models import plain_session
from support.suite import assert_same_bytes, slow

PROVIDER = "RequantExecutionProvider"
HEADER = '<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3]>'


@pytest.fixture(scope="module")
def plugin_path():
    try:
        return requant.onnxruntime_plugin_path()
    except requant.Error:
        pytest.skip("the plugin is not built: ONNX Runtime's headers come through micromamba")


@pytest.fixture(scope="module")
def session_of(plugin_path):
    """`session_of(model, **provider_options)`. The model is a path or a ModelProto."""
    onnxruntime.disable_telemetry_events()
    onnxruntime.register_execution_provider_library("requant", plugin_path)
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]

    def make(model, optimize=True, **provider_options):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.add_provider_for_devices(devices, {"threads": "1"} | provider_options)
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return onnxruntime.InferenceSession(source, options, enable_fallback=False)

    yield make
    onnxruntime.unregister_execution_provider_library("requant")


def operators_of(session, provider):
    """A sorted list for each of the provider's partitions."""
    parts = [part for part in session.get_provider_graph_assignment_info() if part.ep_name == provider]
    return sorted(sorted(node.op_type for node in part.get_nodes()) for part in parts)


def test_it_exports_only_its_two_functions(plugin_path):
    listed = subprocess.check_output(["nm", "-Dj", "--defined-only", plugin_path], text=True)
    assert listed.split() == ["CreateEpFactories", "ReleaseEpFactory"]


def test_a_quantized_network_runs_whole_from_many_threads(session_of):
    model = quantized(network(network_weights()), pictures(2))
    session, ours = session_of(model, threads="2"), requant.load(model.SerializeToString())
    assert len(operators_of(session, PROVIDER)) == 1 and not operators_of(session, "CPUExecutionProvider")
    feeds = [{ours.inputs[0].name: picture[None]} for picture in pictures(24, seed=5)]
    with ThreadPoolExecutor(4) as pool:
        for feed, found in zip(feeds, pool.map(lambda feed: session.run(None, feed), feeds), strict=True):
            assert_same_bytes(found, ours.run(feed))


def test_a_model_is_taken_in_part_and_its_qdq_groups_stay_whole(session_of, capfd):
    model = onnx.parser.parse_model(f"""{HEADER}
    g (float[N, 2] x) => (float[N, 2] y, float[N, 2] first)
      <float s = {{0.5}}, int8 z = {{0}}, int8[2, 2] w = {{1, 2, -3, 4}}> {{
      q = QuantizeLinear(x, s, z)  early = DequantizeLinear(q, s, z)  late = DequantizeLinear(q, s, z)
      weights = DequantizeLinear(w, s, z)
      first = ai.onnx.ml.Binarizer<threshold = 0.7>(early)
      sum = Add(first, late)  y = MatMul(sum, weights)
    }}""")
    session = session_of(model, optimize=False)
    assert "requant leaves 1 node of Binarizer to ONNX Runtime" in capfd.readouterr().err
    assert operators_of(session, PROVIDER) == [
        ["Add", "DequantizeLinear", "DequantizeLinear", "MatMul"],
        ["QuantizeLinear"],
    ]
    for rows in 3, 1, 0, 40:
        feed = {"x": np.random.default_rng(rows).normal(0, 3, (rows, 2)).astype(np.float32)}
        assert_same_bytes(session.run(None, feed), plain_session(model).run(None, feed))


def test_the_bodies_of_control_flow_are_taken(session_of):
    model = onnx.parser.parse_model(f"""{HEADER}
    g (float[1] x, int64 count, bool flag) => (float[?] y) <float[1] half = {{0.5}}> {{
      grown = Loop(count, , x) <body = b (int64 i, bool go, float[1] before) => (bool on, float[?] after) {{
        on = Identity(go)  scaled = Mul(before, half)  after = Concat<axis = 0>(scaled, x)
      }}>
      y = If(flag) <then_branch = t () => (float[?] a) {{ a = Neg(grown) }},
                    else_branch = e () => (float[?] c) {{ c = Add(grown, half) }}>
    }}""")
    session = session_of(model)
    assert {"Concat", "Neg", "Add"} <= {op for part in operators_of(session, PROVIDER) for op in part}
    for count, flag in (3, True), (1, False):
        feed = {"x": np.float32([8]), "count": np.array(count), "flag": np.array(flag)}
        assert_same_bytes(session.run(None, feed), plain_session(model).run(None, feed))


def test_an_overridden_initializer_is_honoured_and_a_bad_run_fails_alone(session_of):
    model = onnx.parser.parse_model(f"""{HEADER}
    g (float[N] x, int64[1] at) => (float[1] y) <int64[1] at = {{1}}> {{ y = Gather(x, at) }}""")
    session, x = session_of(model), np.float32([4, 5, 6])
    with pytest.raises(Exception, match="Gather"):
        session.run(None, {"x": x, "at": np.int64([7])})
    assert [session.run(None, {"x": x} | more)[0] for more in ({}, {"at": np.int64([2])})] == [5, 6]


@pytest.mark.parametrize(
    ("option", "message"),
    [({"threads": "many"}, "a number of threads"), ({"thread": "1"}, "'thread'"), ({"isa": "z80"}, "z80")],
)
def test_a_bad_option_is_refused(session_of, option, message):
    with pytest.raises(Exception, match=message):
        session_of(network(network_weights()), **option)


def test_the_corpus_gives_the_same_bytes(session_of, corpus):
    for case in sorted(corpus.glob("onnx/*/case.json")):
        path = str(case.parent / "model.onnx")
        model = requant.load(path)
        feed = {
            port.name: np.load(case.parent / f"set0/input_{i}.npy") for i, port in enumerate(model.inputs)
        }
        # ONNX Runtime's rewrites come first, and it folds normalizations into float weights.
        session = session_of(path, optimize="float" not in json.loads(case.read_text())["tags"])
        assert not operators_of(session, "CPUExecutionProvider"), path
        assert_same_bytes(session.run(None, feed), model.run(feed))


@slow
def test_each_node_test_that_onnx_runtime_passes_still_passes(session_of):
    def passes(make_session, case):
        inputs, outputs = (
            [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]
            for values in case.data_sets[0]
        )
        found = make_session(case.model).run(
            None, dict(zip([x.name for x in case.model.graph.input], inputs, strict=True))
        )
        for got, want in zip(found, outputs, strict=True):
            np.testing.assert_allclose(got, want, case.rtol, case.atol, strict=True)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    failed, tried = {}, 0
    for case in cases:
        try:
            passes(plain_session, case)
        except Exception:
            continue
        tried += 1
        try:
            passes(lambda model: session_of(model, optimize=False), case)
        except Exception as error:
            failed[case.name] = str(error)[:300]
    assert tried > 1000 and not failed


def test_stale_shapes_and_shared_names_do_not_stop_a_run(session_of):
    model = onnx.parser.parse_model(f"""{HEADER}
    g (float[N, 4] x, float[N, 4] z) => (float[?, 4] y) <float[1, 4] b> {{
      a = Concat<axis = 0>(x, z)  b = ai.onnx.ml.Binarizer(a)  y = Neg(b)
    }}""")
    feed = {"x": np.ones((3, 4), np.float32), "z": np.zeros((2, 4), np.float32)}
    assert_same_bytes(session_of(model).run(None, feed), plain_session(model).run(None, feed))


def test_partitions_share_their_threads(session_of):
    layers = " ".join(f"a{i} = MatMul(x{i}, x0) x{i + 1} = ai.onnx.ml.Binarizer(a{i})" for i in range(12))
    model = onnx.parser.parse_model(
        f"{HEADER} g (float[256, 256] x0) => (float[256, 256] x12) {{ {layers} }}"
    )
    session = session_of(model, threads="2")
    before = len(os.listdir("/proc/self/task"))
    session.run(None, {"x0": np.ones((256, 256), np.float32)})
    assert len(os.listdir("/proc/self/task")) <= before + 1
