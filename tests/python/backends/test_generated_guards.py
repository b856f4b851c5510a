"""Generated C is right under a compiler's options or does not compile, and fails where `cpu` does."""

import ctypes
import ctypes.util
import platform
import re
import shutil
import subprocess

import numpy as np
import onnx.parser
import pytest

import requant
from support.stateful_models import handle
from support.subgraphs import assign, call_once, read
from support.tflite_models import ModelBuilder, Spec

CLANG = shutil.which("clang-19") or shutil.which("clang")
COMPILERS = ["gcc", pytest.param(CLANG, id="clang", marks=pytest.mark.skipif(not CLANG, reason="no Clang"))]
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
ASSOCIATIVE = "-fassociative-math -fno-signed-zeros -fno-trapping-math"
FAST_MATH = [
    "-O3 -ffast-math",
    "-O2 -funsafe-math-optimizations",
    f"-O2 {ASSOCIATIVE}",
    "-O2 -freciprocal-math",
    "-O2 -ffinite-math-only",
    "-Os -fno-signed-zeros",
]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it uses x86's options and modes")


def model_of(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> g ' + text).SerializeToString()


IN_FLOAT = model_of("(float[4,64] x) => (float[4,64] y) { t = Tanh(x) u = Softmax(t) y = Log(u) }")
# Floats at the edges, and in the weights of the resize.
AT_THE_EDGES = model_of(
    """(float[1,1,32,32] x) => (float[1,1,32,32] y, float[1,1,45,51] large, int16[1,1,32,32] wide)
    <float s = {0.0173}, uint8 z = {119}, int16 w = {-7}, int64[4] sizes = {1, 1, 45, 51}> {
        q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z)  wide = QuantizeLinear(x, s, w)
        r = Resize<mode = "linear">(q, , , sizes)  large = DequantizeLinear(r, s, z) }"""
)


class Firmware:
    """A model's C, loaded into this process."""

    def __init__(self, model, folder, **options):
        self.folder = folder
        (folder / "model").write_bytes(model)
        self.cpu = requant.load(model)
        self.report = requant.compile(folder / "model", folder, **options)
        self.arena = np.zeros(self.report["arena_bytes"] // 8 + 1, np.uint64)

    def compile(self, *command):
        return subprocess.run(
            [*command, "-c", "model.c"], cwd=self.folder, capture_output=True, text=True, check=False
        )

    def load(self, compiler="gcc", *flags):
        done = self.compile(compiler, *STRICT, "-fPIC", *flags)
        assert done.returncode == 0, done.stderr
        # Linking with the same flags could make this process flush to zero.
        subprocess.run(["gcc", "-shared", "model.o", "-o", "model.so"], cwd=self.folder, check=True)
        self.library = ctypes.CDLL(str(self.folder / "model.so"))
        return self

    def call(self, name, result=ctypes.c_int):
        function = self.library[f"model_{name}"]
        function.restype = result
        return function(ctypes.c_void_p(self.arena.ctypes.data))

    def run(self, *inputs):
        for index, array in enumerate(inputs):
            ctypes.memmove(self.call(f"input_{index}", ctypes.c_void_p), array.tobytes(), array.nbytes)
        return self.call("run")

    def assert_right(self, *inputs):
        assert self.run(*inputs) == 0
        for index, want in enumerate(self.cpu.run(inputs)):
            got = ctypes.string_at(self.call(f"output_{index}", ctypes.c_void_p), want.nbytes)
            np.testing.assert_array_equal(np.frombuffer(got, want.dtype), want.ravel(), f"output {index}")

    def macro(self, name):
        return int(re.search(rf"#define MODEL_{name} (\d+)", (self.folder / "model.h").read_text())[1])


def near_ties():
    """Where multiplying by a reciprocal would round the other way, and then the special values."""
    random = np.random.default_rng(0)
    x = np.float32((random.integers(-119, 136, 1024) + 0.5) * np.float32(0.0173))
    x = np.where(random.random(1024) < 0.5, x, np.nextafter(x, np.float32(0)))
    x[:9] = [np.nan, -np.nan, np.inf, -np.inf, -0.0, 1e-42, 3e38, -2e5, 1e9]
    return x.reshape(1, 1, 32, 32)


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("flags", [FAST_MATH[0] + " -march=native", *FAST_MATH[2:5]])
def test_floats_at_the_edges_are_right_under_fast_math(tmp_path, compiler, flags):
    Firmware(AT_THE_EDGES, tmp_path).load(compiler, *flags.split()).assert_right(near_ties())


def test_an_integer_model_is_right_under_ofast(digits, tmp_path):
    firmware = Firmware((digits / "digits.tflite").read_bytes(), tmp_path).load("gcc", "-Ofast")
    firmware.assert_right(np.fromfile(digits / "seven.bin", np.int8).reshape(1, 31, 31, 1))


@pytest.mark.parametrize("compiler", COMPILERS)
def test_float_operators_do_not_compile_under_fast_math(tmp_path, compiler):
    firmware = Firmware(IN_FLOAT, tmp_path)
    for flags in FAST_MATH + (["-O2 -fno-honor-nans", "-O2 -fno-honor-infinities"] * (compiler != "gcc")):
        done = firmware.compile(compiler, *flags.split())
        assert done.returncode != 0 and "-fno-fast-math" in done.stderr, flags
    firmware.load(compiler, "-O3", "-ffast-math", "-fno-fast-math", "-ffp-contract=fast", "-march=native")
    firmware.assert_right(np.random.default_rng(0).standard_normal((4, 64), np.float32))


@on_x86
def test_x87_arithmetic_is_right_or_refused(tmp_path):
    assert "FLT_EVAL_METHOD" in Firmware(IN_FLOAT, tmp_path).compile("gcc", "-mfpmath=387").stderr
    flags = ["-O2", "-mfpmath=387", "-std=gnu99"]
    Firmware(AT_THE_EDGES, tmp_path).load("gcc", *flags).assert_right(near_ties())


def test_constants_must_stay_double(tmp_path):
    firmware = Firmware(model_of("(float[4] x) => (float[4] y) { y = Sin(x) }"), tmp_path)
    assert "constants_of_type_double" in firmware.compile("gcc", "-fsingle-precision-constant").stderr


@pytest.mark.skipif(not CLANG, reason="no Clang")
def test_a_16_bit_int_is_refused(digits, tmp_path):
    firmware = Firmware((digits / "digits.tflite").read_bytes(), tmp_path)
    done = firmware.compile(CLANG, "--target=msp430", "-ffreestanding", "-fsyntax-only")
    assert done.returncode != 0 and "int_of_32_bits" in done.stderr


@on_x86
@pytest.mark.parametrize("model", [IN_FLOAT, AT_THE_EDGES], ids=["in float", "at the edges"])
def test_another_rounding_mode_gives_a_status(tmp_path, model):
    firmware = Firmware(model, tmp_path).load("gcc", "-O2")
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    for mode in 0x400, 0x800, 0xC00:
        libm.fesetround(mode)
        try:
            status = firmware.run()
        finally:
            libm.fesetround(0)
        assert status == firmware.macro("BAD_FLOAT_MODE")
    assert firmware.run() == 0


@on_x86
def test_flushing_to_zero_gives_a_status_unless_it_is_allowed(tmp_path):
    firmware = Firmware(IN_FLOAT, tmp_path)
    (tmp_path / "main.c").write_text(
        """#include <xmmintrin.h>
        #include "model.h"
        static uint32_t arena[MODEL_ARENA_BYTES / 4];
        int main(void) {
          model_run(arena);  // Ignoring the status draws no warning.
          _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON);
          return model_run(arena);
        }"""
    )
    for flags, status in ([], firmware.macro("BAD_FLOAT_MODE")), (["-DREQUANT_ALLOW_FLUSH_TO_ZERO"], 0):
        subprocess.run(["gcc", *STRICT, *flags, "main.c", "model.c"], cwd=tmp_path, check=True)
        assert subprocess.run([tmp_path / "a.out"], check=False).returncode == status


@pytest.mark.parametrize(
    ("node", "bound", "failure"),
    [
        ("Gather<axis = 1>(x, i)", 5, "BAD_INDEX"),
        ("GatherElements(x, i)", 5, "BAD_INDEX"),
        ("GatherND(x, i)", 5, "BAD_INDEX"),
        ("ScatterND(x, i, updates)", 5, "BAD_INDEX"),
        ("Div(row, i)", 2, "DIVISION_BY_ZERO"),
        ("Mod(row, i)", 2, "DIVISION_BY_ZERO"),
        ("Mod<fmod = 1>(row, i)", 2, "DIVISION_BY_ZERO"),
    ],
)
def test_a_run_fails_just_where_cpu_does(tmp_path, node, bound, failure):
    constants = "<int64[2] updates = {7, 8}, int64[2] row = {9, -9}>"
    model = model_of(f"(int64[3,4] x, int64[2,2] i) => (y) {constants} {{ y = {node} }}")
    firmware = Firmware(model, tmp_path).load()
    random = np.random.default_rng(0)
    x = random.integers(99, size=(3, 4))
    extremes = [np.full((2, 2), value) for value in (2**63 - 1, -(2**63), 2**32)]
    failures = 0
    for i in [*random.integers(-bound, bound, (200, 2, 2)), *extremes]:
        try:
            firmware.cpu.run([x, i])
        except requant.Error:
            failures += 1
            assert firmware.run(x, i) == firmware.macro(failure), i
        else:
            firmware.assert_right(x, i)
    assert 10 < failures < 190


def test_a_division_fails_in_any_band(tmp_path):
    model = model_of(
        """(int8[64,16] x) => (int8[64,16] y) <int32 n = {100}> {
            wide = Cast<to = 6>(x)  quotient = Div(n, wide)  y = Cast<to = 3>(quotient) }"""
    )
    firmware = Firmware(model, tmp_path, max_ram=3000).load()
    assert firmware.report["banded_layers"] == 3
    x = np.full((64, 16), 7, np.int8)
    firmware.assert_right(x)
    x[33, 5] = 0
    assert firmware.run(x) == firmware.macro("DIVISION_BY_ZERO")


def test_constants_are_checked_ahead(tmp_path):
    text = "(int32[3] x) => (int32[1] y) <int32[1] c = {%d}> { g = Gather(x, c) y = Div(g, c) }"
    Firmware(model_of(text % 2), tmp_path)
    assert "status |=" not in (tmp_path / "model.c").read_text()
    firmware = Firmware(model_of(text % 0), tmp_path).load()
    assert firmware.run() == firmware.macro("DIVISION_BY_ZERO")


@pytest.mark.parametrize(
    "text",
    [
        "(float[0,3] x) => (uint8[0,3] y, float s, uint8 z) { y, s, z = DynamicQuantizeLinear(x) }",
        "(float x) => (float y, int64[0] shape) { y = Relu(x) shape = Shape(x) }",
    ],
)
def test_empty_results_compile(text, tmp_path):
    firmware = Firmware(model_of(text), tmp_path).load()
    firmware.assert_right(*(np.ones(port.shape, port.dtype) for port in firmware.cpu.inputs))


def running_total():
    model, values = ModelBuilder(), Spec("float32", [1000])
    first = model.subgraph()
    assign(first, handle(first, "total"), first.constant(values, np.arange(1000)))
    call_once(model, first)
    total = handle(model, "total")
    model.emit("ADD", [model.input(values), read(model, total, values)], values)
    assign(model, total, model.graph.outputs[0])
    model.input(Spec("float32", [0]))
    return model.build()


def test_an_empty_input_is_not_in_a_separate_state(tmp_path):
    Firmware(running_total(), tmp_path, separate_state=True).load()


def test_initial_states_count_as_flash_beside_separate_weights(tmp_path):
    with pytest.raises(requant.Error, match="bytes of flash"):
        Firmware(running_total(), tmp_path, separate_weights=True, max_flash=1000)
