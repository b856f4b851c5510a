"""Attention and RotaryEmbedding, in the forms that ONNX's node tests leave out."""

import numpy as np
import pytest
from onnx import helper
from onnx.helper import make_node

from support.onnx_models import assert_like_onnx_runtime, make_model, one_node

rng = np.random.default_rng(11)


def noise(*shape):
    return rng.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("past", [0, 3])
def test_a_decoder_block_runs_with_every_shape_open(past, run_model):
    """Four query heads share two heads of keys and values."""
    inputs = {"q": noise(2, 5, 32), "k": noise(2, 5, 16), "v": noise(2, 5, 16)}
    inputs |= {"past_k": noise(2, 2, past, 8), "past_v": noise(2, 2, past, 8)}
    inputs["ids"] = np.tile(np.arange(past, past + 5), (2, 1))
    nodes = [
        make_node("RotaryEmbedding", ["q", "cos", "sin", "ids"], ["rq"], num_heads=4),
        make_node("RotaryEmbedding", ["k", "cos", "sin", "ids"], ["rk"], num_heads=2, interleaved=1),
        make_node(
            "Attention",
            ["rq", "rk", "v", "", "past_k", "past_v"],
            ["y", "all_k", "all_v"],
            q_num_heads=4,
            kv_num_heads=2,
            is_causal=1,
        ),
    ]
    declared = {
        name: helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
        for name, x in inputs.items()
    }
    tables = {"cos": noise(8, 4), "sin": noise(8, 4)}
    assert_like_onnx_runtime(
        run_model, make_model(nodes, declared, tables, ["y", "all_k", "all_v"], 23), inputs
    )


@pytest.mark.parametrize(
    ("shapes", "attributes", "words"),
    [
        ([(1, 2, 8)] * 3, {"q_num_heads": -1, "kv_num_heads": 2}, "expected at least one head, found -1"),
        ([(1, 3, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4)], {}, "'y0' (Attention)"),
        ([(1, 1, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4)], {}, "'y0' (Attention)"),
        ([(2, 4)] * 3, {}, "expected 3 or 4 axes"),
    ],
)
def test_heads_that_do_not_fit_are_refused(shapes, attributes, words, echo):
    model, inputs = one_node("Attention", [noise(*shape) for shape in shapes], opset=23, **attributes)
    assert words in echo.refusal_of(model.SerializeToString(), "q.npy", inputs["x0"])
