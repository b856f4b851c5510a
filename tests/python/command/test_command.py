"""The command as a whole: its reports, its exit statuses, and how it treats a terminal."""

import contextlib
import json
import os
import pty
import shlex
import subprocess

import numpy as np
import onnx
import pytest

from support.echo import echo_model, refusal
from support.onnx_models import parsed

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def test_the_demo_sees_a_seven(requant_cli, digits):
    done = requant_cli(
        "run", digits / "digits.tflite", "-i", digits / "seven.png", "--labels", digits / "labels.txt"
    )
    score, name = done.stdout.splitlines()[0].split()
    assert name == "seven" and float(score) > 0.9
    assert "31x31" in done.stderr


def test_mobilenet_sees_a_hot_dog(requant_cli, corpus):
    pictures = corpus.parent / "pictures"
    model = corpus / "tflite/tf2_mobilenet_v2_1.0_224_ptq/model.tflite"
    done = requant_cli(
        "run", model, "-i", pictures / "hot_dog.jpg", "--labels", pictures / "imagenet_labels.txt"
    )
    assert "hot dog" in done.stdout.splitlines()[0]


def test_bench_reports_each_layer(requant_cli, digits):
    command = ["bench", digits / "digits.tflite", "--profile", "--runs", "010", "--threads", 1]
    report = json.loads(requant_cli(*command, "--json").stdout)
    assert (report["runs"], report["threads"], report["backend"]) == (10, 1, "cpu")
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p90_ms"]
    assert {f"conv{n}" for n in range(1, 5)} <= {
        node for layer in report["layers"] for node in layer["nodes"]
    }
    assert "conv3" in requant_cli(*command).stdout


def test_the_command_uses_every_core_by_default(requant_cli, digits):
    report = json.loads(requant_cli("bench", digits / "digits.tflite", "--runs", 1, "--json").stdout)
    assert report["threads"] == len(os.sched_getaffinity(0))


def test_inspect_counts_the_work_and_the_weights(requant_cli, digits):
    report = json.loads(requant_cli("inspect", digits / "digits.tflite", "--json").stdout)
    layers = [(15, 1, 16), (7, 16, 32), (3, 32, 48), (1, 48, 10)]
    assert report["macs"] == sum(side * side * 9 * before * after for side, before, after in layers)
    assert report["weight_bytes"] == sum((9 * before + 4) * after for _, before, after in layers)
    assert report["operators"][0] == {"op": "conv", "count": 4, "macs": report["macs"]}
    assert report["outputs"] == [
        {
            "name": "scores",
            "signature_name": None,
            "type": "i8",
            "shape": [1, 10],
            "shape_signature": [1, 10],
            "quantization": {"scales": [1 / 256], "zero_points": [-128], "axis": None, "block_size": None},
        }
    ]
    for stage in "--ir", "--ir=normalized":
        assert requant_cli("inspect", stage, digits / "digits.tflite").stdout.count("conv(") == 4


def test_open_shapes_ask_for_the_shape_option(requant_cli, echo):
    model = echo.file("model", echo_model(x=("f4", ["batch", "length"])))
    assert "--shape x=" in refusal(requant_cli("bench", model))
    assert requant_cli("bench", model, "--shape", "x=2,5", "--runs", 1).returncode == 0
    assert "'y'" in refusal(requant_cli("bench", model, "--shape", "y=2,5"))
    report = json.loads(requant_cli("inspect", model, "--json").stdout)
    assert (report["inputs"][0]["shape"], report["macs"]) == (["batch", "length"], None)
    assert "normalized" in requant_cli("inspect", model, "--ir").stderr


@pytest.mark.parametrize("command", ["run", "bench", "inspect"])
def test_a_bad_model_is_named_for_what_it_is(requant_cli, echo, digits, command):
    def complaint(content):
        return refusal(requant_cli(command, echo.file("model.tflite", content)))

    assert "No such file" in refusal(requant_cli(command, echo.folder / "absent.onnx"))
    assert "directory" in refusal(requant_cli(command, echo.folder))
    assert "empty" in complaint(b"")
    assert "Git LFS" in complaint(LFS_POINTER)
    assert "PNG" in complaint((digits / "seven.png").read_bytes())
    assert "truncated" in complaint((digits / "digits.tflite").read_bytes()[:9000])
    assert "truncated" in complaint(echo_model(x=("f4", [1]))[:30])


def test_external_data_must_lie_in_the_models_folder(requant_cli, echo):
    model = onnx.load_from_string(echo_model(x=("f4", [1])))
    weights = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[1])
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="../weights.bin")
    model.graph.node[0].input[0] = "w"
    echo.file("weights.bin", bytes(4))
    message = refusal(requant_cli("inspect", echo.file("inner/model.onnx", model.SerializeToString())))
    assert "../weights.bin" in message and "folder" in message


def test_a_failed_run_writes_nothing(echo):
    assert "expected the shape [2], found [3]" in echo.refusal_of(
        echo_model(x=("f4", [2])), "x.npy", np.ones(3)
    )
    assert not (echo.folder / "out").exists()


@pytest.mark.parametrize(
    "line",
    [
        "",
        "fly",
        "run",
        "run m --fast",
        "run m --threads -1",
        "run m --shape 1,3",
        "run m --shape x=1,,3",
        "run m --scale 1/0",
        "run m -i a --data b",
        "bench m --runs 0",
        "bench m --runs 0x10",
        "inspect m --ir=raw",
        "inspect m --json=no",
        "run m --mean 1 --mean 2",
        "run m --backend gpu",
        "compare m --data d --against cpu:1",
        "explain m --target npu",
        "convert m -o m.onnx --target nnapi:26",
        "convert m -o m.txt",
        "compress m -o m.onnx",
        "compress m -o m.tflite --data ''",
        "compress m -o m.tflite --max-size 1.5k",
        "compile m -o d --name 1a",
    ],
)
def test_wrong_usage_has_status_2(requant_cli, line):
    done = requant_cli(*shlex.split(line))
    assert (done.returncode, done.stdout) == (2, "")
    assert "--help" in done.stderr


def test_usual_slips_are_explained(requant_cli, digits):
    model = digits / "digits.tflite"
    assert "expected a command (run, bench, " in requant_cli(model).stderr
    assert "before -i" in requant_cli("run", "-i", "a.npy", model, "--threads", 1).stderr
    assert "--data" in refusal(requant_cli("run", model, "-i", digits / "samples.npy"))
    assert "not a picture" in requant_cli("run", model, "-i", digits / "seven.bin", "--mean", 3).stderr


def test_a_report_replaces_only_a_report(requant_cli, echo):
    content = echo_model(x=("f4", [1]))
    first, second = echo.file("a.onnx", content), echo.file("b.onnx", content)
    done = requant_cli("compare", "--html", first, second, "--data", echo.file("x.npy", np.ones(1)))
    assert (done.returncode, first.read_bytes()) == (2, content)
    for page in echo.file("old.html", "anything"), echo.file("old", "<!doctype html>"):
        assert requant_cli("inspect", first, "--threads", 1, "--html", page).returncode == 0
        assert "requant" in page.read_text()


@pytest.mark.parametrize(
    "command", ["run", "bench", "inspect", "explain", "compare", "quantize", "convert", "compress", "compile"]
)
def test_help_has_an_example(requant_cli, command):
    done = requant_cli(command, "--help")
    assert done.returncode == 0
    assert f"  requant {command} " in done.stdout.split("Example")[1]


def on_a_terminal(command, **environment):
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env={"TERM": "xterm", **environment}):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # which is how a terminal says that the other side has gone
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_colour_and_progress_show_only_on_a_terminal(requant_cli, requant_bin, digits):
    model = digits / "digits.tflite"
    assert "\x1b[1m" in on_a_terminal([requant_bin, "inspect", model])
    assert "\x1b" not in on_a_terminal([requant_bin, "inspect", model], NO_COLOR="1")
    # With no --runs, bench lasts a second by its own clock, and the bar appears after half of one.
    assert "s left" in on_a_terminal([requant_bin, "bench", model, "--threads", "1"])
    piped = requant_cli("bench", model, "--threads", 1)
    assert piped.stderr == "" and "\x1b" not in piped.stdout


def test_a_name_cannot_control_the_terminal(requant_cli, echo):
    shown = requant_cli("inspect", echo.file("model", echo_model(**{"\x1b[2J": ("f4", [1])}))).stdout
    assert "\\x1b[2J" in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("nodes", "inputs"),
    [
        ("y = Reshape(x, shape)", {"x": np.ones((2, 3), np.float32), "shape": np.int64([3, 2])}),
        ("y = Reshape(batch, six)", {"batch": onnx.helper.make_tensor_value_info("batch", 1, ["n", 3])}),
    ],
)
def test_inspect_describes_a_model_that_refuses_made_up_inputs(requant_cli, tmp_path, nodes, inputs):
    onnx.save(parsed(nodes, inputs, {"six": np.int64([-1, 6])}), tmp_path / "model.onnx")
    done = requant_cli("inspect", tmp_path / "model.onnx", "--json")
    assert [each["name"] for each in json.loads(done.stdout)["inputs"]] == list(inputs)


def test_any_byte_but_zero_is_true(run_model):
    flags = np.uint8([0, 1, 255]).view(bool)
    model = parsed("a = Cast<to = 1>(x) b = Cast<to = 1>(c)", {"x": flags}, {"c": flags}, outputs="ab")
    assert [each.tolist() for each in run_model(model, [flags])] == [[0, 1, 1]] * 2


def test_a_stray_argument_reaches_the_terminal_as_text(requant_cli, digits):
    done = requant_cli("inspect", digits / "digits.tflite", "b\x1b[2J.onnx")
    assert done.returncode == 2 and "\x1b" not in done.stderr
