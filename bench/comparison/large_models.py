"""The large models of the benchmark set, which come from the Hugging Face Hub and are kept in a cache."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import load_file

from comparison.cases import Arrays
from comparison.resnet import SIDE, resnet
from comparison.runtimes import import_onnxruntime

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
CALIBRATION_CROPS = 32
# Each word is one token of MiniLM's vocabulary.
TEXT = (
    "the ferry left the harbour an hour before dawn , carrying a tractor and the post for the islands . "
    "by the time the sun was up the wind had turned to the north , and the few passengers had gone below to "
    "drink tea and argue about the price of wool ."
)


def large_models(cache: Path, pictures: Path, wanted: Callable[[str], bool]) -> list[Path]:
    """Folders laid out like the corpus's. Those that are not in the cache yet are made."""
    makers: dict[str, Callable[[Path], list[NDArray[Any]]]] = {
        "resnet50": partial(_make_resnet50, pictures=pictures),
        "minilm16": partial(_make_minilm, tokens=16),
        "minilm128": partial(_make_minilm, tokens=128),
    }
    folders = [cache / name for name in makers if wanted(name)]
    for folder in folders:
        if folder.is_dir():
            continue
        draft = folder.with_suffix(".partial")
        (draft / "set0").mkdir(parents=True, exist_ok=True)
        for index, value in enumerate(makers[folder.name](draft / "model.onnx")):
            np.save(draft / "set0" / f"input_{index}.npy", value)
        draft.rename(folder)
    return folders


def _make_minilm(path: Path, tokens: int) -> list[NDArray[Any]]:
    repository = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(repository, "onnx/model_quantized.onnx"), path)
    vocabulary = json.loads(Path(hf_hub_download(repository, "tokenizer.json")).read_bytes())["model"][
        "vocab"
    ]
    words = ["[CLS]", *islice(cycle(TEXT.split()), tokens - 2), "[SEP]"]
    rows = {
        "input_ids": [vocabulary[word] for word in words],
        "attention_mask": [1] * tokens,
        "token_type_ids": [0] * tokens,
    }
    return [np.array([rows[port.name]], np.int64) for port in onnx.load(path).graph.input]


def _make_resnet50(path: Path, pictures: Path) -> list[NDArray[Any]]:
    """Per-channel QDQ, with uint8 activations and int8 weights: ONNX Runtime's fastest form on x86-64."""
    ort = import_onnxruntime()
    from onnxruntime import quantization

    files = sorted(
        file for file in pictures.glob("*") if file.suffix.lower() in Image.registered_extensions()
    )
    if not files:
        raise FileNotFoundError(f"expected photographs to calibrate ResNet-50 in {pictures}; see --pictures")
    photographs = [Image.open(file).convert("RGB") for file in files]
    with tempfile.TemporaryDirectory() as folder:
        original = Path(folder) / "float.onnx"
        onnx.save(resnet(load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))), original)
        quantization.quantize_static(
            original,
            path,
            _Calibration(photographs),
            quant_format=quantization.QuantFormat.QDQ,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
        # Unoptimized, ONNX Runtime computes the quantized model in float, where nothing saturates.
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        sample = _crop(photographs[0], size=0.95, x=0.5, y=0.5)
        before, after = (
            ort.InferenceSession(model, options).run(None, {"pictures": sample})[0].argmax()
            for model in (original, path)
        )
    if before != after:
        raise ValueError(f"quantizing ResNet-50 changed the class of {files[0]} from {before} to {after}")
    return [sample]


class _Calibration:
    """Random crops, in the way that ONNX Runtime's quantizer asks for them."""

    def __init__(self, photographs: list[Image.Image]) -> None:
        random = np.random.default_rng(0)
        self._crops: Iterator[Arrays] = (
            {"pictures": _crop(photographs[i % len(photographs)], random.uniform(0.5, 1), *random.random(2))}
            for i in range(CALIBRATION_CROPS)
        )

    def get_next(self) -> Arrays | None:
        return next(self._crops, None)


def _crop(photograph: Image.Image, size: float, x: float, y: float) -> NDArray[np.float32]:
    """A square whose side is `size` of the largest, placed at shares `x` and `y` of the room that is left."""
    side = size * min(photograph.size)
    left, top = x * (photograph.width - side), y * (photograph.height - side)
    square = photograph.resize((SIDE, SIDE), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
    pixels = (np.asarray(square, np.float32) / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)
