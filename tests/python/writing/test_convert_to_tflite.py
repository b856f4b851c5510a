"""ONNX models written as TFLite run in the real runtimes, each layer within one step of the original."""

from functools import partial

import numpy as np
import onnx
import pytest
from onnx import helper

from support.onnx_cases import CASES
from support.onnx_models import make_model
from support.qdq_generator import RandomGraph
from support.qdq_layers import oracle
from support.suite import SLOW, slow
from support.tflite_conversion import Converted, as_layers, assert_near, run_with_default_delegate


@pytest.fixture
def convert(requant_cli, tmp_path):
    return partial(Converted, requant_cli, tmp_path)


def assert_runs_like(converted, inputs, expected, **bounds):
    for runtime, found in converted.run(inputs).items():
        assert_near(found, expected, runtime, **bounds)


NETWORKS = [
    "qdq_resnet8_u8s8_external_data",
    "qoperator_resnet8_u8s8_perchannel",
    "published_edgetpu_blocks",
    *(
        pytest.param(name, marks=slow)
        for name in (
            "published_mobilenetv2_pytorch",
            "qdq_fastestdet_u8s8_perchannel",
            "qdq_ppocr_cls_u16s8_perchannel",
            "qdq_ppocr_det_s8s8_perchannel",
            "qdq_resnet8_s8s4_perchannel",
            "qdq_ultraface_u8u8_pertensor",
            "qdq_vittrack_s8s8_symmetric",
            "qdq_yunet_s8s8_perchannel",
            "qoperator_ppocr_cls_u8s8_perchannel",
            "qoperator_ultraface_u8u8_pertensor",
        )
    ),
]


def network(corpus, name):
    folder = corpus / "onnx" / name
    inputs = [np.load(path) for path in sorted((folder / "set0").glob("input_*.npy"))]
    return onnx.load(folder / "model.onnx"), inputs


@pytest.mark.parametrize("name", NETWORKS)
def test_each_layer_of_a_network_is_within_one_step(corpus, convert, name):
    layers, inputs, expected = as_layers(*network(corpus, name))
    assert_runs_like(convert(layers, inputs), inputs, expected.values())


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_runs_and_reads_back_with_the_same_bytes(corpus, convert, run_model, name):
    model, inputs = network(corpus, name)
    # This detector magnifies single steps until a pixel of its map flips, which `convert` refuses by default.
    converted = convert(model, inputs, ["--accept-difference"] if "ppocr_det" in name else [])
    found = converted.run(inputs)
    assert ("TFLite Micro" in found) == all(
        part not in name for part in ("u8u8", "edgetpu", "u16", "vittrack")
    )
    assert [each.shape for each in run_with_default_delegate(converted.bytes, inputs)] == [
        each.shape for each in found["LiteRT"]
    ]
    # These two compute in float between their integer layers, and a float's last bit is each runtime's own.
    if "u16" not in name and "vittrack" not in name:
        assert_near(
            run_model(converted.path, inputs), found.get("TFLite Micro", found["LiteRT"]), "requant", steps=0
        )


class RandomWindows(RandomGraph):
    """Mostly windows, with every geometry that ONNX allows."""

    def add_layer(self):
        x, shape = self.pick(*self.tensors)
        y, shape = self.pick(self.conv, self.conv_transpose, self.pool, self.pool, self.resize)(x, *shape)
        self.tensors.append((self.rounded(y), shape))

    def window(self, sizes, dilates=True):
        kernel = [self.between(1, min(size, 4)) for size in sizes]
        pairs = zip(kernel, sizes, strict=True)
        dilations = [self.pick(1, 1, 2) if dilates and 2 * k <= size else 1 for k, size in pairs]
        pads = [self.between(0, k - 1) for k in kernel * 2]
        strides = [self.between(1, 3) for _ in sizes]
        return {"kernel_shape": kernel, "dilations": dilations, "pads": pads, "strides": strides}

    def with_shape(self, y):
        """ONNX Runtime knows the shape of a result better than a formula here would."""
        x = helper.make_tensor_value_info("x", 1, self.shape)
        model = make_model(self.nodes, {"x": x}, outputs=[y])
        model.graph.initializer.extend(self.constants)
        return y, oracle(model).run(None, {"x": self.inputs[0]})[0].shape

    def groups_of(self, channels):
        return self.pick(*[each for each in range(1, channels + 1) if channels % each == 0])

    def conv(self, x, n, c, *sizes):
        groups, window = self.groups_of(c), self.window(sizes)
        out = groups * self.between(1, 3)
        weights = self.weights((out, c // groups, *window["kernel_shape"]), 0)
        return self.with_shape(self.node("Conv", x, weights, self.bias(out), group=groups, **window))

    def conv_transpose(self, x, n, c, *sizes):
        groups, window = self.groups_of(c), self.window(sizes)
        weights = self.weights((c, self.between(1, 3), *window["kernel_shape"]), 1)
        extra = [self.between(0, stride - 1) for stride in window["strides"]]
        return self.with_shape(
            self.node("ConvTranspose", x, weights, group=groups, output_padding=extra, **window)
        )

    def pool(self, x, n, c, *sizes):
        op, extra = self.pick(
            ("MaxPool", {}), *[("AveragePool", {"count_include_pad": each}) for each in (0, 0, 1)]
        )
        window = self.window(sizes, dilates=False)
        # ONNX Runtime infers a wrong shape where rounding up would start a window in the padding.
        reaches = zip(window["kernel_shape"], window["pads"][2:], window["strides"], strict=True)
        ceil = self.pick(0, 1) * all(kernel - after >= stride for kernel, after, stride in reaches)
        return self.with_shape(self.node(op, x, ceil_mode=ceil, **window, **extra))


@pytest.mark.parametrize("generator", [RandomGraph, RandomWindows])
@pytest.mark.parametrize("seed", range(150 if SLOW else 10))
def test_each_layer_of_a_random_graph_is_within_one_step(convert, run_model, generator, seed):
    graph = generator(seed)
    layers, inputs, expected = as_layers(graph.model(), graph.inputs)
    converted = convert(layers, inputs)
    assert_runs_like(converted, inputs, expected.values())
    assert_near(run_model(converted.path, inputs), expected.values(), "requant")

    whole = convert(graph.model(), graph.inputs)
    shapes = [each.shape for each in run_model(graph.model(), graph.inputs)]
    for found in (*whole.run(graph.inputs).values(), run_with_default_delegate(whole.bytes, graph.inputs)):
        assert [each.shape for each in found] == shapes


@pytest.mark.parametrize("name", CASES)
def test_a_fused_or_quantized_operator_keeps_its_meaning(convert, run_model, name):
    model, feeds = CASES[name]
    inputs = list(feeds.values())
    assert_runs_like(convert(model, inputs), inputs, run_model(model, inputs))
