"""A bottleneck ResNet as a float ONNX model, from weights under the names that timm gives them."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from comparison.cases import Arrays

SIDE = 224
BATCH_NORM_EPSILON = 1e-5


class _Network:
    def __init__(self, weights: Arrays) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, op: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [output], name=output, **attributes))
        return output

    def constant(self, name: str, value: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(value.astype(np.float32), name))
        return name

    def relu(self, x: str) -> str:
        return self.node("Relu", [x], f"{x}.relu")

    def conv(self, x: str, name: str, norm: str, stride: int = 1) -> str:
        """A convolution, with the batch normalization that follows it folded in."""
        gain = self.weights[f"{norm}.weight"] / np.sqrt(
            self.weights[f"{norm}.running_var"] + BATCH_NORM_EPSILON
        )
        filters = self.weights[f"{name}.weight"] * gain[:, None, None, None]
        bias = self.weights[f"{norm}.bias"] - self.weights[f"{norm}.running_mean"] * gain
        inputs = [x, self.constant(f"{name}.weight", filters), self.constant(f"{name}.bias", bias)]
        size = filters.shape[-1]
        return self.node(
            "Conv", inputs, name, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[size // 2] * 4
        )

    def bottleneck(self, x: str, name: str, stride: int) -> str:
        y = self.relu(self.conv(x, f"{name}.conv1", f"{name}.bn1"))
        y = self.relu(self.conv(y, f"{name}.conv2", f"{name}.bn2", stride))
        y = self.conv(y, f"{name}.conv3", f"{name}.bn3")
        if f"{name}.downsample.0.weight" in self.weights:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.relu(self.node("Add", [y, x], name))


def resnet(weights: Arrays) -> onnx.ModelProto:
    """From `pictures`, a normalized batch with channels first, to `logits`."""
    net = _Network(weights)
    x = net.relu(net.conv("pictures", "conv1", "bn1", stride=2))
    x = net.node("MaxPool", [x], "maxpool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        block = 0
        while f"layer{stage}.{block}.conv1.weight" in weights:
            x = net.bottleneck(x, f"layer{stage}.{block}", stride=2 if stage > 1 and block == 0 else 1)
            block += 1
    x = net.node("Flatten", [net.node("GlobalAveragePool", [x], "pool")], "features")
    net.node(
        "Gemm", [x, *(net.constant(n, weights[n]) for n in ("fc.weight", "fc.bias"))], "logits", transB=1
    )
    graph = helper.make_graph(
        net.nodes,
        "resnet",
        [helper.make_tensor_value_info("pictures", onnx.TensorProto.FLOAT, ["batch", 3, SIDE, SIDE])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", len(weights["fc.bias"])])],
        net.constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
