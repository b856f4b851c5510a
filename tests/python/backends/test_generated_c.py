"""The compile command, and what a firmware can rely on in the files that it writes."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from onnx import TensorProto, helper

from support.generated_c import generate
from support.suite import ROOT
from support.tflite_models import ModelBuilder, Spec

FIRMWARE = ROOT / "examples/firmware"
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def shell(*command, cwd=None):
    if shutil.which(command[0]) is None:
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_gives_the_same_bytes_on_every_machine(requant_cli, run_model, digits, tmp_path):
    picture = np.fromfile(digits / "seven.bin", np.int8).reshape(1, 31, 31, 1)
    (expected,) = run_model(digits / "digits.tflite", [picture])
    model = generate(requant_cli, digits / "digits.tflite", tmp_path)
    # Without optimization the assembly has the fewest registers to choose from.
    for machine, flags in [("host", []), ("cortex-m4", ["-O0"]), ("cortex-m0", ["-Os"]), ("rv32", [])]:
        np.testing.assert_array_equal(model.run([[picture]], machine, flags=flags)[0][0], expected, machine)


def test_the_example_firmware_reads_a_seven(requant_bin, tmp_path):
    shell("arm-none-eabi-gcc", "--version")
    shell("qemu-system-arm", "--version")
    assert "The picture shows a 7," in shell(FIRMWARE / "run", requant_bin, tmp_path)


def test_two_models_link_into_one_cpp_program(requant_cli, digits, tmp_path):
    for name in ("first", "second"):
        assert (
            requant_cli("compile", digits / "digits.tflite", "-o", tmp_path, "--name", name).returncode == 0
        )
    (tmp_path / "main.cc").write_text(
        """#include "first.h"
        #include "second.h"
        alignas(FIRST_ARENA_ALIGNMENT) static char a[FIRST_ARENA_BYTES];
        alignas(SECOND_ARENA_ALIGNMENT) static char b[SECOND_ARENA_BYTES];
        int main() {
          if (first_reset(a) + second_reset(b) + first_run(a) + second_run(b) != 0) return 1;
          return first_output_0(a)[0] != second_output_0(b)[0];
        }"""
    )
    shell("gcc", "-std=c99", *STRICT, "-c", "first.c", cwd=tmp_path)
    shell("g++", "-std=c++11", *STRICT, "main.cc", "first.o", "-x", "c++", "second.c", cwd=tmp_path)
    shell(tmp_path / "a.out")


@pytest.mark.parametrize(
    "target", [[], ["--target=thumbv7em-none-eabi", "-mcpu=cortex-m7", "-ffreestanding"]]
)
def test_clang_has_no_warning(requant_cli, digits, tmp_path, target):
    generate(requant_cli, digits / "digits.tflite", tmp_path)
    shell("clang-19", "-std=c99", *STRICT, *target, "-c", "model.c", cwd=tmp_path)


def test_there_is_no_heap_no_global_and_no_float(requant_cli, digits, tmp_path):
    model = generate(requant_cli, digits / "digits.tflite", tmp_path)
    # This processor has no floating point and no division, so any use of them shows as a call.
    shell("arm-none-eabi-gcc", "-mcpu=cortex-m0", "-ffreestanding", "-c", "model.c", cwd=tmp_path)
    listing = shell("arm-none-eabi-nm", "--format=posix", "--radix=d", tmp_path / "model.o")
    symbols = [line.split() for line in listing.splitlines()]
    assert {symbol[1] for symbol in symbols} == {"T", "t", "r", "U"}
    for name in (symbol[0] for symbol in symbols if symbol[1] == "U"):
        assert re.fullmatch(r"mem(cpy|set|move)|__aeabi_u?(idiv(mod)?|ldivmod|lmul|llsl|llsr|lasr)", name)
    exported = {symbol[0] for symbol in symbols if symbol[1] == "T"}
    assert exported == {"model_reset", "model_run", "model_input_0", "model_output_0"}
    assert sum(int(symbol[3]) for symbol in symbols if symbol[1] == "r") == model.report["weight_bytes"]


def test_names_from_the_model_stay_in_their_comments(requant_cli, tmp_path):
    names = [
        b"*/ #error",
        b"a\n#error",
        b"a\r#error",
        b"ends in \\",
        b"trigraph ??/",
        b"\xff\xe2\x80\xae\0",
        b"rq_none {0}",
    ]
    builder = ModelBuilder()
    for _ in names:
        builder.emit("QUANTIZE", [builder.input(Spec("int16", [4], 1.0))], Spec("int16", [4], 2.0))
    for index, tensor in enumerate(builder.graph.tensors):
        tensor.name = str(index).encode() + names[index // 2]
    generate(requant_cli, builder.build(), tmp_path)
    for file in ("model.c", "model.h"):
        text = (tmp_path / file).read_text("ascii")
        assert text.count("#error") >= 3
        assert not re.search("error|ends in|trigraph|rq_none", re.sub("//.*", "", text))
    shell("gcc", "-std=c99", *STRICT, "-fsyntax-only", "model.c", cwd=tmp_path)


def test_a_budget_too_small_is_an_error_with_the_bytes_needed(requant_cli, digits, tmp_path):
    done = requant_cli("compile", digits / "digits.tflite", "-o", tmp_path / "out", "--max-ram", "1k")
    needed = re.search(
        r"needs (\d+) bytes, but may have only 1024; the peak is at node '.+' \(\w+\)", done.stderr
    )
    assert done.returncode == 1
    assert not (tmp_path / "out").exists()
    report = generate(requant_cli, digits / "digits.tflite", tmp_path, "--max-ram", needed[1]).report
    assert report["arena_bytes"] == int(needed[1])
    assert f"#define MODEL_ARENA_BYTES {needed[1]}\n" in (tmp_path / "model.h").read_text()


def test_the_report_names_the_peak(requant_cli, digits, tmp_path):
    report = generate(requant_cli, digits / "digits.tflite", tmp_path).report
    text = requant_cli("compile", digits / "digits.tflite", "-o", tmp_path).stdout
    assert re.search(rf"Arena +{report['arena_bytes']:,}", text)
    assert f"peaks at '{report['peak']['node']}' ({report['peak']['op']})" in text


@pytest.mark.parametrize("name", ["", "2x", "my-model", "../up", "rq_conv"])
def test_a_name_that_c_cannot_take_is_a_usage_error(requant_cli, digits, tmp_path, name):
    done = requant_cli("compile", digits / "digits.tflite", "-o", tmp_path, "--name", name)
    assert done.returncode == 2
    assert ("expected a name" if name else "found an empty argument") in done.stderr


def test_explain_and_compile_agree_on_what_has_no_kernel(requant_cli, digits, tmp_path):
    accepted = json.loads(requant_cli("explain", digits / "digits.tflite", "--target", "c", "--json").stdout)
    assert ([part["backend"] for part in accepted["partitions"]], accepted["refused"]) == (["c"], [])

    pool = helper.make_node("MaxPool", ["x"], ["y"], "volume", kernel_shape=[2, 2, 2])
    ports = [
        helper.make_tensor_value_info(name, TensorProto.INT8, [1, 1, n, n, n])
        for name, n in [("x", 4), ("y", 3)]
    ]
    path = tmp_path / "volume.onnx"
    path.write_bytes(
        helper.make_model(helper.make_graph([pool], "g", ports[:1], ports[1:])).SerializeToString()
    )
    (refused,) = json.loads(requant_cli("explain", path, "--target", "c", "--json").stdout)["refused"]
    done = requant_cli("compile", path, "-o", tmp_path)
    assert (refused["node"], done.returncode) == ("volume", 1)
    assert f"{refused['reason']} (node 'volume')" in done.stderr
