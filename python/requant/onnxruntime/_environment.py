"""The functions of the module itself."""

import sys

from requant import _core
from requant._aliases import stand_in_for
from requant.onnxruntime import capi

# Applications compare this with ONNX Runtime's versions, so it is the one that the tests hold this module to.
__version__ = "1.32.0"

PROVIDER = "CPUExecutionProvider"


def install() -> None:
    """Make `import onnxruntime` give this module. Call it before importing the application."""
    ours = sys.modules["requant.onnxruntime"]
    vars(capi)["onnxruntime_inference_collection"] = ours
    modules = {
        "onnxruntime": ours,
        "onnxruntime.capi": capi,
        "onnxruntime.capi.onnxruntime_pybind11_state": capi.onnxruntime_pybind11_state,
        "onnxruntime.capi.onnxruntime_inference_collection": ours,
    }
    stand_in_for("onnxruntime", modules)


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"requant {_core.__version__}, standing in for ONNX Runtime {__version__}"


def disable_telemetry_events() -> None:
    """requant has no telemetry."""


def enable_telemetry_events() -> None:
    """requant has no telemetry."""


def set_default_logger_severity(severity: int, /) -> None:
    """requant keeps no log. What it has to say is a `requant.ModelWarning`."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """requant keeps no log."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """requant needs none of these libraries."""
