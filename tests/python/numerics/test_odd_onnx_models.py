"""Valid ONNX models at the edges: both back ends, ONNX Runtime and the converted file must agree on them."""

from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import onnx
import pytest

import requant
from support.onnx_models import parsed, run_in_onnx_runtime
from support.suite import assert_same_bytes

F16, F32, I8, I64, U8, U64 = np.float16, np.float32, np.int8, np.int64, np.uint8, np.uint64


def noise(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(F32)


@dataclass
class Case:
    nodes: str
    inputs: dict
    constants: dict = field(default_factory=dict)
    dynamic: tuple = ()
    outputs: tuple = ("y",)
    opset: int = 21
    #: Only where ONNX Runtime cannot run it. If it is empty, the back ends are only compared with each other.
    expected: list | None = None

    def model(self):
        return parsed(self.nodes, self.inputs, self.constants, self.dynamic, self.outputs, self.opset)


SCALED_PRODUCT = "s = MatMulInteger(a, b, z) f = Cast<to = 1>(s) k = Mul(scale, each) y = Mul(f, k)"
BYTES = {"a": np.ones((1, 2), np.uint8), "z": np.array(0, np.uint8), "scale": F32([1, 10, 100])}
SQUARES = " ".join(f"k{i + 1} = Mul(k{i}, k{i})" for i in range(60))
PARTS = ", ".join(f"p{i}" for i in range(1500))
HUGE = {"x": np.array([[[[1e200, 1 + 1e-10, 1 + 1e-10]]]])}

CASES = {
    "a computed bound that is NaN": Case(
        "y = Clip(x, a, b)", {"x": F32([-3, 0, 5]), "a": np.array(np.nan, F32), "b": np.array(1, F32)}
    ),
    "a large product cast to 32 bits": Case(
        "s = Shape(x) p = Mul(s, k) c = Cast<to = 6>(p) y = Cast<to = 7>(c)",
        {"x": noise(100_000)},
        {"k": I64([100_000])},
        dynamic=("x",),
    ),
    "a square compared across widths": Case(
        "s = Shape(x) k = Cast<to = 6>(s) p = Mul(k, k) a = Cast<to = 7>(p) b = Mul(s, s) y = Equal(a, b)",
        {"x": noise(100_000)},
        dynamic=("x",),
    ),
    "a scale for each of one column": Case(
        "y = QLinearMatMul(a, s, z, b, k, kz, t, z)",
        {"a": np.ones((2, 4), U8)},
        {
            "s": F32(0.05),
            "z": U8(0),
            "b": np.ones((4, 1), U8),
            "k": F32([[0.1]]),
            "kz": U8([[0]]),
            "t": F32(0.01),
        },
    ),
    "a vector times weights with a row of scales": Case(
        "y = com.microsoft.DynamicQuantizeMatMul(a, b, k)",
        {"a": noise(4)},
        {"b": np.ones((4, 3), I8), "k": F32([[1, 2, 3]])},
    ),
    "a vector times a vector with a list of one scale": Case(
        "y = com.microsoft.DynamicQuantizeMatMul(a, b, k)",
        {"a": noise(4)},
        {"b": np.ones(4, I8), "k": F32([2])},
    ),
    "a softmax to 16 bits over a vocabulary": Case(
        "d = DequantizeLinear(x, s) e = Softmax(d) y = QuantizeLinear(e, k, z)",
        {"x": U8([[215] + [0] * 150_000])},
        {"s": F32(0.1), "k": F32(1 / 65535), "z": np.uint16(0)},
    ),
    "the largest of no dequantized values": Case(
        "d = DequantizeLinear(x, s, z) y = ReduceMax(d, axes)",
        {"x": np.zeros((2, 0), U8)},
        {"s": F32(0.05), "z": U8(120), "axes": I64([1])},
    ),
    "a wide bound that is folded later": Case(
        "b = Add(p, q) y = Clip(x, , b)", {"x": I64([0, 2**62])}, {"p": I64(2**60), "q": I64(1)}
    ),
    "an early resize of doubles": Case(
        'y = Resize<mode = "linear">(x, s)',
        HUGE,
        {"s": F32([1, 1, 1, 2])},
        opset=10,
        expected=[np.array([[[[1e200, 5e199] + [1 + 1e-10] * 4]]])],
    ),
    "a layer norm whose scale widens a dynamic axis": Case(
        "y = LayerNormalization(x, s, b)",
        {"x": noise(5000, 1)},
        {"s": noise(64), "b": np.arange(64, dtype=F32)},
        dynamic=("x",),
        expected=[np.tile(np.arange(64, dtype=F32), (5000, 1))],
    ),
    "a list of input scales": Case(
        SCALED_PRODUCT, BYTES, {"b": np.ones((2, 3), np.int8), "each": F32([1, 1, 1])}, dynamic=("scale",)
    ),
    "input scales that widen a product": Case(
        SCALED_PRODUCT, BYTES, {"b": np.ones((2, 1), np.int8), "each": F32(1)}, dynamic=("scale",)
    ),
    "an extent that is also picked from among data": Case(
        """s = Shape(x) c = Concat<axis = 0>(s, k) a = Gather(c, zero)
           b = Gather(s, zero) t = Concat<axis = 0>(rest, b) y = Reshape(x, t)""",
        {"x": noise(2, 4), "k": I64([7])},
        {"zero": I64([0]), "rest": I64([-1])},
        dynamic=("x",),
        outputs=("a", "y"),
    ),
    "an extent squared in 32 bits and in 64": Case(
        "s = Shape(x) k = Cast<to = 6>(s) p = Mul(k, k) a = Cast<to = 7>(p) b = Mul(s, s)",
        {"x": noise(100_000)},
        dynamic=("x",),
        outputs=("a", "b"),
    ),
    "sixty squarings": Case(
        f"y = Relu(x) {SQUARES}", {"x": noise(2), "k0": I64([3])}, dynamic=("x",), outputs=("y", "k60")
    ),
    "a split into very many parts": Case(
        f"{PARTS} = Split<axis = 1, num_outputs = 1500>(x) y = Concat<axis = 0>({PARTS})",
        {"x": noise(2, 1500)},
    ),
    "a softmax over the channels of a convolution": Case(
        "c = Conv(x, w) y = Softmax<axis = 1>(c)", {"x": noise(1, 40, 6, 6)}, {"w": noise(40, 40, 1, 1) / 8}
    ),
    "a scale that keeps an extent": Case(
        'c = Conv(x, w) y = Resize<mode = "linear">(c, , s)',
        {"x": noise(1, 8, 6, 6)},
        {"w": noise(8, 8, 1, 1), "s": F32([1, 1.5, 1.1, 1.1])},
        expected=[],
    ),
    "an average of doubles": Case(
        "y = AveragePool<kernel_shape = [1, 2]>(x)", HUGE, expected=[np.array([[[[5e199, 1 + 1e-10]]]])]
    ),
    "a linear resize of doubles": Case(
        'y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , , s)',
        HUGE,
        {"s": I64([1, 1, 1, 5])},
        expected=[np.array([[[[1e200, 5e199, 1 + 1e-10, 1 + 1e-10, 1 + 1e-10]]]])],
    ),
    "bounds past 2^53": Case(
        "y = Clip(x, a, b)", {"x": I64([0, 2**62])}, {"a": I64(2**53 + 1), "b": I64(2**60 - 1)}
    ),
    "a bound past 2^63": Case("y = Clip(x, a, b)", {"x": U64([0, 77])}, {"a": U64(5), "b": U64(2**64 - 1)}),
    "no upper bound on uint64": Case("y = Clip(x, a)", {"x": U64([0, 2**64 - 1])}, {"a": U64(5)}),
    "an infinite bound": Case(
        "y = Clip(x, a, b)", {"x": F32([np.inf, -9])}, {"a": F32(-1), "b": F32(np.inf)}
    ),
    "a computed bound": Case("y = Clip(x, , b)", {"x": noise(9), "b": np.array(0.1, F32)}),
    "no axes to pad": Case("y = Pad(x, none, , none)", {"x": noise(2, 3)}, {"none": I64([])}),
    "the extremes of nothing": Case(
        "y = ReduceMax(x, a) z = ReduceMin(x, a)",
        {"x": np.zeros((2, 0), np.int8)},
        {"a": I64([1])},
        dynamic=("x",),
        outputs=("y", "z"),
    ),
    "an old softmax of nothing": Case(
        "y = Softmax<axis = 1>(x)", {"x": noise(2, 3, 0)}, dynamic=("x",), opset=11
    ),
    "logarithms of integers": Case(
        "y = ReduceLogSum(x) z = ReduceLogSumExp(x)", {"x": np.int32([3, 40])}, outputs=("y", "z")
    ),
    "a summed axis that broadcasts": Case(
        'y = Einsum<equation = "ij,jk->ik">(x, w)', {"x": noise(2, 1), "w": noise(3, 4)}
    ),
    "a batch norm whose folded bias overflows a half": Case(
        "y = BatchNormalization(x, s, b, m, v)",
        {"x": np.full((1, 2, 2), 1001, F16)},
        {"s": F16([1, 1]), "b": F16([0, 0]), "m": F16([1000, 1000]), "v": F16([1e-4, 1e-4])},
    ),
    "sums that overflow a half": Case(
        "y = com.microsoft.MatMulIntegerToFloat(a, b, s, s)",
        {"a": np.full((1, 64), 200, np.uint8)},
        {"b": np.full((64, 2), 60, np.int8), "s": F16(1 / 128)},
        expected=[np.full((1, 2), 46.875, F16)],
    ),
}


def assert_close(found, expected):
    for got, want in zip(found, expected, strict=True):
        if want.dtype.kind == "f":
            tolerance = {F16: 1e-3, F32: 1e-5}.get(want.dtype.type, 1e-13)
            np.testing.assert_allclose(got, want, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_all_agree(case, tmp_path):
    model = case.model()
    content = model.SerializeToString()
    found = requant.load(content).run(case.inputs)
    assert_same_bytes(found, requant.load(content, backend="reference").run(case.inputs))
    (tmp_path / "model.onnx").write_bytes(content)
    requant.convert(tmp_path / "model.onnx", tmp_path / "out.onnx")
    assert_close(requant.load(tmp_path / "out.onnx").run(case.inputs), found)
    if case.expected is None:
        assert_close(found, run_in_onnx_runtime(model, case.inputs))
    elif case.expected:
        assert_close(found, case.expected)


def test_the_index_of_a_largest_value_passes_over_nan_as_the_value_does():
    inputs = {"x": F32([[[np.nan, 1, 3, 2]]])}
    model = parsed("y, i = MaxPool<kernel_shape = [4]>(x)", inputs, outputs=("y", "i"))
    assert [each.item() for each in requant.load(model.SerializeToString()).run(inputs)] == [3, 2]


INSERTED = "a = SequenceConstruct(x) q = SequenceInsert(a, z, p) "


@pytest.mark.parametrize(
    "nodes",
    [
        INSERTED + "y = ConcatFromSequence<axis = 0, new_axis = 1>(q)",
        INSERTED + "y = ConcatFromSequence<axis = 0>(q)",
        "q = SplitToSequence(x, lengths) y = SequenceAt(q, p)",
    ],
)
def test_parts_that_do_not_fit_fail_the_run(nodes):
    inputs = {"x": noise(6, 2), "z": noise(3, 4), "p": np.array(1), "lengths": I64([1, 2])}
    model = requant.load(parsed(nodes, inputs, dynamic=("lengths",)).SerializeToString())
    with pytest.raises(requant.Error, match="out of range"):
        model.run(inputs)


def test_a_constant_that_takes_the_type_of_an_unsupported_input_is_no_crash():
    model = parsed("y = Pow(x, e)", {"x": np.array(["a"], object)}, {"e": np.int8(1)})
    with pytest.raises(requant.Error, match="string"):
        requant.load(model.SerializeToString())


@pytest.mark.parametrize("product", ["y = Gemm<transB = 1>(e, w)", "t = Transpose(w) y = MatMul(e, t)"])
@pytest.mark.parametrize("dtype", [F32, F16])
def test_tied_weights_are_written_once(product, dtype, tmp_path):
    model = parsed(f"e = Gather(w, i) {product}", {"i": I64([1, 2])}, {"w": noise(1000, 64).astype(dtype)})
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    requant.convert(tmp_path / "model.onnx", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").stat().st_size < 1.1 * model.ByteSize()


def test_convert_lists_a_rounding_to_half_precision(tmp_path):
    model = parsed("d = ReduceL2(x) y = Div(x, d)", {"x": noise(30, 30).astype(F16)})
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert "half precision" in str(
        requant.convert(tmp_path / "model.onnx", tmp_path / "out.onnx")["departures"]
    )


def test_any_byte_but_zero_is_true():
    inputs = {"x": np.uint8([0, 2, 255]).view(bool)}
    model = requant.load(parsed("y = Cast<to = 1>(x)", inputs).SerializeToString())
    assert model.run(inputs)[0].tolist() == [0, 1, 1]


def test_onnx_runtime_runs_the_converted_shape_of_four_bit_values(tmp_path):
    inputs = {"x": noise(2, 3)}
    nodes = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = Shape(d)"
    model = parsed(nodes, inputs, {"s": F32(0.05), "z": np.zeros((), ml_dtypes.int4)}, ("x",), ("y", "d"))
    requant.convert(model.SerializeToString(), tmp_path / "out.onnx")
    assert run_in_onnx_runtime(onnx.load(tmp_path / "out.onnx"), inputs)[0].tolist() == [2, 3]
