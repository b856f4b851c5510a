"""GridSample, beyond the small images of ONNX's node tests."""

import itertools

import numpy as np
import pytest

from support.onnx_conversions import convert_to_onnx
from support.onnx_models import assert_like_onnx_runtime, one_node, run_in_onnx_runtime

rng = np.random.default_rng(7)
IMAGE = rng.normal(size=(2, 3, 4, 5)).astype(np.float32)
# Far enough out to be reflected several times.
GRID = rng.normal(0, 2, (2, 6, 7, 2)).astype(np.float32)
SURROUNDS = ["zeros", "border", "reflection"]


@pytest.mark.parametrize(
    ("mode", "surround", "align"), list(itertools.product(["linear", "nearest"], SURROUNDS, [0, 1]))
)
def test_agrees_with_onnx_runtime(mode, surround, align, run_model):
    model, inputs = one_node(
        "GridSample", [IMAGE, GRID], (0, 1), mode=mode, padding_mode=surround, align_corners=align
    )
    assert_like_onnx_runtime(run_model, model, inputs)


@pytest.mark.parametrize(("surround", "far"), [("zeros", 0), ("border", 7), ("reflection", 7)])
def test_no_coordinate_reads_outside_the_image(surround, far, run_model):
    grid = np.float32([[np.nan, 0], [1e30, 0], [0, -1e30], [0, 0]]).reshape(1, 1, 4, 2)
    image = np.full((1, 1, 2, 3), 7, np.float32)
    model, inputs = one_node("GridSample", [image, grid], (0, 1), padding_mode=surround)
    assert run_model(model, inputs)[0].ravel().tolist() == [0, far, far, 7]


def test_a_grid_of_the_wrong_shape_is_refused(echo):
    model, _ = one_node("GridSample", [IMAGE, GRID[..., :1]])
    message = echo.refusal_of(model.SerializeToString(), "x.npy", IMAGE)
    assert "and 2 coordinates, found [2,6,7,1]" in message


def test_it_is_written_back(requant_cli, tmp_path):
    model, inputs = one_node(
        "GridSample", [IMAGE, GRID], (0, 1), opset=16, mode="bilinear", padding_mode="border", align_corners=1
    )
    converted = convert_to_onnx(requant_cli, tmp_path, model)
    np.testing.assert_array_equal(converted.run(inputs.values()), run_in_onnx_runtime(model, inputs))
