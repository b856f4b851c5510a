"""Each runtime, with its default settings and called in its fastest usual way.

Constructing one does its imports and nothing else, so that they stay out of the figures.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from comparison.cases import Arrays


@dataclass(frozen=True)
class Session:
    """A loaded model. `run` computes its outputs, in the order of `output_names`, for fixed inputs."""

    run: Callable[[], Any]
    output_names: list[str]


class Runtime(Protocol):
    version: str

    def load(self, path: Path, inputs: Arrays, threads: int) -> Session: ...


def import_onnxruntime() -> ModuleType:
    """With its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(3)
    return onnxruntime  # type: ignore[no-any-return]


class Requant:
    def __init__(self) -> None:
        import requant

        self._load = requant.load
        self.version = requant.__version__

    def load(self, path: Path, inputs: Arrays, threads: int) -> Session:
        model = self._load(path, threads)
        arrays: list[Any] = list(inputs.values())
        return Session(lambda: model.run(arrays), [port.name for port in model.outputs])


class LiteRt:
    """The interpreter, which hands the graph to XNNPACK by default."""

    def __init__(self) -> None:
        import ai_edge_litert.interpreter

        self._interpreter = ai_edge_litert.interpreter.Interpreter
        self.version: str = ai_edge_litert.__version__

    def load(self, path: Path, inputs: Arrays, threads: int) -> Session:
        interpreter = self._interpreter(model_path=str(path), num_threads=threads)
        feeds = []
        for port, value in zip(interpreter.get_input_details(), inputs.values(), strict=True):
            if tuple(port["shape"]) != value.shape:
                interpreter.resize_tensor_input(port["index"], value.shape)
            feeds.append((port["index"], value))
        interpreter.allocate_tensors()
        outputs = interpreter.get_output_details()
        indices = [port["index"] for port in outputs]

        def run() -> list[Any]:
            for index, value in feeds:
                interpreter.set_tensor(index, value)
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in indices]

        return Session(run, [port["name"] for port in outputs])


class OnnxRuntime:
    def __init__(self) -> None:
        self._ort = import_onnxruntime()
        self.version: str = self._ort.__version__

    def load(self, path: Path, inputs: Arrays, threads: int) -> Session:
        options = self._ort.SessionOptions()
        options.intra_op_num_threads = threads
        session = self._ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        names = [port.name for port in session.get_outputs()]
        return Session(lambda: session.run(names, inputs), names)


class OpenVino:
    """Static shapes, the latency hint, and one request that shares the caller's arrays."""

    def __init__(self) -> None:
        # The package imports its model converter if it can, and the converter sends telemetry.
        for module in ("openvino.tools.ovc", "openvino_telemetry"):
            sys.modules[module] = None  # type: ignore[assignment]
        import openvino

        self._tensor = openvino.Tensor
        self._core = openvino.Core()
        self._core.get_versions("CPU")  # loads the plugin's library, which is as good as an import
        self.version: str = openvino.__version__.partition("-")[0]

    def load(self, path: Path, inputs: Arrays, threads: int) -> Session:
        model = self._core.read_model(path)
        if model.is_dynamic():
            model.reshape({name: list(value.shape) for name, value in inputs.items()})
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        compiled = self._core.compile_model(model, "CPU", settings)
        request = compiled.create_infer_request()
        for name, value in inputs.items():
            request.set_tensor(name, self._tensor(value, shared_memory=True))
        return Session(
            lambda: request.infer(share_outputs=True).values(), [port.any_name for port in compiled.outputs]
        )


OURS = "requant"
RUNTIMES: dict[str, Callable[[], Runtime]] = {
    OURS: Requant,
    "LiteRT": LiteRt,
    "ONNX Runtime": OnnxRuntime,
    "OpenVINO": OpenVino,
}
TFLITE_PEERS = ("LiteRT", "OpenVINO")
ONNX_PEERS = ("ONNX Runtime", "OpenVINO")
