"""Quantized ONNX layers run in integers, and within one step of ONNX Runtime."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support.qdq_generator import RandomGraph
from support.qdq_layers import steps_from_oracle

NETWORKS = [
    "published_edgetpu_blocks",
    "published_mobilenetv2_pytorch",
    "qdq_fastestdet_u8s8_perchannel",
    "qdq_ppocr_cls_u16s8_perchannel",
    "qdq_ppocr_det_s8s8_perchannel",
    "qdq_resnet8_s8s4_perchannel",
    "qdq_resnet8_u8s8_external_data",
    "qdq_ultraface_u8u8_pertensor",
    "qdq_vittrack_s8s8_symmetric",
    "qdq_yunet_s8s8_perchannel",
    "qoperator_ppocr_cls_u8s8_perchannel",
    "qoperator_resnet8_u8s8_perchannel",
    "qoperator_ultraface_u8u8_pertensor",
]


def case_folder(corpus, name):
    (model,) = corpus.glob(f"**/{name}/model.onnx")
    return model.parent


def normalized(requant_cli, path):
    done = requant_cli("inspect", path, "--ir=normalized")
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_within_one_step(steps):
    assert steps
    assert {name: step for name, step in steps.items() if step > 1} == {}


@pytest.mark.parametrize("name", NETWORKS)
def test_each_layer_of_a_network_is_within_one_step(corpus, run_model, name):
    folder = case_folder(corpus, name)
    inputs = [np.load(path) for path in sorted((folder / "set0").glob("input_*.npy"))]
    assert_within_one_step(steps_from_oracle(run_model, onnx.load(folder / "model.onnx"), inputs))


@pytest.mark.parametrize("name", NETWORKS)
def test_no_product_of_a_network_runs_in_float(corpus, requant_cli, name):
    text = normalized(requant_cli, case_folder(corpus, name) / "model.onnx")
    results = re.findall(r": ([a-z]\d+)[^\n]* = (?:conv|conv_transpose|matmul)\(", text)
    assert results
    assert "f32" not in results


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_is_the_same_on_both_back_ends_and_near_the_oracle(run_model, seed):
    graph = RandomGraph(seed)
    model = graph.model()
    expected = run_model(model, graph.inputs, "--backend", "reference")
    found = run_model(model, graph.inputs, "--backend", "cpu", "--threads", 1 + seed % 3)
    assert [each.tobytes() for each in found] == [each.tobytes() for each in expected]
    assert_within_one_step(steps_from_oracle(run_model, model, graph.inputs))


@pytest.mark.parametrize("op", ["MatMulInteger", "ConvInteger"])
@pytest.mark.parametrize("x_type", [np.uint8, np.int8])
@pytest.mark.parametrize("w_type", [np.uint8, np.int8])
def test_sums_of_extreme_values_are_exact_for_every_pairing(run_model, op, x_type, w_type):
    """255 x 127 twice is 64770, which a kernel with 16-bit partial sums gets wrong."""
    x, w = (np.repeat([[np.iinfo(t).min], [np.iinfo(t).max]], 66, axis=1).astype(t) for t in (x_type, w_type))
    expected = x.astype(np.int32) @ w.T
    x, w = (x, w.T) if op == "MatMulInteger" else (x[..., None], w[..., None])
    graph = helper.make_graph(
        [helper.make_node(op, ["x", "w"], ["y"])],
        "sum",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(w, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    for backend in ("cpu", "reference"):
        np.testing.assert_array_equal(run_model(model, [x], "--backend", backend)[0].reshape(2, 2), expected)


def one_layer(nodes):
    random = np.random.default_rng(0)
    scales = np.float32([0.002, 0.004, 0.001])
    constants = {
        "xs": np.float32(0.5),
        "xz": np.uint8(120),
        "w": random.integers(-128, 128, (3, 2, 3, 3), np.int8),
        "ws": scales,
        "wz": np.int8([0, 0, 0]),
        "b": np.int32([4000, -9000, 150]),
        "bs": scales * np.float32(0.5),
        "ys": np.float32(0.7),
        "yz": np.uint8(128),
    }
    graph = helper.make_graph(
        nodes,
        "layer",
        [helper.make_tensor_value_info("x", onnx.TensorProto.UINT8, [1, 2, 5, 5])],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.asarray(values), name) for name, values in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def around(op, *operands):
    return [
        helper.make_node("DequantizeLinear", ["x", "xs", "xz"], ["xf"]),
        helper.make_node("DequantizeLinear", ["w", "ws", "wz"], ["wf"], axis=0),
        helper.make_node("DequantizeLinear", ["b", "bs"], ["bf"], axis=0),
        helper.make_node(op, ["xf", *operands], ["yf"], "layer"),
        helper.make_node("QuantizeLinear", ["yf", "ys", "yz"], ["y"]),
    ]


def test_a_group_and_its_quantized_operator_become_the_same_node(requant_cli, run_model, tmp_path):
    operator = helper.make_node("QLinearConv", ["x", "xs", "xz", "w", "ws", "wz", "ys", "yz", "b"], ["y"])
    x = np.random.default_rng(1).integers(0, 256, (1, 2, 5, 5), np.uint8)
    texts, outputs = [], []
    for nodes in (around("Conv", "wf", "bf"), [operator]):
        onnx.save(one_layer(nodes), tmp_path / "model.onnx")
        texts.append(re.sub(r" from .*", "", normalized(requant_cli, tmp_path / "model.onnx")))
        outputs.append(run_model(tmp_path / "model.onnx", [x])[0])
    assert re.findall(r"= (\w+)\(", texts[0]) == ["conv"]
    assert texts[0] == texts[1]
    np.testing.assert_array_equal(*outputs)


def test_inspect_names_what_stays_in_float(requant_cli, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(one_layer(around("Conv", "wf", "bf")), path)
    done = requant_cli("inspect", path, "--integers-only")
    assert done.returncode == 0
    assert "100.0% of the work" in done.stdout

    onnx.save(one_layer(around("LogSoftmax")), path)
    report = json.loads(requant_cli("inspect", path, "--json").stdout)
    assert report["integer_share"] == 0
    (operator,) = report["float_operators"]
    assert (operator["node"], operator["op"]) == ("layer", "LogSoftmax")
    text = requant_cli("inspect", path).stdout
    assert "LogSoftmax 'layer'" in text
    assert operator["reason"] in text
    assert operator["remedy"] in text
    strict = requant_cli("inspect", path, "--integers-only")
    assert strict.returncode == 1
    assert "node 'layer' (LogSoftmax)" in strict.stderr
