"""A small file cannot make a reader ask for much memory by naming the same bytes many times."""

import io
import struct
import zipfile

import numpy as np
from onnx import TensorProto, helper

from support.echo import echo_model
from support.onnx_models import make_model

FLOATS = echo_model(x=("f4", [1000]))


def archive_of(array, compression):
    member, file = io.BytesIO(), io.BytesIO()
    np.save(member, array)
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr("x.npy", member.getvalue())
    return file.getvalue()


def test_members_of_an_archive_may_not_share_their_bytes(echo):
    archive = archive_of(np.zeros(1000, np.float32), zipfile.ZIP_STORED)
    start, end = archive.index(b"PK\1\2"), archive.index(b"PK\5\6")
    directory = archive[start:end] * 3
    ending = struct.pack("<4s4x2H2I2x", b"PK\5\6", 3, 3, len(directory), start)
    assert "are left for it" in echo.refusal_of(FLOATS, "x.npz", archive[:start] + directory + ending)


def test_an_array_past_the_limit_is_refused_before_it_is_inflated(echo, monkeypatch):
    monkeypatch.setenv("REQUANT_LIMITS", "tensor-bytes=64KiB")
    archive = bytearray(archive_of(np.zeros(1 << 16, np.float32), zipfile.ZIP_DEFLATED))
    archive[40:60] = bytes(20)  # Inflating it would report this damage instead.
    assert "tensor-bytes" in echo.refusal_of(FLOATS, "x.npz", bytes(archive))


def test_long_names_are_not_copied_into_every_node_and_type(requant_cli, tmp_path):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["d" * 100_000])
    model = make_model([helper.make_node("Sum", ["x"] * 3, ["y"], "n" * 100_000)], {"x": x})
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    done = requant_cli("inspect", tmp_path / "model.onnx", "--ir=normalized")
    assert done.returncode == 0, done.stderr
    assert "f32[?]" in done.stdout and "n" * 1024 in done.stdout
    assert len(done.stdout) < 3000
