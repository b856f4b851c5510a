"""Random convolutional TFLite networks. Real values stay near 1, so that few integers saturate."""

from dataclasses import replace

import numpy as np

from support.tflite_models import RandomModel, Spec, options


class RandomNetwork(RandomModel):
    def __init__(self, seed):
        super().__init__(seed)
        self.element = self.pick("int8", "int8", "uint8")
        shape = [self.pick(1, 1, 2), self.between(3, 9), self.between(3, 9), self.between(1, 6)]
        self.images = [self.feed(self.activation(shape))]
        self.images.append(self.conv(self.images[0]))
        layers = [self.conv, self.conv, self.depthwise, self.pool, self.binary, self.excite, self.concat]
        layers += [self.pad, self.crop, self.resize, self.function, self.halve]
        for _ in range(self.between(2, 8)):
            self.images.append(self.pick(*layers)(self.images[-1]))
        for _ in range(self.between(1, 2)):
            head = self.pick(self.classify, self.classify, self.detect, self.segment, self.sample, self.conv)
            self.graph.outputs.append(head(self.images[-1]))

    def activation(self, shape):
        lowest = np.iinfo(self.element).min
        return replace(self.spec(self.element, shape), zero_point=lowest + self.between(64, 192))

    def add(self, name, inputs, result, table=None):
        return self.operator(name, inputs, [result], table)[0]

    def moved(self, name, x, shape, *others, table=None):
        return self.add(name, [x, *others], self.specs[x].shaped(shape), table)

    def parameters(self, x, shape, axis):
        """Weights and a bias."""
        channels = shape[axis]
        per_channel = self.element == "int8" and self.flag()
        scales = self.rng.uniform(0.5, 1.5, channels if per_channel else 1) / 74
        scales /= np.sqrt(np.prod(shape) / channels)
        weights = Spec(
            self.element, shape, scales, 0 if self.element == "int8" else self.between(120, 136), axis
        )
        bias = Spec("int32", [channels], scales * self.specs[x].scale)
        return [self.constant(each, self.values(each)) for each in (weights, bias)]

    def window(self, x, channels):
        """The options and the result's shape."""
        n, h, w, _ = self.specs[x].shape
        stride = self.pick(1, 1, 2)
        fields = {"strideH": stride, "strideW": stride, "fusedActivationFunction": self.pick(0, 1, 3)}
        return fields, [n, -(-h // stride), -(-w // stride), channels]

    def conv(self, x):
        out = self.between(1, 10)
        fields, shape = self.window(x, out)
        parameters = self.parameters(
            x, [out, self.between(1, 3), self.between(1, 3), self.specs[x].shape[3]], 0
        )
        return self.add("CONV_2D", [x, *parameters], self.activation(shape), options("Conv2D", **fields))

    def depthwise(self, x):
        multiplier = self.pick(1, 1, 2)
        fields, shape = self.window(x, self.specs[x].shape[3] * multiplier)
        table = options("DepthwiseConv2D", depthMultiplier=multiplier, **fields)
        parameters = self.parameters(x, [1, 3, 3, shape[3]], 3)
        return self.add("DEPTHWISE_CONV_2D", [x, *parameters], self.activation(shape), table)

    def pool(self, x):
        fields, shape = self.window(x, self.specs[x].shape[3])
        table = options("Pool2D", filterHeight=self.between(2, 3), filterWidth=2, **fields)
        return self.moved(self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), x, shape, table=table)

    def binary(self, x):
        """With an earlier image, or a constant that broadcasts."""
        shape = list(self.specs[x].shape)
        constant = self.activation(self.pick(shape[3:], shape[2:], [shape[2], 1], []))
        earlier = self.pick(*[each for each in self.images if list(self.specs[each].shape) == shape])
        other = earlier if self.flag() else self.constant(constant, self.values(constant))
        return self.add(
            self.pick("ADD", "SUB", "MUL"), self.pick([x, other], [other, x]), self.activation(shape)
        )

    def mean(self, x, keep):
        n, _, _, c = self.specs[x].shape
        result = self.activation([n, 1, 1, c] if keep else [n, c])
        return self.add("MEAN", [x, self.integers([1, 2])], result, options("Reducer", keepDims=keep))

    def dense(self, x, rows, out):
        parameters = self.parameters(x, [out, int(np.prod(self.specs[x].shape)) // rows], 0)
        return self.add("FULLY_CONNECTED", [x, *parameters], self.activation([rows, out]))

    def reshape(self, x, shape):
        return self.moved("RESHAPE", x, shape, self.integers(shape))

    def excite(self, x):
        n, _, _, c = shape = self.specs[x].shape
        gate = self.reshape(self.dense(self.mean(x, self.flag()), n, c), [n, 1, 1, c])
        return self.add("MUL", [x, self.function(gate)], self.activation(shape))

    def concat(self, x):
        axis, shape = self.between(1, 3), list(self.specs[x].shape)
        shape[axis] *= 2
        other = self.moved("RELU", x, self.specs[x].shape)
        return self.moved("CONCATENATION", x, shape, other, table=options("Concatenation", axis=axis))

    def pad(self, x):
        borders = np.array([[0, 0], [1, 0], [1, 2], [0, self.between(0, 1)]])
        return self.moved("PAD", x, self.specs[x].shape + borders.sum(axis=1), self.integers(borders))

    def crop(self, x):
        starts = [0] + [self.between(0, extent // 3) for extent in self.specs[x].shape[1:]]
        shape = np.subtract(self.specs[x].shape, starts)
        return self.moved("SLICE", x, shape, self.integers(starts), self.integers(shape))

    def resize(self, x):
        n, h, w, c = self.specs[x].shape
        name = self.pick("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
        return self.moved(name, x, [n, 2 * h, 2 * w, c], self.integers([2 * h, 2 * w]))

    def function(self, x):
        shape = self.specs[x].shape
        if self.flag():
            return self.add("LOGISTIC", [x], Spec(self.element, shape, 1 / 256, np.iinfo(self.element).min))
        return self.add("LEAKY_RELU", [x], self.activation(shape), options("LeakyRelu", alpha=0.2))

    def halve(self, x):
        n, h, w, c = self.specs[x].shape
        if c % 2:
            return self.depthwise(x)
        halves = [self.specs[x].shaped([n, h, w, c // 2])] * 2
        parts = self.operator("SPLIT", [self.integers(3), x], halves, options("Split", numSplits=2))
        return self.add("MUL", parts, self.activation(halves[0].shape))

    def classify(self, x):
        n, h, w, c = self.specs[x].shape
        features = self.pick(
            lambda: x, lambda: self.reshape(x, [n, h * w * c]), lambda: self.mean(x, False)
        )()
        logits = self.dense(features, n, self.between(2, 9))
        result = Spec(self.element, self.specs[logits].shape, 1 / 256, np.iinfo(self.element).min)
        return self.add("SOFTMAX", [logits], result, options("Softmax", beta=self.pick(1.0, 0.7)))

    def detect(self, x):
        """Two lists of pixels, joined."""
        n, h, w, c = self.specs[x].shape
        lists = [self.reshape(each, [n, h * w, c]) for each in (x, self.moved("RELU", x, [n, h, w, c]))]
        return self.moved(
            "CONCATENATION", lists[0], [n, 2 * h * w, c], lists[1], table=options("Concatenation", axis=1)
        )

    def segment(self, x):
        table = options("ArgMax", outputType=2)
        return self.add("ARG_MAX", [x, self.integers(3)], Spec("int32", self.specs[x].shape[:3]), table)

    def sample(self, x):
        shape, given = self.specs[x].shape, self.pick(3, 4)
        indices = self.integers(self.rng.integers(0, shape[:given], (2, given)))
        return self.moved("GATHER_ND", x, [2, *shape[given:]], indices)
