"""QOperator nodes, fused nodes and old opsets, against ONNX Runtime."""

import numpy as np
import pytest

from support.onnx_cases import CASES
from support.onnx_models import MICROSOFT, one_node, run_in_onnx_runtime


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(name, run_model):
    model, inputs = CASES[name]
    wanted = run_in_onnx_runtime(model, inputs)
    for backend in ("reference", "cpu"):
        for got, want in zip(run_model(model, inputs, "--backend", backend), wanted, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if want.dtype == np.uint8:
                assert len(np.unique(want)) > 2, "the case saturates"
                np.testing.assert_allclose(got.astype(int), want.astype(int), atol=1, rtol=0, err_msg=backend)
            elif want.dtype == np.int32:
                np.testing.assert_array_equal(got, want, err_msg=backend)
            else:
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, err_msg=backend)


def test_omitted_zero_points_are_zero(run_model):
    # The schema allows this, but ONNX Runtime refuses it: (0.5 a + 0.25 b) / 0.25.
    a, b, half, quarter = np.int8([1, -20, 100]), np.int8([3, 5, 7]), np.float32(0.5), np.float32(0.25)
    model, inputs = one_node("QLinearAdd", [a, half, None, b, quarter, None, quarter], domain=MICROSOFT)
    np.testing.assert_array_equal(run_model(model, inputs)[0], np.int8([5, -35, 127]), strict=True)
