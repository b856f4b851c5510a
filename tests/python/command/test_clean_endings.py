"""A full disk, a closed pipe, a signal or a failed allocation leaves a command's files all old or all new."""

import itertools
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from support.onnx_models import make_model
from support.suite import SLOW, model_file

OLD = b"old"
WRITERS = ["run", "convert", "compress", "compile", "inspect", "explain", "compare"]


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    source = Path(__file__).with_name("faults.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    return library


class Writer:
    """One command, and a folder that holds an old version of each file that it writes."""

    def __init__(self, name, requant_bin, faults, digits, folder):
        self.program, self.faults, self.counter = requant_bin, faults, folder / "count"
        self.out = folder / "out"
        self.out.mkdir()
        classifier, page = digits / "digits.tflite", ["--html", self.out / "page.html"]
        # It is large enough for the run to start its threads.
        x = np.ones(1 << 18, np.float32)
        np.save(folder / "x.npy", x)
        np.save(folder / "samples.npy", np.load(digits / "samples.npy")[:2])
        nodes = [helper.make_node(op, ["x"], [op]) for op in ("Neg", "Sigmoid", "Abs")]
        three = model_file(make_model(nodes, {"x": x}, outputs=["Neg", "Sigmoid", "Abs"]), folder / "model")
        self.arguments = [name] + {
            "run": [three, "-i", folder / "x.npy", "-o", self.out, "--threads", "3"],
            "convert": [classifier, "-o", self.out / "model.onnx"],
            "compress": [classifier, "-o", self.out / "model.tflite", "--bits", "4", "--threads", "3"],
            "compile": [classifier, "-o", self.out],
            "inspect": [classifier, *page],
            "explain": [classifier, "--target", "nnapi:27", *page],
            "compare": [classifier, "--data", folder / "samples.npy", *page],
        }[name]
        self.names = []
        assert self.attempt().returncode == 0
        self.new = self.files()
        self.names = list(self.new)
        assert self.names

    def files(self):
        return {path.name: path.read_bytes() for path in self.out.iterdir()}

    def attempt(self, stdout=subprocess.DEVNULL, arguments=None, **environment):
        for name in self.names:
            (self.out / name).write_bytes(OLD)
        # With nothing on the PATH, a page is made without Graphviz.
        settings = ["PATH=/nowhere", *([f"LD_PRELOAD={self.faults}"] if environment else [])]
        return subprocess.run(
            ["env", "--default-signal", *settings, self.program, *(arguments or self.arguments)],
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            env=environment,
            timeout=60,
            check=False,
        )

    def count(self, kind, arguments=None):
        self.attempt(arguments=arguments, FAULT=f"{kind}:0", FAULT_COUNT=str(self.counter))
        return int(self.counter.read_text())

    def state(self):
        files = self.files()
        if files == dict.fromkeys(self.names, OLD):
            return "old"
        # A page holds timings, so only its end shows that it is whole.
        pages = [
            name for name in files if name.endswith(".html") and files[name].rstrip().endswith(b"</html>")
        ]
        return (
            "new" if files | {name: self.new[name] for name in pages} == self.new else f"mixed: {list(files)}"
        )


@pytest.fixture(params=WRITERS)
def writer(request, requant_bin, faults, digits, tmp_path):
    return Writer(request.param, requant_bin, faults, digits, tmp_path)


def test_a_full_disk_leaves_every_file_as_it_was(writer):
    # Each file is written, flushed, named and moved to its place.
    for kind, nth in itertools.product(["write", "rename"], range(1, 2 * len(writer.names) + 1)):
        done = writer.attempt(FAULT=f"{kind}:{nth}")
        assert (done.returncode, writer.state()) == (1, "old"), (kind, nth)
        assert "cannot write" in done.stderr
        assert "No space left on device" in done.stderr


def test_a_signal_ends_it_before_all_the_files_or_after_them(writer):
    moments = [("write", 1, "old"), ("rename", 1, "new"), ("rename", 2 * len(writer.names), "new")]
    for number, (kind, nth, state) in zip(
        [signal.SIGINT, signal.SIGTERM, signal.SIGINT], moments, strict=True
    ):
        done = writer.attempt(FAULT=f"{kind}:{nth}", FAULT_SIGNAL=str(number.value))
        assert (done.returncode, writer.state()) == (-number, state)


def test_a_result_that_nobody_can_take_leaves_whole_files(writer):
    reading, writing = os.pipe()
    os.close(reading)
    done = writer.attempt(stdout=writing)
    os.close(writing)
    assert done.returncode == -signal.SIGPIPE
    assert writer.state() in ("old", "new")
    with Path("/dev/full").open("wb") as full:
        done = writer.attempt(stdout=full)
    assert (done.returncode, writer.state()) in [(1, "old"), (1, "new")]
    assert "cannot write the result: No space left on device" in done.stderr


def test_a_failed_allocation_is_an_error_or_does_no_harm(writer):
    # Those before `main` are not the command's to handle.
    first, last = writer.count("allocation", ["--version"]), writer.count("allocation")
    for index, nth in enumerate(np.linspace(first, last, 400 if SLOW else 6, endpoint=False, dtype=int)):
        done = writer.attempt(FAULT=f"allocation:{nth}", **({"FAULT_LASTS": "1"} if index % 2 else {}))
        assert (done.returncode, writer.state()) in [(1, "old"), (1, "new"), (0, "new")], (nth, done.stderr)
        assert done.returncode == 0 or "memory" in done.stderr, (nth, done.stderr)


@pytest.mark.parametrize("writer", ["run", "compress"], indirect=True)
def test_the_work_is_done_without_the_threads_that_cannot_start(writer):
    assert writer.count("thread") >= 2
    for nth in 1, 2:
        done = writer.attempt(FAULT=f"thread:{nth}", FAULT_LASTS="1")
        assert (done.returncode, writer.state()) == (0, "new")


@pytest.mark.parametrize("writer", ["run"], indirect=True)
def test_a_folder_in_the_way_of_the_last_file_stops_the_first(writer):
    blocked = writer.out / "output_2.npy"
    blocked.unlink()
    blocked.mkdir()
    writer.names.remove(blocked.name)
    assert "Is a directory" in writer.attempt().stderr
    blocked.rmdir()
    assert writer.state() == "old"


def test_a_link_and_a_pipe_are_written_through_and_not_replaced(requant_cli, requant_bin, digits, tmp_path):
    (tmp_path / "real.onnx").write_bytes(OLD)
    (tmp_path / "link.onnx").symlink_to("real.onnx")
    assert requant_cli("convert", digits / "digits.tflite", "-o", tmp_path / "link.onnx").returncode == 0
    assert (tmp_path / "link.onnx").is_symlink()

    os.mkfifo(tmp_path / "pipe.onnx")
    with subprocess.Popen(["timeout", "60", "cat", tmp_path / "pipe.onnx"], stdout=subprocess.PIPE) as reader:
        command = [requant_bin, "convert", digits / "digits.tflite"]
        with subprocess.Popen([*command, "-o", tmp_path / "pipe.onnx"], stdout=subprocess.DEVNULL):
            assert reader.stdout.read() == (tmp_path / "real.onnx").read_bytes()
    assert (tmp_path / "pipe.onnx").is_fifo()


def test_more_outputs_than_a_process_may_open_are_written(requant_bin, tmp_path):
    x, names = np.ones(1, np.float32), [f"y{index}" for index in range(120)]
    model = make_model([helper.make_node("Neg", ["x"], [name]) for name in names], {"x": x}, outputs=names)
    np.save(tmp_path / "x.npy", x)
    command = [requant_bin, "run", model_file(model, tmp_path / "model"), "-i", tmp_path / "x.npy"]
    subprocess.run(["prlimit", "--nofile=100", *command, "-o", tmp_path / "out"], check=True)
    assert [np.load(path) for path in (tmp_path / "out").iterdir()] == [-1] * len(names)
