"""TFLite files that no converter usually writes. They give LiteRT's result, or a clear refusal."""

import json
import pickle

import numpy as np
import pytest

import requant
from support.stateful_models import handle
from support.subgraphs import apply
from support.suite import assert_same_bytes
from support.tflite_control_flow import add_if, opened, subgraph
from support.tflite_models import ModelBuilder, Spec, options, run_litert, schema


def floats(*shape):
    return Spec("float32", list(shape))


def integers(*shape):
    return Spec("int32", list(shape))


def assert_like_litert(model, *inputs):
    assert_same_bytes(requant.load(model.build()).run(inputs), run_litert(model.build(), inputs))


def test_a_shape_that_the_caller_gives_beats_the_declared_one():
    model = ModelBuilder()
    x, count, shape = (model.input(spec) for spec in (floats(6), integers(1), integers(2)))
    model.emit("FILL", [count, model.constant(floats(), 7)], floats(1))
    model.emit("RESHAPE", [x, shape], floats(2, 3))
    assert_like_litert(model, np.arange(6, dtype=np.float32), np.int32([3]), np.int32([3, 2]))


def test_a_given_shape_is_followed_through_a_query_and_from_afar():
    model = ModelBuilder()
    x, shape = model.input(floats(6)), model.input(integers(2))
    for _ in range(40):
        shape = apply(model, "ADD", shape, model.integers([0, 0]))
    first = apply(model, "RESHAPE", x, shape, result=floats(2, 3))
    asked = apply(model, "SHAPE", first, result=integers(2), table=options("Shape", outType=2))
    model.emit("RESHAPE", [x, asked], floats(2, 3))
    assert_like_litert(model, np.arange(6, dtype=np.float32), np.int32([3, 2]))


def test_a_given_shape_is_the_declared_one_where_it_must_be_fixed():
    model = ModelBuilder()
    given = apply(model, "RESHAPE", model.input(floats(6)), model.input(integers(3)), result=floats(1, 2, 3))
    model.emit(
        "ABS", [apply(model, "SQUEEZE", given, result=floats(2, 3), table=options("Squeeze"))], floats(2, 3)
    )
    with pytest.warns(requant.ModelWarning, match="needs it fixed"):
        assert_like_litert(model, np.arange(6, dtype=np.float32), np.int32([1, 2, 3]))


def test_a_model_that_needs_its_given_shape_is_pickled_and_explained(tmp_path):
    model = ModelBuilder()
    given = apply(model, "RESHAPE", model.input(floats(6)), model.input(integers(2)), result=floats(1, 6))
    model.emit("ADD", [given, model.input(floats(2, 3))], floats(2, 3))
    inputs = [np.ones(6, np.float32), np.int32([2, 3]), np.ones((2, 3), np.float32)]
    assert pickle.loads(pickle.dumps(requant.load(model.build()))).run(inputs)[0].tolist() == [[2] * 3] * 2
    (tmp_path / "model.tflite").write_bytes(model.build())
    assert {each["rule"] for each in requant.explain(tmp_path / "model.tflite", "cpu")["refused"]} == {
        "fixed-shapes"
    }


@pytest.mark.parametrize("start", [[1, 0, 0], [0, 0, -1], [0, 3, 0]])
def test_a_slice_checks_the_start_of_a_whole_axis(start):
    model = ModelBuilder()
    model.emit(
        "SLICE",
        [model.input(floats(2, 4, 3)), model.input(integers(3)), model.integers([2, 2, 3])],
        floats(2, 2, 3),
    )
    x = np.arange(24, dtype=np.float32).reshape(2, 4, 3)
    assert_like_litert(model, x, np.int32([0, 1, 0]))
    with pytest.raises(requant.Error, match="out of range"):
        requant.load(model.build()).run([x, np.int32(start)])


def test_a_slice_follows_its_given_size_and_checks_its_given_start():
    model = ModelBuilder()
    x, start, size = (model.input(spec) for spec in (floats(3), integers(1), integers(1)))
    model.emit("SLICE", [x, model.integers([0]), size], floats(1))
    model.emit("SLICE", [x, start, model.integers([3])], floats(3))
    run = requant.load(model.build()).run
    assert run([np.float32([4, 5, 6]), np.int32([0]), np.int32([2])])[0].tolist() == [4, 5]
    with pytest.raises(requant.Error, match="out of range"):
        run([np.float32([4, 5, 6]), np.int32([2]), np.int32([2])])


def test_ranges_of_floats_are_as_long_as_in_litert():
    model = ModelBuilder()
    model.emit("ABS", [model.input(floats(1))], floats(1))
    for end in range(1, 21):
        model.emit("RANGE", [model.constant(floats(), each) for each in (0, end / 10, 0.1)], floats(1))
        model.graph.tensors[-1].shapeSignature = [-1]
    x = [np.float32([1])]
    assert list(map(len, requant.load(model.build()).run(x))) == list(map(len, run_litert(model.build(), x)))


def test_a_fault_in_a_branch_that_is_not_taken_does_not_matter():
    model = ModelBuilder()
    model.graph.outputs = add_if(
        model,
        model.input(Spec("bool", [])),
        [model.integers([1, 2]), model.integers(5)],
        [integers()],
        lambda graph, table, index: [apply(graph, "GATHER", table, index, result=integers())],
        lambda graph, _, index: [apply(graph, "ADD", index, index)],
    )
    assert_like_litert(model, np.array(False))


def test_a_dense_layer_without_a_declared_shape_keeps_its_axes():
    model = ModelBuilder()
    x = opened(model, model.input(floats(1, 4)))
    weights = model.constant(floats(1, 4), [1] * 4)
    model.graph.outputs = [apply(model, "FULLY_CONNECTED", x, weights, -1, result=floats())]
    assert_like_litert(model, np.ones((1, 4), np.float32))


@pytest.mark.parametrize("count", [1, 2, 7, 8, 1100])
def test_buckets_are_found_among_any_number_of_boundaries(count):
    x = np.float32([*np.arange(-2, 2 * count + 2), np.inf, -np.inf, np.nan])
    model = ModelBuilder()
    boundaries = options("Bucketize", boundaries=[2 * (i - i % 5 // 4) for i in range(count)])
    model.emit("BUCKETIZE", [model.input(floats(x.size))], integers(x.size), boundaries)
    assert_like_litert(model, x)


def test_a_bitwise_body_is_not_taken_for_a_minimum():
    model = ModelBuilder()
    body = subgraph(
        model, [integers(), integers()], lambda graph, a, b: [apply(graph, "STABLEHLO_AND", a, b)]
    )
    numbers = {"insertedWindowDims": [0], "scatterDimsToOperandDims": [0], "indexVectorDim": 1}
    table = options("StablehloScatter", updateComputationSubgraphIndex=body, **numbers)
    operands = [model.input(integers(2)), model.integers([[0]]), model.integers([3])]
    model.emit("STABLEHLO_SCATTER", operands, integers(2), table)
    with pytest.raises(requant.Error, match="a body other than"):
        requant.load(model.build())


def test_a_bias_with_scales_in_blocks_is_refused():
    model = ModelBuilder()
    bias = model.constant(Spec("int32", [8]), [1] * 8)
    blocks = schema.BlockwiseQuantizationT(
        scales=model.constant(floats(2), [1, 1]), zeroPoints=-1, blockSize=4
    )
    model.graph.tensors[bias].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization, details=blocks
    )
    weights = model.constant(Spec("int8", [8, 2], [1.0] * 8), [1] * 16)
    model.emit(
        "FULLY_CONNECTED", [model.input(Spec("int8", [1, 2], 1.0)), weights, bias], Spec("int8", [1, 8], 1.0)
    )
    with pytest.raises(requant.Error, match="scales in blocks"):
        requant.load(model.build())


def test_a_repaired_file_keeps_a_change_of_scale_that_moves_no_byte(tmp_path):
    model = ModelBuilder()
    x = model.input(Spec("int8", [1, 2, 2, 2], 0.1, 0))
    mean = apply(
        model,
        "MEAN",
        x,
        model.integers([1, 2]),
        result=Spec("int8", [1, 2], 0.05, 0),
        table=options("Reducer"),
    )
    model.emit("CAST", [mean], Spec("int8", [1, 2], 0.5, 3))
    (tmp_path / "in.tflite").write_bytes(model.build())
    requant.convert(tmp_path / "in.tflite", tmp_path / "out.tflite", target="nnapi:30")
    inputs = [5 * np.arange(8, dtype=np.int8).reshape(1, 2, 2, 2)]
    assert requant.load(tmp_path / "out.tflite").run(inputs)[0].tolist() == [[30, 40]]
    assert run_litert((tmp_path / "out.tflite").read_bytes(), inputs)[0].tolist() == [[30, 40]]


def test_bench_makes_room_for_an_output_that_grows_with_the_state(requant_cli, tmp_path):
    model = ModelBuilder()
    variable = handle(model, "count")
    model.input(floats(1))
    (before,) = model.operator("READ_VARIABLE", [variable], [integers()])
    (count,) = model.operator("ADD", [before, model.integers(1000)], [integers()])
    model.operator("ASSIGN_VARIABLE", [variable, count], [])
    model.emit("RANGE", [model.integers(0), count, model.integers(1)], integers(1))
    model.graph.tensors[-1].shapeSignature = [-1]
    (tmp_path / "model.tflite").write_bytes(model.build())
    done = requant_cli("bench", tmp_path / "model.tflite", "--runs", 50, "--json")
    assert json.loads(done.stdout)["runs"] == 50
