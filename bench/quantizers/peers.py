"""The other quantizers, each with the settings that its manual recommends for accuracy."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from comparison.runtimes import import_onnxruntime
from quantizers.cases import Case

Quantizer = Callable[[Case, Path], None]
# Percentile calibration holds every activation of every sample in memory.
PERCENTILE_SAMPLES = 48


def eight_bit_peers(case: Case) -> dict[str, Quantizer]:
    if case.model.suffix == ".tflite":
        return {"ai-edge-quantizer": _ai_edge}
    peers: dict[str, Quantizer] = {
        "ort-minmax": partial(_ort_static, method="MinMax"),
        "ort-percentile": partial(_ort_static, method="Percentile"),
        # Its manual advises this for a processor without VNNI, where it saturates.
        "ort-reduced": partial(_ort_static, method="Percentile", reduce_range=True),
        "ort-products": partial(_ort_static, method="MinMax", operators=["Conv", "Gemm", "MatMul"]),
        "nncf": partial(_nncf, fast_bias_correction=True),
    }
    if case.is_transformer:
        return peers | {
            "ort-dynamic": _ort_dynamic,
            "ort-dynamic-reduced": partial(_ort_dynamic, reduce_range=True),
        }
    return peers | {"nncf-full-bias": partial(_nncf, fast_bias_correction=False)}


def four_bit_peers(_: Case) -> dict[str, Quantizer]:
    return {
        "ort-nearest": partial(_ort_blocks, k_quant=False),
        "ort-k-quant": partial(_ort_blocks, k_quant=True),
    }


def _ort_static(
    case: Case, output: Path, method: str, operators: list[str] | None = None, reduce_range: bool = False
) -> None:
    import_onnxruntime()
    from onnxruntime import quantization

    samples = case.samples("calibration")
    if method == "Percentile":
        # It also needs samples of one shape, so it gets those of the commonest.
        shapes = [[value.shape for value in sample.values()] for sample in samples]
        usual = max(shapes, key=shapes.count)
        samples = [each for each, shape in zip(samples, shapes, strict=True) if shape == usual][
            :PERCENTILE_SAMPLES
        ]

    class Reader:
        get_next = partial(next, iter(samples), None)

    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder) / "prepared.onnx"
        quantization.quant_pre_process(case.model, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            _from_opset_13(prepared),
            output,
            Reader(),
            per_channel=True,
            reduce_range=reduce_range,
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=operators,
            calibrate_method=quantization.CalibrationMethod[method],
        )


def _from_opset_13(path: Path) -> Any:
    """Scales for each channel need it."""
    import onnx

    model = onnx.load(path)
    opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    return model if opset >= 13 else onnx.version_converter.convert_version(model, 13)


def _ort_dynamic(case: Case, output: Path, reduce_range: bool = False) -> None:
    import_onnxruntime()
    from onnxruntime import quantization

    quantization.quantize_dynamic(
        case.model, output, ["MatMul", "Gemm", "Gather"], per_channel=True, reduce_range=reduce_range
    )


def _ort_blocks(case: Case, output: Path, k_quant: bool) -> None:
    """Blocks of 32 with zero points, as requant's."""
    import_onnxruntime()
    from onnxruntime.quantization import matmul_nbits_quantizer as nbits

    algorithm = nbits.KQuantWeightOnlyQuantConfig() if k_quant else None
    quantizer = nbits.MatMulNBitsQuantizer(
        str(case.model), block_size=32, is_symmetric=False, algo_config=algorithm
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(output))


def _nncf(case: Case, output: Path, fast_bias_correction: bool) -> None:
    # NNCF sends no telemetry where this is set.
    os.environ["NNCF_CI"] = "1"
    import_onnxruntime()
    import nncf
    import onnx

    samples = case.samples("calibration")
    model = nncf.quantize(
        _from_opset_13(case.model),
        nncf.Dataset(samples),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(samples),
        fast_bias_correction=fast_bias_correction,
        model_type=nncf.ModelType.TRANSFORMER if case.is_transformer else None,
    )
    onnx.save(model, output)


def _ai_edge(case: Case, output: Path) -> None:
    """It calibrates through a signature, which older files lack, so the model gets a new one."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_quantizer import quantizer, recipe

    model = schema.ModelT.InitFromPackedBuf(case.model.read_bytes())
    inputs, outputs = (
        [schema.TensorMapT(f"{role}{place}", index) for place, index in enumerate(indices)]
        for role, indices in (("x", model.subgraphs[0].inputs), ("y", model.subgraphs[0].outputs))
    )
    model.signatureDefs = [schema.SignatureDefT(inputs, outputs, "main")]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    samples = [
        {f"x{place}": value for place, value in enumerate(each.values())}
        for each in case.samples("calibration")
    ]
    tool = quantizer.Quantizer(builder.Output(), recipe.static_wi8_ai8())
    output.write_bytes(tool.quantize(tool.calibrate({"main": samples})).quantized_model)
