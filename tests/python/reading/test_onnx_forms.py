"""Forms of ONNX's operators that its node tests leave out, against another implementation.

Each case runs with its shapes declared, and again with the ranks of its inputs unknown. Converted to ONNX, it
must give the same bytes.
"""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import requant
from support.onnx_models import MICROSOFT, make_model, one_node, run_in_onnx_runtime
from support.suite import assert_same_bytes, model_file

rng = np.random.default_rng(21)
CASES = {}


def by_onnx_reference(model, inputs):
    return ReferenceEvaluator(model).run(None, inputs)


def case(name, op, operands, oracle=run_in_onnx_runtime, **options):
    assert name not in CASES
    CASES[name] = (*one_node(op, operands, **options), oracle)


def ms_case(name, op, operands, **options):
    case(name, op, operands, domain=MICROSOFT, **options)


def f32(*shape):
    return rng.normal(size=shape).astype(np.float32)


def u8(*shape):
    return rng.integers(0, 256, shape, np.uint8)


i64 = np.int64

# ONNX Runtime's transforms lose digits, and the onnx package's are NumPy's.
SIGNAL = {"oracle": by_onnx_reference}
case("stft_short", "STFT", [f32(2, 90, 1), i64(5), f32(20), i64(20)], **SIGNAL)
case("stft_two_axes", "STFT", [f32(2, 40), i64(4), f32(8), i64(8)])
case("stft_two_sided", "STFT", [f32(2, 40, 1), i64(7), None, i64(9)], onesided=0, **SIGNAL)
case("stft_long", "STFT", [f32(1, 1400, 1) / 8, i64(300), f32(600), i64(600)], **SIGNAL)
case("stft_complex", "STFT", [f32(2, 40, 2), i64(8), f32(16), i64(16)], onesided=0, **SIGNAL)
case("stft_fed_window", "STFT", [f32(1, 40, 1), i64(8), f32(12), i64(12)], fed=(0, 2), **SIGNAL)
for length in (1, 2, 7, 16, 97):
    for inverse, onesided, parts in ((0, 0, 2), (0, 1, 1), (1, 0, 2), (1, 1, 2)):
        operands = [f32(2, 12, 3, parts), i64(length), i64(1)]
        case(
            f"dft_{length}_{inverse}{onesided}", "DFT", operands, inverse=inverse, onesided=onesided, **SIGNAL
        )

for time_axis in (0, 1):
    operands = [f32(4, 4, 2, 3), i64([4, 1, 3, 2])]
    axes = {"time_axis": time_axis, "batch_axis": 1 - time_axis}
    case(f"reverse_sequence_{time_axis}", "ReverseSequence", operands, fed=(0, 1), **axes)

ms_case("fused_matmul", "FusedMatMul", [f32(2, 3, 8, 4), f32(3, 5, 8)], fed=(0, 1), transA=1, transB=1)
ms_case("fused_matmul_vector", "FusedMatMul", [f32(8), f32(8, 5)], transA=1, alpha=0.5)
ms_case(
    "fused_matmul_batch",
    "FusedMatMul",
    [f32(8, 2, 3, 4), f32(8, 2, 3, 5)],
    fed=(0, 1),
    transA=1,
    transBatchA=1,
    transBatchB=1,
)
for quant_type in (0, 1):
    sizes = {"K": 21, "N": 5, "block_size": 16, "quant_type": quant_type}
    ms_case(f"bnb4_{quant_type}", "MatMulBnb4", [f32(2, 3, 21), u8(53), abs(f32(7))], **sizes)

NEWEST = {"opset": 29, "oracle": by_onnx_reference}


def recurrent(name, op, gates, directions=1, **attributes):
    weights = [f32(directions, gates * 4, 3), f32(directions, gates * 4, 4) / 2, f32(directions, gates * 8)]
    direction = ["forward", "bidirectional"][directions - 1]
    case(name, op, [f32(5, 2, 3), *weights], outputs=2, hidden_size=4, direction=direction, **attributes)


recurrent("lstm_clip", "LSTM", 4, clip=0.4)
recurrent("lstm_coupled", "LSTM", 4, input_forget=1)
recurrent("lstm_keras", "LSTM", 4, activations=["HardSigmoid", "Tanh", "Tanh"])
recurrent(
    "lstm_functions",
    "LSTM",
    4,
    directions=2,
    activations=["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Elu"],
    activation_alpha=[0.3, 0.1, 1.5, 0.7],
    activation_beta=[0.4, 0.6],
)
for late in (0, 1):
    functions = {"activations": ["HardSigmoid", "Softsign"], "linear_before_reset": late}
    recurrent(f"gru_functions_{late}", "GRU", 3, clip=0.9, **functions)
recurrent("rnn_two_functions", "RNN", 1, directions=2, activations=["Relu", "Tanh"])
recurrent(
    "rnn_affine", "RNN", 1, activations=["Affine"], activation_alpha=[0.5], activation_beta=[0.1], clip=1.0
)

for equation, shapes in {
    "iji,jk->ik": [(3, 2, 3), (2, 4)],
    "iii": [(3, 3, 3)],
    "...ij,...jk": [(2, 1, 3, 4), (5, 4, 2)],
    "i...j,j->...i": [(2, 3, 4, 5), (5,)],
}.items():
    operands = [f32(*shape) for shape in shapes]
    case(f"einsum_{equation}", "Einsum", operands, fed=range(len(shapes)), equation=equation, **NEWEST)

for name, shapes in {
    "stack": [(2, 1, 3, 4), (5, 4, 2)],
    "row": [(4,), (2, 4, 3)],
    "column": [(2, 3, 4), (4,)],
}.items():
    case(f"matmul_double_{name}", "MatMul", [rng.normal(size=shape) for shape in shapes], fed=(0, 1))
case("matmul_int32", "MatMul", [rng.integers(-(2**20), 2**20, shape, np.int32) for shape in ((3, 4), (4, 1))])
case(
    "gemm_double",
    "Gemm",
    [rng.normal(size=shape) for shape in ((4, 3), (5, 4), (5,))],
    transA=1,
    transB=1,
    alpha=0.5,
)
case("gemm_int64", "Gemm", [i64(u8(3, 4)), i64(u8(4, 5)), i64(u8(5))], alpha=0.5, beta=2.0, **NEWEST)
case("det", "Det", [f32(3, 5, 5)])
ms_case("cdist", "CDist", [f32(5, 7), f32(3, 7)], metric="euclidean")
ms_case(
    "cdist_squared_doubles", "CDist", [np.float64(f32(2, 4)), np.float64(f32(6, 4))], metric="sqeuclidean"
)
case("det_singular", "Det", [np.float32([[0, 1, 2], [0, 3, 4], [0, 5, 7]])])
case(
    "conv_transpose_fed",
    "ConvTranspose",
    [f32(1, 4, 3, 3), f32(4, 3, 2, 2)],
    fed=(0, 1),
    group=2,
    kernel_shape=[2, 2],
)

WINDOW = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1]}
for order in (0, 1):
    case(
        f"max_pool_indices_{order}",
        "MaxPool",
        [u8(2, 3, 7, 8) // 64],
        outputs=2,
        storage_order=order,
        **WINDOW,
    )
case("max_pool_indices_3d", "MaxPool", [f32(1, 2, 4, 5, 3)], outputs=2, kernel_shape=[2] * 3, storage_order=1)
case("lp_pool_ceil", "LpPool", [f32(2, 3, 8, 9)], p=3, ceil_mode=1, **WINDOW)
case("col2im", "Col2Im", [f32(2, 12, 9), i64([6, 7]), i64([3, 2])], strides=[2, 3], pads=[1, 0, 1, 1])
case(
    "deform_conv",
    "DeformConv",
    [f32(2, 4, 6, 7), f32(6, 2, 3, 2), f32(2, 24, 3, 3), f32(6), f32(2, 12, 3, 3)],
    fed=(0, 2, 4),
    group=2,
    offset_group=2,
    **WINDOW,
)

REGIONS = np.float32([[0, 0, 9, 7], [-6, 3, 5, 30], [4.3, 4.1, 4.6, 4.2], [30, 30, 40, 40]])
for mode in ("avg", "max"):
    for samples, opset in ((0, 16), (2, 13)):
        bins = {"output_height": 3, "output_width": 2, "spatial_scale": 0.75, "sampling_ratio": samples}
        operands = [f32(2, 3, 7, 8), REGIONS, i64([1, 0, 1, 0])]
        case(f"roi_align_{mode}_{opset}", "RoiAlign", operands, fed=(0, 1), opset=opset, mode=mode, **bins)
operands = [f32(2, 3, 7, 8), np.float32(np.c_[[1, 0, 1, 0], REGIONS])]
case("max_roi_pool", "MaxRoiPool", operands, fed=(0, 1), pooled_shape=[3, 2], spatial_scale=0.75)

for mode in ("nearest", "linear", "cubic"):
    operands = [f32(1, 2, 17, 11), np.float32([0, 0, -0.1, 0.2, 1, 1, 0.8, 1.2]), None, i64([1, 2, 6, 13])]
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    case(f"resize_crop_{mode}", "Resize", operands, fed=(0, 1), mode=mode, **crop, **NEWEST)
    operands = [f32(1, 2, 17, 11), None, None, i64([6, 13])]
    kept = {"axes": [2, 3], "keep_aspect_ratio_policy": "not_larger", "antialias": mode != "nearest"}
    case(
        f"resize_aspect_{mode}",
        "Resize",
        operands,
        mode=mode,
        exclude_outside=mode == "cubic",
        **kept,
        **NEWEST,
    )
case(
    "resize_cubic_double",
    "Resize",
    [rng.normal(size=(3, 4)), None, np.float32([2, 1.5])],
    mode="cubic",
    **NEWEST,
)

for surround in ("zeros", "border", "reflection"):
    operands, options = [f32(2, 2, 4, 5), f32(2, 6, 7, 2)], {"fed": (0, 1), "padding_mode": surround}
    case(f"grid_sample_cubic_{surround}", "GridSample", operands, mode="cubic", **options)
case("grid_sample_cubic_3d", "GridSample", [f32(1, 1, 3, 4, 5), f32(1, 2, 2, 3, 3)], mode="cubic", **NEWEST)
case("grid_sample_double", "GridSample", [rng.normal(size=(1, 2, 4, 5)), rng.normal(size=(1, 3, 3, 2))])
case("grid_sample_bytes", "GridSample", [u8(1, 2, 4, 5), f32(1, 3, 3, 2)], mode="nearest", **NEWEST)

case("unique_in_order", "Unique", [i64(u8(2, 12) // 100)], outputs=4, axis=-1, sorted=0)
case("hardmax_flattened", "Hardmax", [f32(2, 3, 4)], opset=11)
case("celu_negative_alpha", "Celu", [f32(20)], alpha=-0.7)
case("shrink_integers", "Shrink", [np.arange(-5, 6, dtype=np.int32)], lambd=1.5, bias=1.0)
case("group_norm_18", "GroupNormalization", [f32(2, 6, 3, 2), f32(3), f32(3)], opset=18, num_groups=3)
case("batch_norm_by_position", "BatchNormalization", [f32(2, 3, 4), *abs(f32(4, 3, 4))], opset=7, spatial=0)
case("mel", "MelWeightMatrix", [i64(40), i64(400), i64(16000), np.float32(20), np.float32(7600)])
for dtype in (np.uint8, np.int64, np.uint64):
    case(f"bitwise_not_{dtype.__name__}", "BitwiseNot", [u8(9).astype(dtype)])

GGUF_BLOCKS = """q1_0 128 18, q2_0 64 18, q4_0 32 18, q4_1 32 20, q5_0 32 22, q5_1 32 24, q8_0 32 34,
    q8_1 32 36, q2_k 256 84, q3_k 256 110, q4_k 256 144, q5_k 256 176, q6_k 256 210, q8_k 256 292,
    iq4_nl 32 18, iq4_xs 256 136, tq1_0 256 54, tq2_0 256 66, mxfp4 32 17, nvfp4 64 36"""
for name, elements, size in map(str.split, GGUF_BLOCKS.split(",")):
    # Without this bit, no scale is infinite.
    blocks, shape = (
        u8(3 * int(size)) & np.tile(np.uint8([255, 251]), 999)[: 3 * int(size)],
        [3, int(elements)],
    )
    case(f"gguf_{name}", "DequantizePacked", [blocks], format=f"gguf:{name}", shape=shape, **NEWEST)

for name, attributes in {
    "Elu": {"activation_alpha": 0.5},
    "Selu": {"activation_alpha": 1.5, "activation_gamma": 1.2},
    "Softplus": {},
    "Softsign": {},
    "ThresholdedRelu": {"activation_alpha": 0.5},
    "ScaledTanh": {"activation_alpha": 1.5, "activation_beta": 0.3},
    "ParametricSoftplus": {"activation_alpha": 1.5, "activation_beta": 0.3},
}.items():
    ms_case(f"fused_gemm_{name}", "FusedGemm", [f32(3, 8), f32(8, 4), f32(4)], activation=name, **attributes)
ms_case("nhwc_max_pool", "NhwcMaxPool", [u8(2, 7, 8, 3)], **WINDOW)
ms_case(
    "nhwc_qlinear_conv",
    "QLinearConv",
    [
        u8(1, 7, 8, 3),
        np.float32(0.25),
        np.uint8(120),
        u8(4, 3, 3, 2),
        np.float32(2**-6),
        np.uint8(99),
        np.float32(2),
        np.uint8(130),
    ],
    channels_last=1,
    **WINDOW,
)
ms_case(
    "causal_conv",
    "CausalConvWithState",
    [f32(2, 3, 5), f32(3, 1, 4), f32(3), f32(2, 3, 3)],
    outputs=2,
    activation="silu",
)
ms_case(
    "linear_attention",
    "LinearAttention",
    [f32(2, 3, 16), f32(2, 3, 8) / 2, f32(2, 3, 6), f32(2, 2, 4, 3), -abs(f32(2, 3, 2)), abs(f32(2, 3, 2))],
    fed=range(6),
    outputs=2,
    q_num_heads=4,
    kv_num_heads=2,
)


def defined_as(formula):
    """For what has no CPU kernel. `formula` gets `op`, which runs a standard one, and the operands."""

    def op(name, *operands, **attributes):
        return run_in_onnx_runtime(*one_node(name, operands, **attributes))[0]

    def oracle(model, inputs):
        values = inputs | {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        return [formula(op, *(values[name] for name in model.graph.node[0].input))]

    return oracle


def first(image):
    return image.transpose(0, 3, 1, 2)


def last(image):
    return image.transpose(0, 2, 3, 1)


def group_norm(op, x, scale, bias):
    y = last(op("GroupNormalization", first(x), scale, bias, num_groups=2))
    return y * op("Sigmoid", y)


for name, (operands, attributes, formula) in {
    "BiasAdd": ([f32(2, 3, 4), f32(4), f32(2, 3, 4)], {}, lambda op, x, bias, skip: x + bias + skip),
    "BiasSoftmax": (
        [f32(2, 3, 4), f32(2, 1, 4)],
        {"axis": 2, "is_inner_broadcast": 1},
        lambda op, x, bias: op("Softmax", x + bias),
    ),
    "BiasSplitGelu": (
        [f32(2, 3, 8), f32(8)],
        {},
        lambda op, x, bias: (x + bias)[..., :4] * op("Gelu", (x + bias)[..., 4:]),
    ),
    "GemmFastGelu": (
        [f32(2, 3, 8), f32(8, 4), f32(4)],
        {},
        lambda op, x, w, bias: op("Gelu", x @ w + bias, approximate="tanh"),
    ),
    "GroupNorm": ([f32(2, 3, 4, 6), f32(6), f32(6)], {"groups": 2, "activation": 1}, group_norm),
    "SkipGroupNorm": (
        [f32(2, 3, 4, 6), f32(6), f32(6), f32(2, 6), f32(6)],
        {"groups": 2, "activation": 1},
        lambda op, x, scale, shift, skip, bias: group_norm(op, x + skip[:, None, None] + bias, scale, shift),
    ),
    "NhwcConv": (
        [f32(1, 7, 8, 3), f32(4, 3, 2, 3)],
        WINDOW,
        lambda op, x, w: last(op("Conv", first(x), first(w), **WINDOW)),
    ),
    "NhwcFusedConv": (
        [f32(1, 7, 8, 3), f32(4, 3, 3, 2)],
        {"activation": "Relu", **WINDOW},
        lambda op, x, w: op("Relu", last(op("Conv", first(x), w, **WINDOW))),
    ),
    "QLinearReduceMean": (
        [u8(2, 4, 3), np.float32(0.5), np.uint8(100), np.float32(0.125), np.uint8(90)],
        {"axes": [1], "keepdims": 0},
        lambda op, x, *_: np.uint8(np.clip(x.sum(1, int) - 400 + 90, 0, 255)),
    ),
}.items():
    ms_case(name, name, operands, oracle=defined_as(formula), **attributes)


def test_an_old_broadcast_starts_at_its_axis():
    a, b = f32(2, 3, 4, 5), f32(3, 4)
    model, inputs = one_node("Add", [a, b], opset=5, broadcast=1, axis=1, consumed_inputs=[0])
    assert_same_bytes(requant.load(model.SerializeToString()).run(inputs), [a + b[..., None]])


@pytest.mark.parametrize("precision", [np.float16, np.float64])
def test_quantizing_divides_in_the_precision_that_is_asked_for(precision):
    scales, zero_points = np.float32([0.1, 0.3]), np.int16([3, -7])
    x = np.float32((np.arange(4000)[:, None] + 0.5) * scales)
    number = helper.np_dtype_to_tensor_dtype(np.dtype(precision))
    model, inputs = one_node("QuantizeLinear", [x, scales, zero_points], opset=23, precision=number)
    expected = np.rint(x.astype(precision) / scales.astype(precision)).astype(np.int16) + zero_points
    assert (expected != np.rint(x / scales) + zero_points).any()
    for backend in ("cpu", "reference"):
        assert_same_bytes(requant.load(model.SerializeToString(), backend=backend).run(inputs), [expected])


def sparse(name, indices):
    values = numpy_helper.from_array(np.float32([5, 7]), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(i64(indices)), [2, 3])


def test_sparse_tensors_are_zero_elsewhere():
    nodes = [
        helper.make_node("Constant", [], ["b"], sparse_value=sparse("", [[0, 1], [1, 2]])),
        helper.make_node("Sum", ["x", "a", "b"], ["y"]),
    ]
    inputs = {"x": np.ones((2, 3), np.float32)}
    model = make_model(nodes, inputs)
    model.graph.sparse_initializer.append(sparse("a", [0, 5]))
    np.testing.assert_array_equal(
        requant.load(model.SerializeToString()).run(inputs)[0], [[6, 6, 1], [1, 1, 15]]
    )
    for indices, complaint in (
        ([0, 6], "index 6 is out"),
        ([[0, 3], [1, 0]], "index 3 is out"),
        ([1], "indices"),
    ):
        model.graph.sparse_initializer[0].CopyFrom(sparse("a", indices))
        with pytest.raises(requant.Error, match=f"sparse tensor 'a'.*{complaint}"):
            requant.load(model.SerializeToString())


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "complaint"),
    [
        ("DFT", [f32(4, 1), i64(0)], {}, "1 to 2.32 points"),
        ("STFT", [f32(1, 8, 1), i64(0)], {}, "positive frame_step"),
        ("ReverseSequence", [f32(3, 2), i64([1, 9])], {}, "out of range"),
        ("Pack", [np.uint8([1, 8])], {"bits": 3}, "codes below 8"),
        ("Unpack", [u8(2), i64(9)], {"bits": 3}, "rows of 4 words"),
        ("DequantizePacked", [u8(17)], {"format": "gguf:q4_0", "shape": [32]}, "18 bytes"),
        ("DequantizePacked", [u8(66)], {"format": "gguf:iq2_xxs", "shape": [256]}, "format 'gguf:iq2_xxs'"),
        ("RoiAlign", [f32(1, 1, 4, 4), REGIONS[:1], i64([1])], {}, "an image below 1"),
        ("RoiAlign", [f32(1, 1, 4, 4), REGIONS[:1] * 1e30, i64([0])], {}, "bins of at most"),
        (
            "MaxRoiPool",
            [f32(1, 1, 4, 4), np.float32([[0, 0, 0, np.nan, 1]])],
            {"pooled_shape": [1, 1]},
            "finite",
        ),
        ("Col2Im", [f32(1, 4, 5), i64([3, 3]), i64([2, 2])], {}, "the updates"),
        ("Det", [f32(2, 3)], {}, "square"),
        ("BitCast", [f32(2)], {"to": onnx.TensorProto.INT64}, "one width"),
        ("Einsum", [f32(2, 3)], {"equation": "ii"}, "out of range"),
        ("LinearAttention", list(f32(3, 1, 2, 4)), {"q_num_heads": 2, "kv_num_heads": 2}, "update_rule"),
    ],
)
def test_a_bad_node_is_an_error(op, operands, attributes, complaint):
    model, inputs = one_node(op, operands, opset=29, **attributes)
    with pytest.raises(requant.Error, match=complaint):
        requant.load(model.SerializeToString()).run(inputs)


def without_ranks(original):
    model = onnx.ModelProto.FromString(original.SerializeToString())
    for port in model.graph.input:
        port.CopyFrom(helper.make_tensor_value_info(port.name, port.type.tensor_type.elem_type, None))
    return model


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_its_oracle(name):
    model, inputs, oracle = CASES[name]
    wanted = oracle(model, inputs)
    for form in (model, without_ranks(model)):
        found = requant.load(form.SerializeToString()).run(inputs)
        assert_same_bytes(requant.load(form.SerializeToString(), backend="reference").run(inputs), found)
        for got, want in zip(found, wanted, strict=True):
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)
            else:
                np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_converts_to_onnx(name, requant_cli, tmp_path):
    model, inputs, _ = CASES[name]
    feeds = []
    for port, values in inputs.items():
        np.save(tmp_path / port, values)
        feeds += ["-i", tmp_path / f"{port}.npy"]
    written = tmp_path / "written.onnx"
    done = requant_cli("convert", model_file(model, tmp_path / "model"), "-o", written, "--json", *feeds)
    assert done.returncode == 0, done.stderr
    assert not any(output["differing"] for output in json.loads(done.stdout)["check"]["outputs"])
    onnx.shape_inference.infer_shapes(onnx.load(written), check_type=True, strict_mode=True)
