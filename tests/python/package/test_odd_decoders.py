"""Caches and attention in layouts that the usual exporters do not write."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import requant
from support.onnx_models import MICROSOFT, one_node, parsed, run_in_onnx_runtime
from support.subgraphs import sign
from support.tflite_models import ModelBuilder, Spec

F32, I32, I64 = np.float32, np.int32, np.int64


def noise(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(F32)


def floats(**shapes):
    return {
        name: helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()
    }


def load(model, **options):
    return requant.load(model.SerializeToString(), **options)


def cached(nodes, inputs, constants=None, opset=21, outputs=("y", "present"), **options):
    return load(parsed(nodes, inputs, constants, outputs=outputs, opset=opset), kv_cache=True, **options)


def assert_like_onnx_runtime(model, inputs):
    np.testing.assert_allclose(load(model).run(inputs)[0], run_in_onnx_runtime(model, inputs)[0], atol=1e-4)


def test_a_cache_with_its_tokens_first_starts_empty():
    model = cached(
        "present = Concat<axis = 0>(past, x) y = Identity(present)",
        floats(x=["t", "b", 1], past=["p", "b", 1]),
    )
    assert model.run([F32([[[1]], [[2]]])])[0].ravel().tolist() == [1, 2]
    assert model.cached_tokens == 2
    model.rewind(1)
    assert model.run([F32([[[3]]])])[0].ravel().tolist() == [1, 3]


def test_a_window_that_has_slid_can_only_be_reset():
    model = cached(
        "y = Concat<axis = 1>(past, x) present = Slice(y, start, end, axis)",
        floats(x=["b", "t"], past=["b", "p"]),
        {"start": I64([-3]), "end": I64([999]), "axis": I64([1])},
    )
    model.run([F32([[1, 2]])])
    model.run([F32([[3, 4, 5]])])
    with pytest.raises(requant.Error, match="can only be reset"):
        model.rewind(2)
    model.rewind(0)
    model.run([F32([[6, 7]])])
    model.rewind(1)
    assert model.run([F32([[8]])])[0].tolist() == [[6, 8]]


def test_a_state_may_have_its_batch_second_and_without_a_name():
    model = cached("present = Add(past, x) y = Identity(present)", floats(x=[None, 3], past=[2, None, 3]))
    model.run([np.ones((1, 3), F32)])
    np.testing.assert_array_equal(
        model.run([np.ones((1, 3), F32)])[0], np.full((2, 1, 3), 2, F32), strict=True
    )


def test_a_circular_cache_of_open_size_gets_the_capacity():
    model = cached(
        'present = TensorScatter<axis = 1, mode = "circular">(past, x, at) y = Identity(present)',
        floats(x=[1, "t"], past=[1, "room"]) | {"at": I64([0])},
        opset=24,
        kv_capacity=4,
    )
    assert model.run({"x": F32([[1, 2]]), "at": I64([3])})[0].tolist() == [[2, 0, 0, 1]]


def test_the_growing_cache_of_an_encoder_keeps_to_the_capacity():
    model = cached(
        "r = Relu(past_encoder) present_encoder = Concat<axis = 1>(r, x) y = Identity(x)",
        floats(x=[1, "t"], past_encoder=[1, "p"]),
        outputs=("y", "present_encoder"),
        kv_capacity=2,
    )
    model.run([noise(1, 2)])
    with pytest.raises(requant.Error, match="capacity"):
        model.run([noise(1, 2)])


def test_the_logits_are_found_by_their_name_in_a_signature():
    graph = ModelBuilder()
    cache, rows = Spec("float32", [1, 4, 2]), Spec("float32", [1, 3, 2])
    past, x = graph.input(cache), graph.input(rows)
    (present,), (logits,) = graph.operator("NEG", [past], [cache]), graph.operator("ABS", [x], [rows])
    sign(graph, "decode", {"kv_cache_k_0": past, "x": x}, {"kv_cache_k_0": present, "logits": logits})
    shapes = {
        port.signature_name: tuple(port.shape)
        for port in requant.load(graph.build(), last_logits=True).outputs
    }
    assert shapes == {"kv_cache_k_0": (1, 4, 2), "logits": (1, 1, 2)}


def test_the_cache_is_not_taken_for_the_logits():
    model = cached(
        "present = Concat<axis = 1>(past, x) y = Identity(present)",
        floats(x=[1, "t", 1], past=[1, "p", 1]),
        outputs=("present", "y"),
        last_logits=True,
    )
    assert model.run([F32([[[1], [2]]])])[0].tolist() == [[[2]]]


def test_the_last_logits_with_a_scale_for_each_token():
    inputs = {"x": noise(1, 3, 4)}
    nodes = "q = QuantizeLinear<axis = 1>(x, s, z) y = DequantizeLinear<axis = 1>(q, s, z)"
    model = parsed(nodes, inputs, {"s": F32([0.1, 0.2, 0.3]), "z": np.int8([0, 1, 2])})
    np.testing.assert_array_equal(
        load(model, last_logits=True).run(inputs)[0], load(model).run(inputs)[0][:, -1:]
    )


def test_a_scalar_is_the_position_of_the_first_token():
    operands = [noise(1, 3, 8), np.array(2), noise(9, 4), -noise(9, 4)]
    assert_like_onnx_runtime(*one_node("RotaryEmbedding", operands, fed=(0, 1), domain=MICROSOFT))


def test_queries_on_a_shared_cache_are_rotated():
    none, past = noise(1, 0, 16), noise(1, 1, 5, 16)
    operands = [noise(1, 3, 16), none, none, past, -past, I32([4]), I32(5), noise(9, 8), -noise(9, 8)]
    attributes = {"num_heads": 1, "kv_num_heads": 1, "do_rotary": 1}
    assert_like_onnx_runtime(
        *one_node("GroupQueryAttention", operands, fed=range(7), outputs=3, domain=MICROSOFT, **attributes)
    )


def test_a_mask_may_widen_the_scores_of_one_key():
    inputs = {"q": noise(1, 2, 4), "k": noise(1, 4, 1), "v": noise(1, 3, 4), "m": noise(1, 2, 3)}
    nodes = "s = MatMul(q, k) a = Add(s, m) w = Softmax(a) y = MatMul(w, v)"
    assert_like_onnx_runtime(parsed(nodes, inputs, dynamic=("m",)), inputs)


def test_a_scalar_mask_means_the_same_in_both_opsets():
    operands = [noise(1, 1, 2, 4), noise(1, 1, 3, 4), -noise(1, 1, 3, 4), np.array(0, F32)]
    models = (one_node("Attention", operands, opset=opset) for opset in (23, 24))
    np.testing.assert_array_equal(*(load(model).run(inputs)[0] for model, inputs in models))
