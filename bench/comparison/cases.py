"""The models to measure, and their inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import requant

Arrays = dict[str, NDArray[Any]]

BENCHMARK_SET = (
    "tflite/ad01_int8",
    "tflite/kws_ref_model",
    "tflite/pretrainedResnet_quant",
    "tflite/vww_96_int8",
    "tflite/mobilenet_v2_1.0_224_quant",
    "tflite/tf2_mobilenet_v2_1.0_224_ptq",
    "tflite/deeplabv3_mnv2_dm05_pascal_quant",
    "tflite/movenet_single_pose_lightning_ptq",
    "onnx/published_mobilenetv2_pytorch",
    "onnx/qdq_fastestdet_u8s8_perchannel",
    "onnx/qdq_ppocr_det_s8s8_perchannel",
    "onnx/qdq_ultraface_u8u8_pertensor",
    "onnx/qdq_vittrack_s8s8_symmetric",
    "onnx/qdq_yunet_s8s8_perchannel",
)


@dataclass(frozen=True)
class Case:
    """A model, its inputs by name, and the exact result."""

    path: Path
    inputs: Arrays
    exact: Arrays
    zero_points: dict[str, int]
    open_axes: dict[str, set[int]]


def model_file(path: Path) -> Path:
    """The file itself, or the model.tflite or model.onnx in a folder."""
    for candidate in (path, path / "model.tflite", path / "model.onnx"):
        if candidate.is_file():
            return candidate
    raise FileNotFoundError(f"expected a model, or a folder with model.tflite or model.onnx, at {path}")


def model_name(file: Path) -> str:
    return file.absolute().parent.name if file.stem == "model" else file.stem


def is_tflite(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(8)[4:] == b"TFL3"


def load_case(file: Path, shapes: Mapping[str, Sequence[int]]) -> Case:
    """Takes the inputs from set0/input_K.npy beside the model if they are there, and else makes them up."""
    model = requant.load(file, backend="reference")
    random = np.random.default_rng(0)
    inputs = {}
    for index, port in enumerate(model.inputs):
        stored = file.parent / "set0" / f"input_{index}.npy"
        if stored.is_file() and port.name not in shapes:
            inputs[port.name] = np.load(stored)
        else:
            inputs[port.name] = _made_up(port, shapes.get(port.name), random)
    return Case(
        file,
        inputs,
        exact={port.name: value for port, value in zip(model.outputs, model.run(inputs), strict=True)},
        zero_points={p.name: p.quantization.zero_points[0] if p.quantization else 0 for p in model.outputs},
        open_axes={
            port.name: {axis for axis, size in enumerate(port.shape or ()) if not isinstance(size, int)}
            for port in model.inputs
        },
    )


def _made_up(
    port: requant.TensorInfo, shape: Sequence[int] | None, random: np.random.Generator
) -> NDArray[Any]:
    if shape is None:
        shape = [size if isinstance(size, int) else 1 for size in port.shape or ()]
    if port.dtype.kind == "f":
        return random.uniform(-1, 1, shape).astype(port.dtype)
    if port.dtype.kind in "iu" and port.dtype.itemsize <= 2:
        limits = np.iinfo(port.dtype)
        return np.asarray(random.integers(limits.min, limits.max, shape, endpoint=True), port.dtype)
    # Wide integers are indices or masks, for which 0 and 1 are always valid.
    return np.asarray(random.integers(0, 1, shape, endpoint=True), port.dtype)


def tenfold_inputs(case: Case) -> dict[str, Arrays]:
    """The inputs repeated to ten times the batch and to ten times the pixels, where the model allows each."""
    grown = {}
    if all(0 in axes for axes in case.open_axes.values()):
        grown["batch"] = {name: np.concatenate([value] * 10) for name, value in case.inputs.items()}
    if len(case.inputs) == 1:
        ((name, picture),) = case.inputs.items()
        sides = sorted(case.open_axes[name] - {0})
        if picture.ndim == 4 and len(sides) == 2:
            repeats = [{sides[0]: 2, sides[1]: 5}.get(axis, 1) for axis in range(4)]
            grown["pixels"] = {name: np.tile(picture, repeats)}
    return grown
