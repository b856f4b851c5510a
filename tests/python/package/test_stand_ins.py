"""Holds requant.onnxruntime and requant.litert to the real modules: most tests here run against both."""

import os
import queue
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from ai_edge_litert import interpreter as real_litert

import requant
from support.stateful_models import svdf
from support.subgraphs import apply, shared_variable
from support.tflite_models import ModelBuilder, RandomModel, Spec

MODEL = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["": 17], producer_name: "maker", domain: "org.example", model_version: 3,
 doc_string: "About it", metadata_props: ["alphabet": "aé"]>
pair (float[N, 3] x, int64[?] picks) => (float[N, 3] y, float[?, 3] rows, float[2, 3] fixed)
  <float[3] b = {1, 2, 3}, int64[2] shape = {2, 3}> {
  y = Add(x, b)  rows = Gather(y, picks)  fixed = Reshape(rows, shape)
}""").SerializeToString()
X = np.arange(12, dtype=np.float32).reshape(4, 3)
FEED = {"x": X, "picks": np.int64([3, 0])}
Y = X + np.float32([1, 2, 3])


@pytest.fixture(params=[onnxruntime, requant.onnxruntime], ids=["real", "ours"])
def ort(request):
    request.param.disable_telemetry_events()
    return request.param


@pytest.fixture
def errors(ort):
    return ort.capi.onnxruntime_pybind11_state


@pytest.fixture
def session(ort):
    return ort.InferenceSession(MODEL, providers=["CPUExecutionProvider"])


def test_a_session_describes_its_model(ort, session):
    assert [(each.name, each.type, each.shape) for each in session.get_inputs() + session.get_outputs()] == [
        ("x", "tensor(float)", ["N", 3]),
        ("picks", "tensor(int64)", [None]),
        ("y", "tensor(float)", ["N", 3]),
        ("rows", "tensor(float)", [None, 3]),
        ("fixed", "tensor(float)", [2, 3]),
    ]
    about = session.get_modelmeta()
    assert (about.producer_name, about.graph_name, about.domain) == ("maker", "pair", "org.example")
    assert (about.description, about.version, about.custom_metadata_map) == (
        "About it",
        3,
        {"alphabet": "aé"},
    )
    assert session.get_providers() == ["CPUExecutionProvider"] == ort.get_available_providers()[-1:]
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert (ort.get_device(), ort.__version__, session.end_profiling()) == (
        "CPU",
        onnxruntime.__version__,
        "",
    )


def test_a_run_gives_the_chosen_outputs(ort, session):
    everything = [Y, Y[[3, 0]], Y[[3, 0]]]
    for names in None, []:
        np.testing.assert_equal(session.run(names, FEED), everything)
    np.testing.assert_equal(session.run(["rows", "y"], FEED), [everything[1], Y])
    for x in X.tolist(), np.asfortranarray(X), ort.OrtValue.ortvalue_from_numpy(X):
        np.testing.assert_array_equal(session.run(["y"], {**FEED, "x": x})[0], Y, strict=True)


def test_bad_runs_raise_the_same_types(ort, session, errors):
    stopped = ort.RunOptions()
    stopped.terminate = True
    for kind, arguments in [
        (ValueError, (None, {"x": X})),
        (errors.InvalidArgument, (["nothing"], FEED)),
        (errors.InvalidArgument, (None, {**FEED, "more": X})),
        (errors.InvalidArgument, (None, {**FEED, "x": X.astype(np.float64)})),
        (errors.InvalidArgument, (None, {**FEED, "x": X[0]})),
        (errors.InvalidArgument, (None, {**FEED, "x": X[:, :2]})),
        (RuntimeError, (None, {**FEED, "picks": 3})),
        (errors.Fail, (None, {**FEED, "picks": np.int64([1])})),
        (errors.Fail, (None, FEED, stopped)),
    ]:
        with pytest.raises(kind):
            session.run(*arguments)


def test_bad_models_raise_the_same_types(ort, errors, tmp_path):
    for kind, source in [
        (errors.NoSuchFile, tmp_path / "missing.onnx"),
        (errors.InvalidProtobuf, b"<html>"),
        (errors.InvalidProtobuf, MODEL[:150]),
        (errors.InvalidGraph, MODEL.replace(b"Gather", b"Gathor")),
        (TypeError, 3),
    ]:
        with pytest.raises(kind):
            ort.InferenceSession(source)


def test_a_subclass_with_options_and_providers(ort, errors, tmp_path):
    class Doubling(ort.InferenceSession):
        def __init__(self, path, **arguments):
            super().__init__(path, **arguments)
            self._model = self._inputs = None

        def run(self, names, feed):
            return [2 * output for output in super().run(names, feed)]

    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    options.add_free_dimension_override_by_name("N", 4)
    options.add_free_dimension_override_by_name("absent", 9)
    (path := tmp_path / "m.onnx").write_bytes(MODEL)
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = Doubling(
            path, sess_options=options, providers=[("CUDAExecutionProvider", {"device_id": 0})]
        )
    session.set_providers(["CPUExecutionProvider"])
    assert (session._model_path, session.get_inputs()[0].shape) == (str(path), [4, 3])
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "1"
    np.testing.assert_equal(session.run(["y"], FEED), [2 * Y])
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {**FEED, "x": np.vstack([X, X])})


def test_the_defaults_of_the_options_are_the_same():
    for name in "SessionOptions", "RunOptions":
        real, ours = getattr(onnxruntime, name)(), getattr(requant.onnxruntime, name)()
        fields = [field for field in dir(real) if field[0] != "_" and not callable(getattr(real, field))]
        for field in fields:
            value = getattr(real, field)
            assert getattr(ours, field) == getattr(value, "value", value), field


def test_bound_memory_is_read_and_written_at_each_run(ort, session):
    x, y = X.copy(), np.zeros_like(X)
    picks, fixed = (
        ort.OrtValue.ortvalue_from_numpy(np.int64([3, 0])),
        ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32),
    )
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_input("picks", picks)
    binding.bind_output("rows")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    binding.bind_ortvalue_output("fixed", fixed)
    for step in 0, 1:
        x += step
        picks.update_inplace(np.int64([step, 2]))
        session.run_with_iobinding(binding)
        rows = Y[[step, 2]] + step
        np.testing.assert_equal([y, fixed.numpy()], [Y + step, rows])
        np.testing.assert_equal(binding.copy_outputs_to_cpu(), [rows, y, rows])
    value = binding.get_outputs()[1]
    assert (value.shape(), value.data_type(), value.element_type()) == ([4, 3], "tensor(float)", 1)
    assert (value.data_ptr(), value.device_name()) == (y.ctypes.data, "cpu")
    binding.bind_cpu_input("x", X[:3])
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    with pytest.raises(RuntimeError):
        ort.OrtValue.ortvalue_from_numpy(X, "cuda")


def test_runs_on_values_and_in_the_background(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(MODEL, options)
    values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in FEED.items()}
    np.testing.assert_equal(session.run_with_ort_values(["y"], values)[0].numpy(), Y)
    answers = queue.Queue()
    session.run_async(["y"], FEED, lambda *answer: answers.put(answer), "mine")
    np.testing.assert_equal(answers.get(timeout=60), ([Y], "mine", ""))


def test_options_that_would_change_results_are_refused():
    ours = requant.onnxruntime
    for attempt in [
        lambda: ours.SessionOptions().add_session_config_entry("session.set_denormal_as_zero", "1"),
        lambda: ours.SessionOptions().add_initializer("b", ours.OrtValue.ortvalue_from_numpy(X[0])),
        lambda: ours.SessionOptions().register_custom_ops_library("custom.so"),
        lambda: ours.InferenceSession(MODEL, ours.SessionOptions(optimized_model_filepath="out.onnx")),
        lambda: ours.RunOptions().add_active_adapter(None),
    ]:
        with pytest.raises(ours.capi.onnxruntime_pybind11_state.NotImplemented, match="cannot honour"):
            attempt()


@pytest.fixture(params=[real_litert, requant.litert], ids=["real", "ours"])
def interpreter_of(request):
    """With the reference kernels, whose bytes are requant's."""
    module = request.param
    kernels = module.OpResolverType.BUILTIN_REF
    return lambda **source: module.Interpreter(**source, experimental_op_resolver_type=kernels)


def doubling(signature=None):
    """Its input is tensor 1, so that an index is not a position."""
    model = ModelBuilder()
    two = model.constant(Spec("float32", [1]), [2])
    x = model.input(Spec("float32", [1, 3]))
    model.graph.outputs = [apply(model, "MUL", x, two, result=Spec("float32", [1, 3]))]
    model.graph.tensors[x].shapeSignature = signature
    return model.build()


def test_the_details_of_tensors_are_the_same(digits):
    for content in (digits / "digits.tflite").read_bytes(), doubling([-1, 3]):
        real, ours = (module.Interpreter(model_content=content) for module in (real_litert, requant.litert))
        for method in "get_input_details", "get_output_details", "get_tensor_details", "get_signature_list":
            assert repr(getattr(ours, method)()) == repr(getattr(real, method)())


def test_an_interpreter_classifies(interpreter_of, digits):
    interpreter = interpreter_of(model_path=str(digits / "digits.tflite"), num_threads=1)
    (x,), (y,) = interpreter.get_input_details(), interpreter.get_output_details()
    seven = np.fromfile(digits / "seven.bin", x["dtype"]).reshape(x["shape"])
    interpreter.allocate_tensors()
    interpreter.tensor(x["index"])()[0] = seven[0]
    interpreter.invoke()
    scores = interpreter.get_tensor(y["index"])
    interpreter.set_tensor(x["index"], seven.transpose(0, 2, 1, 3))
    interpreter.invoke()
    assert scores.argmax() == 7 and not np.array_equal(interpreter.tensor(y["index"])(), scores)


@pytest.mark.parametrize("signature", [None, [-1, 3]])
def test_resizing(interpreter_of, signature):
    interpreter = interpreter_of(model_content=doubling(signature))
    for x in X, X[:1], X[:2, :2]:
        interpreter.resize_tensor_input(1, x.shape, strict=bool(signature) and x is X)
        interpreter.allocate_tensors()
        assert interpreter.get_output_details()[0]["shape"].tolist() == list(x.shape)
        interpreter.set_tensor(1, x)
        interpreter.invoke()
        np.testing.assert_equal([interpreter.get_tensor(index) for index in range(3)], [[2], x, 2 * x])


def test_misuse_raises_the_same_types(interpreter_of, tmp_path):
    interpreter = interpreter_of(model_content=doubling([-1, 3]))
    for kind, attempt in [
        (ValueError, interpreter_of),
        (ValueError, lambda: interpreter_of(model_path=str(tmp_path / "missing"))),
        (ValueError, lambda: interpreter_of(model_content=MODEL)),
        (ValueError, lambda: interpreter_of(model_content=doubling(), num_threads=0)),
        (ValueError, lambda: interpreter.set_tensor(1, X[:1])),
        (ValueError, lambda: interpreter.get_tensor(2)),
        (RuntimeError, interpreter.invoke),
        (ValueError, lambda: interpreter.allocate_tensors() or interpreter.set_tensor(1, X)),
        (ValueError, lambda: interpreter.set_tensor(1, np.ones((1, 3)))),
        (ValueError, lambda: interpreter.get_tensor(99)),
        (ValueError, interpreter.get_signature_runner),
        (RuntimeError, lambda: interpreter.resize_tensor_input(1, [1, 4], strict=True)),
        (RuntimeError, lambda: interpreter.resize_tensor_input(1, [2, 3]) or interpreter.invoke()),
    ]:
        with pytest.raises(kind):
            attempt()


def test_signatures_share_their_resource_variables(interpreter_of):
    interpreter = interpreter_of(model_content=shared_variable().build())
    assert interpreter.get_signature_list()["scale"] == {"inputs": ["offset", "x"], "outputs": ["y", "z"]}
    run = SimpleNamespace(**{key: interpreter.get_signature_runner(key) for key in ("add", "scale", "mix")})
    ones = np.ones(4, np.float32)
    np.testing.assert_equal(run.add(x=ones), {"total": [2, 3, 4, 5]})
    interpreter.reset_all_variables()
    np.testing.assert_equal(run.scale(x=ones, offset=ones), {"y": [2, 3, 4, 5], "z": [1, 2, 3, 4]})
    assert run.mix(rows=X.T.copy())["mixed"].shape == (3, 64)
    assert run.mix.get_output_details()["mixed"]["shape"].tolist() == [3, 64]
    for inputs in {}, {"y": ones}, {"x": np.ones(4)}:
        with pytest.raises(ValueError):
            run.add(**inputs)


def test_variable_tensors_last_until_they_are_reset(interpreter_of):
    model = RandomModel(3)
    svdf(model, "float32", "float32", "float32")
    interpreter = interpreter_of(model_content=model.build())
    (x,), (y,) = interpreter.get_input_details(), interpreter.get_output_details()

    def step():
        interpreter.allocate_tensors()
        interpreter.set_tensor(x["index"], np.ones(x["shape"], np.float32))
        interpreter.invoke()
        return interpreter.get_tensor(y["index"]).tolist()

    first, second = step(), step()
    interpreter.reset_all_variables()
    assert first != second and [step(), step()] == [first, second]


def test_install_redirects_the_imports():
    script = """
import importlib.util, warnings, requant
warnings.simplefilter("error")
for _ in range(2):
    requant.onnxruntime.install()
    requant.litert.install()
import onnxruntime, tflite_runtime.interpreter as tflite
from ai_edge_litert.interpreter import Interpreter
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
assert onnxruntime is requant.onnxruntime and importlib.util.find_spec("onnxruntime")
assert tflite.Interpreter is Interpreter is requant.litert.Interpreter
assert issubclass(InvalidArgument, requant.Error)
"""
    late = "import requant, ai_edge_litert; requant.litert.install()"
    environment = os.environ | {"PYTHONPATH": os.path.dirname(requant.__path__[0])}
    early, late = (
        subprocess.run([sys.executable, "-c", text], env=environment, capture_output=True, text=True)
        for text in (script, late)
    )
    assert early.returncode == 0, early.stderr
    assert "ai_edge_litert was imported before install()" in late.stderr


def test_inputs_may_differ_on_a_dimension_that_they_share_by_name(ort):
    text = "g (float[N, 3] x, float[N, 3] z) => (float[?, 3] y) { y = Concat<axis = 0>(x, z) }"
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text)
    session = ort.InferenceSession(model.SerializeToString())
    for rows in (4, 2, 4):
        np.testing.assert_array_equal(session.run(None, {"x": X, "z": Y[:rows]})[0], np.vstack([X, Y[:rows]]))


def test_a_branch_that_fixed_extents_rule_out_stays_out_when_names_differ(ort):
    text = """g (float[N, 3] x, float[N, 3] z) => (float[?, 3] y, float[?, 3] w)
        <int64 one = {1}, int64 three = {3}> {
        w = Concat<axis = 0>(x, z) s = Shape(x) width = Gather(s, one) c = Equal(width, three)
        y = If(c)<then_branch = a() => (float[?, 3] p) { p = Neg(x) },
                  else_branch = b() => (float[?, 3] q) { q = RandomUniformLike(x) }> }"""
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text)
    session = ort.InferenceSession(model.SerializeToString())
    np.testing.assert_array_equal(session.run(None, {"x": X, "z": Y[:4]})[0], -X)


def test_details_can_be_asked_for_any_number_of_times():
    model = ModelBuilder()
    x = model.input(Spec("float32", [1]))
    for _ in range(4000):
        x = apply(model, "ABS", x)
    model.graph.outputs = [x]
    interpreter = requant.litert.Interpreter(model_content=model.build())
    assert [len(interpreter.get_tensor_details()) for _ in range(3)] == [4001] * 3
