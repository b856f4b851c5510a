"""Fixtures for running the built command, and for finding the optional corpus of public models."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.echo import Echo
from support.suite import ROOT, model_file


@pytest.fixture(scope="session")
def requant_bin():
    path = Path(os.environ.get("REQUANT_BIN", ROOT / "build/bin/requant")).resolve()
    if not path.is_file():
        pytest.fail(f"{path} is missing: run ./dev build, or set REQUANT_BIN")
    return path


@pytest.fixture(scope="session")
def requant_cli(requant_bin):
    """`requant_cli("run", ...)` returns the finished process. The graph is verified after every pass."""

    def invoke(*arguments):
        return subprocess.run(
            [requant_bin, *map(str, arguments)],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
            env={**os.environ, "REQUANT_VERIFY": "1"},
            check=False,
        )

    return invoke


@pytest.fixture(scope="session")
def run_model(requant_cli, tmp_path_factory):
    """`run_model(model, inputs, *flags)` returns the outputs, and fails the test if the command does.

    The model is a path, bytes or an ONNX ModelProto. The inputs are a list or a dict of arrays.
    """

    def run(model, inputs, *flags):
        folder = tmp_path_factory.mktemp("run")
        named = isinstance(inputs, dict)
        feeds = []
        for index, item in enumerate(inputs):
            path = folder / f"input_{index}.npy"
            np.save(path, inputs[item] if named else item)
            feeds += ["-i", f"{item}={path}" if named else path]
        done = requant_cli("run", model_file(model, folder / "model"), *feeds, "-o", folder, *flags)
        assert done.returncode == 0, f"exit status {done.returncode}: {done.stderr}"
        count = len(list(folder.glob("output_*.npy")))
        return [np.load(folder / f"output_{index}.npy") for index in range(count)]

    return run


@pytest.fixture
def echo(requant_cli, tmp_path):
    return Echo(requant_cli, tmp_path)


@pytest.fixture(scope="session")
def digits():
    """The folder of the demo's model."""
    return ROOT / "examples/digits"


@pytest.fixture(scope="session")
def corpus():
    """The folder of public models with the real runtimes' outputs, which is not part of the project."""
    folder = Path(os.environ.get("REQUANT_CORPUS", ROOT.parent / "shared/corpus"))
    if not folder.is_dir():
        pytest.skip(f"no corpus at {folder}; set REQUANT_CORPUS to use one")
    return folder


@pytest.fixture
def compress(requant_cli, tmp_path):
    """`compress(model, *flags)` returns the written bytes and the report. `data` is an array of samples."""

    def invoke(model, *flags, data=None):
        (tmp_path / "model").write_bytes(model)
        if data is not None:
            np.save(tmp_path / "data.npy", data)
            flags = (*flags, "--data", tmp_path / "data.npy")
        if "--threads" not in flags:
            flags = (*flags, "--threads", 1)
        done = requant_cli("compress", tmp_path / "model", "-o", tmp_path / "out.tflite", "--json", *flags)
        assert done.returncode == 0, done.stderr
        written, report = (tmp_path / "out.tflite").read_bytes(), json.loads(done.stdout)
        assert report["file_bytes_after"] == len(written)
        if model[4:8] == b"TFL3":
            assert report["file_bytes_before"] == len(model)
        else:
            assert report["file_bytes_before"] > report["weight_bytes_before"]
        return written, report

    return invoke
