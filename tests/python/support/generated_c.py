"""Compiling a model to C with the command, and running that on the host or under QEMU."""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from support.suite import ROOT, model_file

RIG = ROOT / "tests/c/rig/run"
ELEMENTS = {"i": "int", "u": "uint", "f": "float"}


@dataclass
class GeneratedModel:
    """`report` is what `compile --json` printed. On a Cortex-M, `run` sets `instructions` and `stack`."""

    folder: Path
    report: dict
    instructions: int | None = None
    stack: int | None = None

    def run(self, runs, machine="host", carry_state=False, flags=()):
        """Takes a list of input arrays for each run, and returns a list of output arrays for each."""
        with (self.folder / "inputs.bin").open("wb") as stream:
            for index, inputs in enumerate(runs):
                stream.write(bytes([index == 0 or not carry_state]))
                stream.writelines(np.ascontiguousarray(array).tobytes() for array in inputs)
        done = subprocess.run(
            [RIG, machine, self.folder, *flags], capture_output=True, text=True, check=False
        )
        if done.returncode == 77:
            pytest.skip(done.stdout)
        assert done.returncode == 0, f"exit status {done.returncode}: {done.stdout}{done.stderr}"
        if measured := re.search(r"instructions (\d+) stack (\d+)", done.stdout):
            self.instructions, self.stack = map(int, measured.groups())
            assert "-O0" in flags or self.stack <= self.report["stack_bytes"]
        with (self.folder / "outputs.bin").open("rb") as stream:
            outputs = [[self._read(stream, *port) for port in self._output_types()] for _ in runs]
            assert not stream.read()
        return outputs

    def _output_types(self):
        header = (self.folder / "model.h").read_text()
        return re.findall(r": (\w+)\[([\d,]*)\]\n\w+\* model_output_", header)

    @staticmethod
    def _read(stream, element, extents):
        dtype = np.dtype(bool if element == "bool" else ELEMENTS[element[0]] + str(max(int(element[1:]), 8)))
        shape = [int(extent) for extent in extents.split(",") if extent]
        return np.frombuffer(stream.read(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)


def generate(requant_cli, model, folder, *flags):
    """The model is a path, bytes or an ONNX ModelProto."""
    folder.mkdir(exist_ok=True)
    done = requant_cli("compile", model_file(model, folder / "model"), "-o", folder, "--json", *flags)
    assert done.returncode == 0, f"exit status {done.returncode}: {done.stderr}"
    return GeneratedModel(folder, json.loads(done.stdout))
