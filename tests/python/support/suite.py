"""What any test may need: where things are, the switch for long sweeps, and comparing outputs."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]

SLOW = os.environ.get("REQUANT_SLOW_TESTS") == "1"
slow = pytest.mark.skipif(not SLOW, reason="a long sweep; set REQUANT_SLOW_TESTS=1")


def model_file(model, path):
    """The path of a model. One that is given as bytes or as an ONNX ModelProto is first written to `path`."""
    if hasattr(model, "SerializeToString"):
        model = model.SerializeToString()
    if not isinstance(model, bytes | bytearray):
        return model
    path.write_bytes(model)
    return path


def assert_same_bytes(found, expected):
    """Each is a list of outputs."""
    for index, (got, want) in enumerate(zip(found, expected, strict=True)):
        assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes()), index
