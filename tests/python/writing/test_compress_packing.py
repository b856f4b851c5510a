"""`requant compress` without loss: what it packs, what it keeps, and how TFLite Micro runs the result."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from reading.test_compressed_models import ELEMENTS, WIDTHS, assert_same
from support.compressed_models import CONTAINERS, add_metadata, by_name, coarsen
from support.stateful_models import handle, initializer
from support.tflite_models import RandomModel, Spec, options, run_micro


def coarse_constant(model, spec, bits=2):
    tensor = model.constant(spec, model.values(spec))
    coarsen(model, tensor, bits)
    return tensor


def joined(model, spec, bits=2):
    """A constant that only a concatenation reads."""
    part = coarse_constant(model, spec, bits)
    plain = replace(spec, scale=None if spec.scale is None else np.ravel(spec.scale)[0], axis=0)
    whole = plain.shaped([spec.shape[0] + 1, *spec.shape[1:]])
    model.emit(
        "CONCATENATION",
        [part, model.feed(plain.shaped([1, *spec.shape[1:]]))],
        whole,
        options("Concatenation"),
    )
    return part


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_width_type_and_axis_is_lossless_in_tflite_micro(container, compress, run_model):
    model = RandomModel(1)
    for element in ELEMENTS:
        for bits in WIDTHS:
            joined(model, Spec(element, [3, 1501 if element == "int8" else 501]), bits)
            if element.startswith("int"):
                length = {"int8": 3001, "int16": 701}.get(element, 301)
                joined(model, Spec(element, [3, length], np.full(3, 0.5), axis=0), bits)
                joined(model, Spec(element, [length, 3], np.full(3, 0.5), axis=1), bits)
                # TFLite Micro refuses to decode a single scale that names an axis.
                joined(model, Spec(element, [3, length], 0.5, axis=1), bits)
    plain = model.build()
    written, report = compress(plain, "--format", container)
    assert report["lossless"]
    assert {tensor["bits"] for tensor in report["tensors"]} == set(WIDTHS)
    expected = run_model(plain, model.feeds)
    assert_same(run_micro(written, model.feeds), expected)
    assert_same(run_model(written, model.feeds), expected)

    other = CONTAINERS[container == "decode"]
    again, second_report = compress(written, "--format", other)
    assert second_report["tensors"] == report["tensors"]
    assert_same(run_micro(again, model.feeds), expected)


def other_readers(model):
    """Operators whose kernels know nothing of compression, each with large constants of four values."""
    x = Spec("int8", [8, 128], 0.0625)
    for name in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU"):
        table = options(name.title()) if name in ("ADD", "SUB", "MUL") else None
        model.emit(name, [model.feed(x), coarse_constant(model, x)], x, table)
    square = Spec("int8", [128, 128], 2**-10)
    model.emit("BATCH_MATMUL", [model.feed(x), coarse_constant(model, square)], x, options("BatchMatMul"))
    model.emit("DEQUANTIZE", [coarse_constant(model, x)], Spec("float32", x.shape))
    rows = model.feed(Spec("int32", [3]), [7, 0, 2])
    model.emit("GATHER", [coarse_constant(model, x), rows], x.shaped([3, 128]), options("Gather"))
    model.emit("EMBEDDING_LOOKUP", [rows, coarse_constant(model, x)], x.shaped([3, 128]))

    def floats(*shape):
        return coarse_constant(model, Spec("float32", shape))

    def zeros(count):
        return model.constant(Spec("float32", [count]), np.zeros(count))

    state = model.variable(Spec("float32", [1, 32 * 8]))
    inputs = [model.feed(Spec("float32", [1, 16])), floats(32, 16), floats(32, 8), zeros(32), state]
    model.emit("SVDF", inputs, Spec("float32", [1, 32]), options("SVDF", rank=1))
    steps = Spec("float32", [1, 3, 16])
    inputs = [
        model.feed(steps),
        *(floats(16, 16) for _ in range(8)),
        -1,
        -1,
        -1,
        *(zeros(16) for _ in range(4)),
    ]
    inputs += [-1, -1, *(model.variable(Spec("float32", [1, 16])) for _ in range(2)), -1, -1, -1, -1]
    table = options("UnidirectionalSequenceLSTM", fusedActivationFunction=4)
    model.emit("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, steps, table)


def test_only_the_decode_format_serves_other_operators(compress):
    model = RandomModel(2)
    other_readers(model)
    plain = model.build()
    written, report = compress(plain)
    assert all(tensor["bits"] for tensor in report["tensors"] if len(tensor["shape"]) == 2)
    assert_same(run_micro(written, model.feeds), run_micro(plain, model.feeds))

    written, report = compress(plain, "--format", "metadata")
    assert written == plain
    assert report["tensors"][0]["reason"] == "ADD reads it compressed only in the decode format"


@pytest.mark.parametrize("container", CONTAINERS)
def test_what_cannot_or_should_not_be_compressed_is_left_alone(container, compress):
    model = RandomModel(3)
    spec = Spec("int8", [8, 256], 0.5)
    left = {
        joined(model, spec.shaped([1, 16])): "it would grow",
        joined(model, Spec("int8", [256, 8], np.full(256, 0.5)), 7): "it would grow",
        joined(model, Spec("int8", [8, 2, 256], [0.5, 0.5], axis=1)): "its scales run along neither",
    }
    reshaped, shown = joined(model, spec), joined(model, spec)
    model.emit("RESHAPE", [reshaped, model.integers([2048])], spec.shaped([2048]))
    model.graph.outputs.append(shown)
    left |= {reshaped: "RESHAPE needs it plain", shown: "it is an output"}

    # Read twice, and its buffer is another tensor's too.
    shared, twin = joined(model, spec), joined(model, spec)
    model.graph.tensors[twin].buffer = model.graph.tensors[shared].buffer
    model.emit("CONCATENATION", [shared, shared], spec.shaped([16, 256]), options("Concatenation"))

    plain = model.build()
    written, report = compress(plain, "--format", container)
    for tensor, reason in left.items():
        assert by_name(report)[f"t{tensor}"]["reason"].startswith(reason)
    assert [tensor["name"] for tensor in report["tensors"] if tensor["bits"]] == [f"t{shared}"]
    assert len(written) < len(plain)
    assert_same(run_micro(written, model.feeds), run_micro(plain, model.feeds))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("main_has_one", [False, True])
def test_initial_value_in_another_subgraph(container, main_has_one, compress):
    model = RandomModel(4)
    first, spec = initializer(model), Spec("int8", [8, 256], 0.5)
    value = first.constant(spec, model.rng.integers(4, size=spec.shape))
    first.operator("ASSIGN_VARIABLE", [handle(first, "v"), value], [])
    model.emit("READ_VARIABLE", [handle(model, "v")], spec)
    joined(model, spec if main_has_one else spec.shaped([1, 4]))
    plain = model.build()
    written, report = compress(plain, "--format", container)
    assert (report["tensors"][1]["bits"] == 2) == (main_has_one or container == "decode")
    assert_same(run_micro(written, model.feeds), run_micro(plain, model.feeds))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("element", ["int8", "int4"])
def test_a_bias_is_compressed_only_where_its_kernel_would_notice(element, container, compress):
    model = RandomModel(12)
    spec, x = Spec(element, [256, 4], 2**-6), Spec("int8", [1, 4], 2**-4)
    inputs = [model.feed(x), model.constant(spec, model.values(spec))]
    bias = coarse_constant(model, Spec("int32", [256], 2**-10))
    model.emit("FULLY_CONNECTED", [*inputs, bias], x.shaped([1, 256]), options("FullyConnected"))
    written, report = compress(model.build(), "--format", container)
    assert (by_name(report)[f"t{bias}"]["bits"] is None) == (element == "int4" and container == "metadata")
    assert_same(run_micro(written, model.feeds), run_micro(model.build(), model.feeds))


def metadata_of(file):
    model = schema.ModelT.InitFromPackedBuf(file, 0)
    return {entry.name: model.buffers[entry.buffer].data.tobytes() for entry in model.metadata}


def test_the_rest_of_the_file_is_kept_and_its_memory_plan_extended(compress):
    model = RandomModel(5)
    joined(model, Spec("int8", [8, 256], 0.5))
    model.model.description = "a description"
    plan = np.int32([1, 0, 3, -1, 0, 256])
    add_metadata(model, "OfflineMemoryAllocation", plan.tobytes())
    add_metadata(model, "notes", b"kept")
    written, _ = compress(model.build())
    assert schema.Model.GetRootAs(written).Description() == b"a description"
    longer = np.int32([1, 0, 5, -1, 0, 256, -1, -1]).tobytes()
    assert metadata_of(written) == {b"OfflineMemoryAllocation": longer, b"notes": b"kept"}
    assert_same(run_micro(written, model.feeds), run_micro(model.build(), model.feeds))
    assert (
        metadata_of(compress(written, "--format", "metadata")[0])[b"OfflineMemoryAllocation"]
        == plan.tobytes()
    )


def test_a_second_memory_plan_is_refused(requant_cli, tmp_path):
    model = RandomModel(0)
    joined(model, Spec("int8", [64, 64], 0.1))
    for _ in range(2):
        add_metadata(model, "OfflineMemoryAllocation", np.int32([0, 0, 3, -1, -1, -1]).tobytes())
    (tmp_path / "model").write_bytes(model.build())
    done = requant_cli("compress", tmp_path / "model", "-o", tmp_path / "out.tflite")
    assert (done.returncode, "expected one plan, found 2" in done.stderr) == (1, True)


def test_a_shape_fixes_an_open_batch(compress):
    model = RandomModel(0)
    row = Spec("int8", [1, 64], 0.1)
    model.emit("FULLY_CONNECTED", [model.input(row), coarse_constant(model, row.shaped([64, 64])), -1], row)
    for index in (0, 2):
        model.graph.tensors[index].shapeSignature = [-1, 64]
    written, report = compress(model.build(), "--shape", "t0=3,64")
    assert by_name(report)["t1"]["bits"]
    assert run_micro(written, [np.ones([3, 64], np.int8)])[0].shape == (3, 64)


def test_a_field_that_cannot_be_kept_is_refused(requant_cli, tmp_path):
    model = RandomModel(6)
    model.graph.tensors[joined(model, Spec("int8", [8, 256], 0.5))].sparsity = schema.SparsityParametersT()
    (tmp_path / "model.tflite").write_bytes(model.build())
    (tmp_path / "out.tflite").write_bytes(b"precious")
    done = requant_cli("compress", tmp_path / "model.tflite", "-o", tmp_path / "out.tflite")
    assert (done.returncode, (tmp_path / "out.tflite").read_bytes()) == (1, b"precious")
    assert "cannot be carried over" in done.stderr
