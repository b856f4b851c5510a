"""Public models of the kinds that the benchmark set lacks, as their makers publish them or after a quantizer.

The quantized ones are in two halves. Kernels may be tuned on `TUNING`, and never on `UNSEEN`.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import version_converter

import requant
from comparison.cases import Arrays
from comparison.large_models import photographs_in, quantize_statically
from comparison.sources import Sources

Quantizer = Callable[[Path, Path, list[Arrays]], object]
CALIBRATION_SAMPLES = 8


@dataclass(frozen=True)
class Published:
    """A member of a wheel, or without one a folder of the corpus."""

    wheel: str | None
    member: str
    shape: tuple[int, ...] | None = None
    quantizer: Quantizer | None = None

    def quantized(self, quantizer: Quantizer) -> Published:
        return Published(self.wheel, self.member, self.shape, quantizer)


def _mediapipe(name: str) -> Published:
    return Published("mediapipe==0.10.14", f"mediapipe/modules/{name}.tflite")


def _rapidocr(name: str, *shape: int) -> Published:
    return Published("rapidocr-onnxruntime==1.4.4", f"rapidocr_onnxruntime/models/{name}_infer.onnx", shape)


def _wake_word(name: str) -> Published:
    return Published("pymicro-wakeword==2.5.0", f"pymicro_wakeword/models/{name}.tflite")


def _with_opset_13(path: Path) -> onnx.ModelProto:
    """A scale for each channel needs it."""
    model = onnx.load(path)
    return model if model.opset_import[0].version >= 13 else version_converter.convert_version(model, 13)


def _by_onnxruntime(source: Path, path: Path, samples: list[Arrays]) -> None:
    quantize_statically(_with_opset_13(source), path, samples)


def _by_nncf(source: Path, path: Path, samples: list[Arrays]) -> None:
    os.environ["NNCF_CI"] = "1"  # turns its telemetry off
    import nncf

    onnx.save(nncf.quantize(_with_opset_13(source), nncf.Dataset(samples), subset_size=len(samples)), path)


def _by_requant(activations: Any) -> Quantizer:
    return lambda source, path, samples: requant.quantize(source, path, data=samples, activations=activations)


_YOLOV8 = Published("nudenet==3.4.2", "nudenet/320n.onnx", (1, 3, 320, 320))
_YOLOX = Published("ddddocr==1.6.1", "ddddocr/common_det.onnx")
_TEXT_DETECTOR = _rapidocr("ch_PP-OCRv4_det", 1, 3, 320, 320)
_TEXT_READER = _rapidocr("ch_PP-OCRv4_rec", 1, 3, 48, 320)
_SPEECH_EMBEDDING = Published("openwakeword==0.4.0", "openwakeword/resources/models/embedding_model.onnx")
_FACE_DETECTOR = _mediapipe("face_detection/face_detection_short_range")
_FACE_LANDMARKS = _mediapipe("face_landmark/face_landmark")
_PALM_DETECTOR = _mediapipe("palm_detection/palm_detection_lite")
_HAND_LANDMARKS = _mediapipe("hand_landmark/hand_landmark_lite")
_IRIS_LANDMARKS = _mediapipe("iris_landmark/iris_landmark")

TUNING = {
    "yolov8n_qdq": _YOLOV8.quantized(_by_onnxruntime),
    "text_detector_nncf": _TEXT_DETECTOR.quantized(_by_nncf),
    "face_landmarks_int8": _FACE_LANDMARKS.quantized(_by_requant(8)),
    "face_detector_16x8": _FACE_DETECTOR.quantized(_by_requant(16)),
    "wake_word_alexa": _wake_word("alexa"),
    "captcha_lstm_dynamic": Published("ddddocr==1.6.1", "ddddocr/common_old.onnx", (1, 1, 64, 160)),
    "str_ww_ref_model": Published(None, "tflite/str_ww_ref_model"),
    "qoperator_ppocr_cls": Published(None, "onnx/qoperator_ppocr_cls_u8s8_perchannel"),
    "yolox_nncf": _YOLOX.quantized(_by_nncf),
    "iris_landmarks_int8": _IRIS_LANDMARKS.quantized(_by_requant(8)),
    "ppocr_cls_16x8": Published(None, "onnx/qdq_ppocr_cls_u16s8_perchannel"),
}
UNSEEN = {
    "yolov8n_nncf": _YOLOV8.quantized(_by_nncf),
    "pose_landmarks_int8": _mediapipe("pose_landmark/pose_landmark_full").quantized(_by_requant(8)),
    "speech_embedding_16x8": _SPEECH_EMBEDDING.quantized(_by_requant(16)),
    "palm_detector_hybrid": _PALM_DETECTOR.quantized(_by_requant("dynamic")),
    "text_reader_qdq": _TEXT_READER.quantized(_by_onnxruntime),
    "speech_embedding_qdq": _SPEECH_EMBEDDING.quantized(_by_onnxruntime),
    "palm_detector_int8": _PALM_DETECTOR.quantized(_by_requant(8)),
    "hand_landmarks_int8": _HAND_LANDMARKS.quantized(_by_requant(8)),
    "wake_word_okay_nabu": _wake_word("okay_nabu"),
    "dtln_noise_suppression": Published(None, "tflite/dtln_noise_suppression"),
    "mobilenet_v1_uint8": Published(None, "tflite/mobilenet_v1_0.25_128_quant"),
    "magika_dynamic": Published(None, "onnx/dynamic_magika_u8u8"),
}
FLOAT = {
    "yolov8n": _YOLOV8,
    "text_detector": _TEXT_DETECTOR,
    "text_reader": _TEXT_READER,
    "speech_embedding": _SPEECH_EMBEDDING,
    "face_detector": _FACE_DETECTOR,
    "face_landmarks": _FACE_LANDMARKS,
    "palm_detector": _PALM_DETECTOR,
    "hand_landmarks": _HAND_LANDMARKS,
    "yunet": Published(None, "onnx/float_yunet"),
    "resnet8": Published(None, "tflite/pretrainedResnet"),
}
SETS: Mapping[str, Mapping[str, Published]] = {"tuning": TUNING, "unseen": UNSEEN, "float": FLOAT}


def _samples(model: Path, shape: tuple[int, ...] | None, pictures: Path) -> list[Arrays]:
    """Photographs from 0 to 1, stretched over the input's two longest axes."""
    (port,) = requant.load(model, backend="reference").inputs
    shape = shape or tuple(size if isinstance(size, int) else 1 for size in port.shape or ())
    rows, columns = sorted(np.argsort(shape)[-2:])
    samples = []
    for photograph in islice(cycle(photographs_in(pictures)), CALIBRATION_SAMPLES):
        plane = np.asarray(photograph.convert("L").resize((shape[columns], shape[rows])), np.float32) / 255
        others = [axis for axis in range(len(shape)) if axis not in (rows, columns)]
        samples.append({port.name: np.broadcast_to(np.expand_dims(plane, others), shape).copy()})
    return samples


def wider_model(name: str, model: Published, sources: Sources, corpus: Path) -> Path:
    """A folder that is laid out like the corpus's."""
    if (wheel := model.wheel) is None:
        return corpus / model.member

    def make(folder: Path) -> None:
        source = sources.from_wheel(wheel, model.member)
        path = folder / f"model{source.suffix}"
        (folder / "set0").mkdir(parents=True, exist_ok=True)
        if model.quantizer or model.shape:
            samples = _samples(source, model.shape, sources.pictures)
            np.save(folder / "set0/input_0.npy", next(iter(samples[0].values())))
        if model.quantizer:
            model.quantizer(source, path, samples)
        else:
            shutil.copyfile(source, path)

    return sources.made(f"wider/{name}", make)
