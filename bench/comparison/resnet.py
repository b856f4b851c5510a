"""A bottleneck ResNet as a float ONNX model, from weights under the names that timm gives them."""

from __future__ import annotations

import numpy as np
import onnx

from comparison.cases import Arrays
from comparison.network import Network

SIDE = 224
BATCH_NORM_EPSILON = 1e-5


class _ResNet(Network):
    def __init__(self, weights: Arrays) -> None:
        super().__init__()
        self.weights = weights

    def conv(self, x: str, name: str, norm: str, stride: int = 1) -> str:
        """A convolution, with the batch normalization that follows it folded in."""
        gain = self.weights[f"{norm}.weight"] / np.sqrt(
            self.weights[f"{norm}.running_var"] + BATCH_NORM_EPSILON
        )
        filters = self.weights[f"{name}.weight"] * gain[:, None, None, None]
        bias = self.weights[f"{norm}.bias"] - self.weights[f"{norm}.running_mean"] * gain
        size = filters.shape[-1]
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.node("Conv", x, self.constant(filters), self.constant(bias), name=name, **window)

    def bottleneck(self, x: str, name: str, stride: int) -> str:
        y = self.node("Relu", self.conv(x, f"{name}.conv1", f"{name}.bn1"))
        y = self.node("Relu", self.conv(y, f"{name}.conv2", f"{name}.bn2", stride))
        y = self.conv(y, f"{name}.conv3", f"{name}.bn3")
        if f"{name}.downsample.0.weight" in self.weights:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.node("Relu", self.node("Add", y, x, name=name))


def resnet(weights: Arrays) -> onnx.ModelProto:
    """From `pictures`, a normalized batch with channels first, to `logits`."""
    net = _ResNet(weights)
    x = net.node("Relu", net.conv("pictures", "conv1", "bn1", stride=2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        block = 0
        while f"layer{stage}.{block}.conv1.weight" in weights:
            x = net.bottleneck(x, f"layer{stage}.{block}", stride=2 if stage > 1 and block == 0 else 1)
            block += 1
    x = net.node("Flatten", net.node("GlobalAveragePool", x))
    net.node(
        "Gemm",
        x,
        net.constant(weights["fc.weight"]),
        net.constant(weights["fc.bias"]),
        name="logits",
        transB=1,
    )
    return net.model({"pictures": ["batch", 3, SIDE, SIDE]}, {"logits": ["batch", len(weights["fc.bias"])]})
