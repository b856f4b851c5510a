"""What the Python package owes the process that it runs in."""

import ctypes
import os
import platform
import signal
import threading
import time

import numpy as np
import pytest
from onnx import helper

import requant
from support.onnx_models import make_model, parsed
from support.suite import assert_same_bytes


def chain_of_products(length, rows):
    nodes = [helper.make_node("MatMul", [f"x{i}", "w"], [f"x{i + 1}"]) for i in range(length)]
    inputs = {"x0": np.ones((rows, 256), np.float32)}
    model = make_model(nodes, inputs, {"w": np.eye(256, dtype=np.float32)}, [f"x{length}"])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    return model.SerializeToString(), inputs


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_run_and_leaves_the_model_usable(threads):
    content, inputs = chain_of_products(2000, 100_000)  # Minutes of work.
    model = requant.load(content, threads)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.monotonic()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.run(inputs)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - start < 30
    assert_same_bytes(model.run([inputs["x0"][:2]]), [inputs["x0"][:2]])


def lookup_model(seed, rows):
    table = np.random.default_rng(seed).normal(size=(rows, 64)).astype(np.float32)
    nodes = [helper.make_node("Gather", ["table", "x"], ["y"])]
    return make_model(nodes, {"x": np.int64([0])}, {"table": table}).SerializeToString(), table


@pytest.mark.parametrize("new_rows", [4000, 10])
def test_overwriting_the_file_of_a_loaded_model_changes_nothing(tmp_path, new_rows):
    content, table = lookup_model(0, 4000)
    (tmp_path / "model").write_bytes(content)
    model = requant.load(tmp_path / "model")
    (tmp_path / "model").write_bytes(lookup_model(1, new_rows)[0])
    assert_same_bytes(model.run([np.int64([3999])]), [table[3999:]])


@pytest.mark.parametrize("map_file", [False, True])
def test_a_file_is_mapped_only_if_that_is_asked_for(tmp_path, map_file):
    content, table = lookup_model(0, 4000)
    (tmp_path / "model").write_bytes(content)
    model = requant.load(tmp_path / "model", map_file=map_file)
    with open("/proc/self/maps") as maps:
        assert (str(tmp_path / "model") in maps.read()) == map_file
    assert_same_bytes(model.run([np.int64([7])]), [table[7:8]])


def test_the_rounding_mode_changes_no_result_and_is_kept(digits):
    picture = np.random.default_rng(0).random((1, 31, 31, 1), np.float32)
    expected = requant.load(digits / "digits.tflite").run([picture], dequantize=True)
    libm = ctypes.CDLL("libm.so.6")
    upward = {"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]
    libm.fesetround(upward)
    try:
        found = requant.load(digits / "digits.tflite", threads=2).run([picture], dequantize=True)
        assert libm.fegetround() == upward
    finally:
        libm.fesetround(0)
    assert_same_bytes(found, expected)


def test_a_signal_handler_that_uses_the_running_model_gets_an_error():
    nodes = "r = RandomUniform<shape = [512, 512]>() x1 = Add(r, x0) "
    nodes += " ".join(f"x{i + 1} = MatMul(x{i}, r)" for i in range(1, 1000))
    inputs = {"x0": np.zeros(1, np.float32)}
    model = requant.load(parsed(nodes, inputs, outputs=["x1000"]).SerializeToString())
    before = signal.signal(signal.SIGALRM, lambda *_: model.reset())
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
        with pytest.raises(requant.Error, match="running on this thread"):
            model.run(inputs)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
