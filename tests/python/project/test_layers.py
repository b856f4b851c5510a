"""The lint step that keeps the layers depending one way, tried on small trees."""

import shutil
import subprocess
import sys

import pytest

from support.suite import ROOT

CHECKOUT = ROOT


def check(tree, *includes):
    """Each include is (file, header), both under src/."""
    for rules in ("docs/architecture.md", "cmake/core.cmake"):
        (tree / rules).parent.mkdir()
        shutil.copy(CHECKOUT / rules, tree / rules)
    for file, header in includes:
        for path in (tree / "src" / file, tree / "src" / header):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        (tree / "src" / file).write_text(f'#include <vector>\n#include "{header}"\n')
    command = [sys.executable, "-S", CHECKOUT / ".ci/check_layers.py", tree]
    return subprocess.run(command, capture_output=True, text=True)


def test_what_the_architecture_allows_passes(tmp_path):
    result = check(
        tmp_path,
        ("ops/a.cc", "ir/a.h"),
        ("backends/cpu/a.cc", "kernels/a.h"),
        ("backends/openvino/a.cc", "formats/onnx/writer/a.h"),
        ("backends/nnapi/a.cc", "backends/offload/a.h"),
        ("formats/a.cc", "formats/tflite/a.h"),
        ("formats/tflite/writer/a.cc", "formats/tflite/a.h"),
        ("tools/a.cc", "backends/c/a.h"),
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_each_violation_is_named_with_its_line(tmp_path):
    expected = [
        ("api/a.cc", "tools/a.h", "that is built with the tools, and stays out of the library"),
        ("backends/c/a.cc", "backends/cpu/a.h", "backends/c never uses its sibling backends/cpu"),
        ("data/a.cc", "tools/a.h", "tools comes after data in the table of layers"),
        ("formats/onnx/a.cc", "formats/tflite/a.h", "formats/onnx never uses its sibling formats/tflite"),
        ("kernels/a.cc", "ir/a.h", "ir comes after kernels in the table of layers"),
        ("misc/a.cc", "base/a.h", "misc is not in the table of layers"),
        ("ops/a.cc", "kernels/a.h", "ops never uses kernels"),
        ("plan/a.cc", "backends/a.h", "backends comes after plan in the table of layers"),
        ("runtime/a.cc", "backends/c/a.h", "that is built with the tools, and stays out of the library"),
    ]
    result = check(tmp_path, *(row[:2] for row in expected))
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        f"src/{file}:2: includes {header}, but {why}" for file, header, why in expected
    ]


@pytest.mark.parametrize(
    ("includes", "message"),
    [
        (
            [("ir/a.h", "ir/b.h"), ("ir/b.h", "ir/a.h")],
            "these include each other: ir/a.h -> ir/b.h -> ir/a.h",
        ),
        ([("ir/a.cc", "../src/ops/a.h")], "includes ops/a.h, but ops comes after ir"),
    ],
)
def test_cycles_and_roundabout_paths_are_caught(tmp_path, includes, message):
    result = check(tmp_path, *includes)
    assert result.returncode == 1
    assert message in result.stderr
