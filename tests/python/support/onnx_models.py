"""Building small ONNX models, and running them in ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper, parser

MICROSOFT = "com.microsoft"


def make_model(nodes, inputs, constants=None, outputs=("y",), opset=21):
    """`inputs` maps each name to an example array or a declaration. `outputs` are names or declarations."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        if isinstance(x, np.ndarray)
        else x
        for name, x in inputs.items()
    ]
    results = [helper.make_empty_tensor_value_info(y) if isinstance(y, str) else y for y in outputs]
    weights = [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    graph = helper.make_graph(nodes, "test", declared, results, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def one_node(op, operands, fed=(0,), outputs=1, opset=21, **attributes):
    """A model and its inputs. Operands at `fed` are inputs, None is omitted, and the rest are constants."""
    names = ["" if x is None else f"x{index}" for index, x in enumerate(operands)]
    inputs = {names[index]: np.asarray(operands[index]) for index in fed}
    constants = {name: x for name, x in zip(names, operands, strict=True) if name and name not in inputs}
    results = [f"y{index}" for index in range(outputs)]
    node = helper.make_node(op, names, results, **attributes)
    return make_model([node], inputs, constants, results, opset), inputs


def parsed(nodes, inputs, constants=None, dynamic=(), outputs=("y",), opset=21):
    """`nodes` are in ONNX's textual syntax. The extents of the inputs named in `dynamic` are left open."""
    text = f'<ir_version: 10, opset_import: ["": {opset}]> g () => () {{ {nodes} }}'
    model = make_model(parser.parse_model(text).graph.node, inputs, constants, outputs, opset)
    for port in model.graph.input:
        for axis, dim in enumerate(port.type.tensor_type.shape.dim if port.name in dynamic else ()):
            dim.dim_param = f"{port.name}{axis}"
    return model


def plain_session(model):
    """ONNX Runtime, running every node as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run_in_onnx_runtime(model, inputs):
    return plain_session(model).run(None, inputs)


def assert_like_onnx_runtime(run_model, model, inputs):
    """For float outputs near 1. The two back ends must give the same values."""
    found = run_model(model, inputs, "--threads", 1)
    by_definition = run_model(model, inputs, "--backend", "reference")
    for got, defined, want in zip(found, by_definition, run_in_onnx_runtime(model, inputs), strict=True):
        np.testing.assert_array_equal(got, defined, strict=True)
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-5, strict=True)
