"""ONNX models at the edges of what TFLite can say. LiteRT must give the same, or `convert` refuses."""

import numpy as np
import pytest

import requant
from support.onnx_models import parsed
from support.tflite_models import run_litert

F32, I32, I64 = np.float32, np.int32, np.int64


@pytest.fixture
def converted(tmp_path):
    def convert(model):
        (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
        requant.convert(tmp_path / "model.onnx", tmp_path / "out.tflite")
        return (tmp_path / "out.tflite").read_bytes()

    return convert


CASES = {
    "a copy that repeats some of a dense layer's inputs": (
        "t = Transpose<perm = [0, 2, 1]>(x) f = Reshape(t, row) "
        "s = Slice(f, a, b, one) v = Tile(s, two) y = MatMul(v, w)",
        {"x": F32([[[1, 2], [3, 4], [5, 6]]])},
        {
            "row": I64([1, 6]),
            "a": I64([3]),
            "b": I64([6]),
            "one": I64([1]),
            "two": I64([1, 2]),
            "w": np.arange(12, dtype=F32).reshape(6, 2),
        },
    ),
    "a computed bound": ("y = Clip(x, , b)", {"x": F32([1, 2, 3]), "b": np.array(2.5, F32)}, {}),
    "the remainder of the smallest integer": (
        "y = Mod<fmod = 1>(x, k)",
        {"x": I32([-(2**31), -9, 9])},
        {"k": I32(7)},
    ),
    "a remainder whose quotient overflows": (
        "y = Mod<fmod = 1>(x, k)",
        {"x": I32([-(2**31), -9, 9])},
        {"k": I32([-1, -2, 4])},
    ),
    "a dilated pool of a mask": (
        "y = MaxPool<kernel_shape = [2, 2], pads = [1, 1, 1, 1], dilations = [2, 2]>(x)",
        {"x": np.full((1, 1, 3, 3), -np.inf, F32)},
        {},
    ),
}


@pytest.mark.parametrize(("nodes", "inputs", "constants"), CASES.values(), ids=CASES)
def test_litert_gives_the_same(converted, nodes, inputs, constants):
    model = parsed(nodes, inputs, constants)
    (expected,) = requant.load(model.SerializeToString()).run(inputs)
    np.testing.assert_array_equal(
        run_litert(converted(model), list(inputs.values()))[0], expected, strict=True
    )


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = Cast<to = 22>(x) y = Cast<to = 1>(a)", "wraps integers"),
        ("y = Pow(x, k)", "negative integer exponent"),
    ],
)
def test_what_would_differ_is_refused(converted, nodes, cause):
    with pytest.raises(requant.Error, match=cause):
        converted(parsed(nodes, {"x": I32([30, -30, 1])}, {"k": I32(-1)}))
