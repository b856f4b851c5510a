"""What holds for a hostile model in either format, however it is loaded."""

import json
import resource
import subprocess

import numpy as np
import pytest
from onnx.helper import make_node

import requant
from support.compressed_models import CONTAINERS, coarsen, store
from support.echo import refusal
from support.onnx_models import make_model
from support.tflite_models import ModelBuilder, RandomModel, Spec, options

X = np.zeros((1, 4), np.float32)


def dense_layer():
    model = RandomModel(2)
    spec, row = Spec("int8", [4, 16], np.full(4, 0.01)), Spec("int8", [1, 16], 0.1)
    weights = model.constant(spec, model.values(spec))
    model.emit("FULLY_CONNECTED", [model.feed(row), weights, -1], row.shaped([1, 4]))
    return model, weights


def onnx_layer(op="MatMul", name="layer"):
    nodes = [make_node(op, ["x", "w"], ["y"], name)]
    return make_model(nodes, {"x": X}, {"w": np.ones((4, 2), np.float32)}).SerializeToString()


@pytest.mark.parametrize("content", [onnx_layer(), dense_layer()[0].build()], ids=["onnx", "tflite"])
def test_a_path_and_bytes_meet_the_same_checks(content, tmp_path):
    def outcome(source):
        try:
            return str(requant.load(source).outputs)
        except requant.Error as error:
            return str(error).removeprefix(f"{tmp_path / 'model'}: ")

    cut = [content[:end] for end in range(0, len(content), 5)]
    altered = [content[:at] + b"\xf7" + content[at + 1 :] for at in range(0, len(content), 3)]
    outcomes = set()
    for damaged in cut + altered:
        (tmp_path / "model").write_bytes(damaged)
        outcomes.add(found := outcome(damaged))
        assert outcome(tmp_path / "model") == found
    assert len(outcomes) > 3


@pytest.mark.parametrize("stride", [0, -1])
def test_a_bad_stride_is_refused_at_load_with_its_node(stride):
    pool = make_node("MaxPool", ["x"], ["y"], "pool", kernel_shape=[2], strides=[stride])
    tflite, image = ModelBuilder(), Spec("int8", [1, 4, 4, 1], 0.1)
    table = options("Pool2D", strideH=1, strideW=stride, filterHeight=2, filterWidth=2)
    tflite.emit("MAX_POOL_2D", [tflite.input(image)], image, table)
    for content in (make_model([pool], {"x": X[None]}).SerializeToString(), tflite.build()):
        with pytest.raises(requant.Error, match=r"node '\w+' \((MaxPool|MAX_POOL_2D)\): .*stride"):
            requant.load(content)


def huge_tensors():
    """Each declares 8 GiB in a few hundred bytes."""
    shape = [1 << 16, 1 << 15]
    nodes = [make_node("ConstantOfShape", ["shape"], ["huge"]), make_node("Add", ["x", "huge"], ["y"])]
    yield make_model(nodes, {"x": X[0, :1]}, {"shape": np.int64(shape)}).SerializeToString()
    model = ModelBuilder()
    model.emit(
        "FILL", [model.integers(shape), model.constant(Spec("float32", []), 1)], Spec("float32", shape)
    )
    yield model.build()
    model = ModelBuilder()
    model.emit("ABS", [model.variable(Spec("float32", shape))], Spec("float32", shape))
    yield model.build()


@pytest.mark.parametrize("content", list(huge_tensors()), ids=["constant", "fill", "variable"])
def test_a_huge_tensor_is_refused_before_its_memory_is_requested(content, requant_bin, tmp_path):
    (tmp_path / "model").write_bytes(content)
    done = subprocess.run(
        [requant_bin, "bench", tmp_path / "model", "--threads", "1"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert "past the limit" in refusal(done)


@pytest.mark.parametrize("container", CONTAINERS)
def test_compressed_weights_without_their_scales_are_refused(container, requant_cli, tmp_path):
    model, weights = dense_layer()
    encoded = coarsen(model, weights, 2)
    model.graph.tensors[weights].quantization = None
    store(model, [encoded], container)
    (tmp_path / "model").write_bytes(model.build())
    message = refusal(requant_cli("inspect", tmp_path / "model"))
    assert "(FULLY_CONNECTED): expected weights with a scale" in message


def test_a_name_that_is_not_utf8_is_escaped_wherever_it_shows(requant_cli, tmp_path):
    def saved(op):
        (tmp_path / "model").write_bytes(onnx_layer(op, "bad@@name").replace(b"@@", b"\xff\xc0"))
        return tmp_path / "model"

    escaped = r"bad\xff\xc0name"
    message = refusal(requant_cli("inspect", saved("Add")))
    assert escaped in message and "broadcast" in message

    model = saved("MatMul")
    assert escaped in requant_cli("inspect", model).stdout
    report = requant_cli("explain", model, "--target", "nnapi:30", "--json", "--html", tmp_path / "page.html")
    assert json.loads(report.stdout)["partitions"][0]["nodes"] == [escaped]
    assert "bad" in (tmp_path / "page.html").read_bytes().decode("utf-8")
    with pytest.raises(requant.Error, match=r"bad\\xff\\xc0name.*broadcast"):
        requant.load(saved("Add"))
