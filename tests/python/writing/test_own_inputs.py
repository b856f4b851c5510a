"""No command writes over a file that it reads, unless it is asked to or nothing would be lost."""

import shutil

import numpy as np
import onnx
import pytest

from support.onnx_models import one_node


@pytest.fixture
def folder(tmp_path, digits):
    for name in ("digits.tflite", "samples.npy"):
        shutil.copy(digits / name, tmp_path)
    return tmp_path


@pytest.fixture
def refused(requant_cli, folder):
    """Checks that the command fails for this reason, and changes no file."""

    def check(*arguments, reason):
        def contents():
            return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

        before = contents()
        done = requant_cli(*arguments)
        assert done.returncode != 0
        assert reason in done.stderr
        assert contents() == before

    return check


def alias_of(path, kind, name):
    alias = path.parent / name
    if kind == "symbolic":
        alias.symlink_to(path.name)
    elif kind == "hard":
        alias.hardlink_to(path)
    else:
        return f"{path.parent}/../{path.parent.name}/./{path.name}"
    return alias


@pytest.mark.parametrize("kind", ["spelling", "symbolic", "hard"])
@pytest.mark.parametrize(
    "command",
    [("compress", "--bits", 2), ("compress", "--max-size", "16k"), ("convert", "--target", "nnapi:27")],
)
def test_a_changed_model_replaces_the_original_only_on_request(requant_cli, refused, folder, command, kind):
    model = folder / "digits.tflite"
    output, original = alias_of(model, kind, "out.tflite"), model.read_bytes()
    refused(*command, model, "-o", output, reason="--replace-input")
    assert requant_cli(*command, model, "-o", output, "--replace-input").returncode == 0
    assert (folder / output).read_bytes() != original


@pytest.mark.parametrize("command", ["compress", "convert"])
def test_a_model_may_be_replaced_by_its_equal(requant_cli, folder, command):
    assert requant_cli(command, folder / "digits.tflite", "-o", folder / "digits.tflite").returncode == 0


def test_another_format_does_not_replace_the_model_through_a_link(refused, folder):
    model = folder / "digits.tflite"
    refused("convert", model, "-o", alias_of(model, "symbolic", "out.onnx"), reason="is the model")


@pytest.mark.parametrize("command", ["compress", "convert"])
def test_external_data_is_kept(refused, folder, command):
    model, _ = one_node("MatMul", [np.ones((1, 4), np.float32), np.ones((4, 4), np.float32)])
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="w.tflite", size_threshold=0)
    refused(command, folder / "m.onnx", "-o", folder / "w.tflite", reason="external data")


@pytest.mark.parametrize(
    ("command", "flag", "value"),
    [
        ("compress", "--data", "{}/samples.npy"),
        ("compress", "--data", "{}"),
        ("convert", "--data", "{}"),
        ("convert", "-i", "image={}/samples.npy"),
    ],
)
def test_a_sample_file_is_kept(refused, folder, command, flag, value):
    output = alias_of(folder / "samples.npy", "symbolic", "out.tflite")
    refused(command, folder / "digits.tflite", "-o", output, flag, value.format(folder), reason="sample file")


@pytest.mark.parametrize("kind", ["symbolic", "hard"])
@pytest.mark.parametrize("victim", ["digits.tflite", "samples.npy"])
def test_a_report_replaces_no_input(refused, folder, victim, kind):
    page = alias_of(folder / victim, kind, "report.html")
    arguments = ("compare", folder / "digits.tflite", "--data", folder / "samples.npy", "--html", page)
    refused(*arguments, reason="another kind of file")


def test_the_outputs_of_a_run_replace_its_inputs_only_on_request(requant_cli, refused, folder):
    model, feeds = one_node("Neg", [np.float32([1, 2])])
    onnx.save(model, folder / "m.onnx")
    np.save(folder / "output_0.npy", feeds["x0"])
    arguments = ("run", folder / "m.onnx", "-i", folder / "output_0.npy", "-o", folder)
    refused(*arguments, reason="sample file")
    assert requant_cli(*arguments, "--replace-input").returncode == 0
    assert np.load(folder / "output_0.npy").tolist() == [-1, -2]


def test_separate_weights_do_not_replace_the_model(refused, folder):
    model = (folder / "digits.tflite").rename(folder / "model.bin")
    refused("compile", model, "-o", folder, "--separate-weights", reason="would be lost")


def test_a_report_does_not_replace_the_model_that_was_just_written(requant_cli, folder):
    onnx.save(
        one_node("MatMul", [np.ones((1, 8), np.float32), np.eye(8, dtype=np.float32)])[0], folder / "in.onnx"
    )
    np.save(folder / "data.npy", np.linspace(-1, 1, 80, dtype=np.float32).reshape(10, 1, 8))
    output = folder / "out.onnx"
    done = requant_cli(
        "quantize", folder / "in.onnx", "-o", output, "--html", output, "--data", folder / "data.npy"
    )
    assert "another kind of file" in done.stderr
    onnx.load(output)


def test_samples_are_guarded_in_a_folder_that_links_to_itself(refused, folder):
    data = folder / "data"
    data.mkdir()
    np.save(data / "output_0.npy", np.load(folder / "samples.npy")[:1])
    for index in range(4):
        (data / f"link{index}").symlink_to(".")
    refused("run", folder / "digits.tflite", "--data", data, "-o", data, reason="the sample file")


def test_a_link_to_a_file_that_is_not_there_yet_is_followed(requant_cli, folder):
    link = folder / "link.onnx"
    link.symlink_to("target.onnx")
    assert requant_cli("convert", folder / "digits.tflite", "-o", link).returncode == 0
    assert link.is_symlink() and (folder / "target.onnx").is_file()
