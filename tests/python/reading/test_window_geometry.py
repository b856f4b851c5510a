"""Convolutions, pools and resizing place their windows as ONNX Runtime does, for random attributes."""

import random

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

AUTO_PADS = ("NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
MAPPINGS = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric")


def window(rng):
    """Attributes, and spatial extents that the window fits. ONNX Runtime dilates only with listed padding."""
    rank, auto_pad = rng.randint(1, 3), rng.choice(AUTO_PADS)
    kernel = [rng.randint(1, 3) for _ in range(rank)]
    attributes = {
        "kernel_shape": kernel,
        "auto_pad": auto_pad,
        "strides": [rng.randint(1, k) for k in kernel],
    }
    if auto_pad == "NOTSET":
        attributes["strides"] = [rng.randint(1, 3) for _ in kernel]
        attributes["dilations"] = [rng.randint(1, 2) for _ in kernel]
        attributes["pads"] = [rng.randrange(k) for k in kernel * 2]
    return attributes, [rng.randint(5, 8) for _ in kernel]


def noise(rng, shape):
    return np.random.default_rng(rng.getrandbits(32)).uniform(-1, 1, shape).astype(np.float32)


def conv(rng):
    attributes, extents = window(rng)
    groups, depth, width = (rng.randint(1, 3) for _ in range(3))
    weights = noise(rng, [groups * width, depth, *attributes["kernel_shape"]])
    return (
        "Conv",
        [2, groups * depth, *extents],
        [weights, noise(rng, groups * width)],
        attributes | {"group": groups},
    )


def conv_transpose(rng):
    attributes, extents = window(rng)
    groups, depth, width = (rng.randint(1, 3) for _ in range(3))
    kernel, strides = attributes["kernel_shape"], attributes["strides"]
    if attributes["auto_pad"] == "NOTSET":
        attributes["output_padding"] = [rng.randrange(stride) for stride in strides]
    elif rng.random() < 0.5:
        attributes["output_shape"] = [
            (n - 1) * s + rng.randint(1, k) for n, s, k in zip(extents, strides, kernel, strict=True)
        ]
    weights = noise(rng, [groups * depth, width, *kernel])
    return "ConvTranspose", [2, groups * depth, *extents], [weights], attributes | {"group": groups}


def pool(rng):
    attributes, extents = window(rng)
    if attributes["auto_pad"] == "NOTSET":
        attributes["ceil_mode"] = rng.randint(0, 1)
    if rng.random() < 0.4:
        return "MaxPool", [2, 3, *extents], [], attributes
    return "AveragePool", [2, 3, *extents], [], attributes | {"count_include_pad": rng.randint(0, 1)}


def resize(rng):
    shape = [1, 2, rng.randint(3, 9), rng.randint(3, 9)]
    attributes = {
        "mode": rng.choice(["nearest", "linear"]),
        "coordinate_transformation_mode": rng.choice(MAPPINGS),
        "nearest_mode": rng.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    }
    if rng.random() < 0.5:
        return (
            "Resize",
            shape,
            [None, None, np.int64([1, 2, rng.randint(1, 14), rng.randint(1, 14)])],
            attributes,
        )
    scales = [rng.choice([0.4, 0.5, 0.75, 1, 1.5, 1.7, 2, 3]) for _ in range(2)]
    return "Resize", shape, [None, np.float32([1, 1, *scales])], attributes


@pytest.mark.parametrize("generate", [conv, conv_transpose, pool, resize])
def test_geometry_matches_onnx_runtime(generate, run_model):
    rng = random.Random(1)
    nodes, constants, feeds = [], [], {}
    for i in range(150):
        op, shape, operands, attributes = generate(rng)
        feeds[f"x{i}"] = noise(rng, shape)
        names = ["" if operand is None else f"c{i}_{k}" for k, operand in enumerate(operands)]
        constants += [
            numpy_helper.from_array(c, name) for c, name in zip(operands, names, strict=True) if name
        ]
        nodes.append(helper.make_node(op, [f"x{i}", *names], [f"y{i}"], **attributes))
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape) for name, x in feeds.items()]
    outputs = [helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, None) for node in nodes]
    graph = helper.make_graph(nodes, "windows", inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(model.SerializeToString(), settings).run(None, feeds)

    for backend in ("reference", "cpu"):
        results = run_model(model, feeds, "--backend", backend)
        for node, got, want in zip(nodes, results, expected, strict=True):
            place = f"{feeds[node.input[0]].shape} on {backend}:\n{node}"
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-5, err_msg=place, strict=True)
