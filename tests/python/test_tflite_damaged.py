"""A damaged TFLite file is run or refused. It never ends in a signal or a hang."""

import os
import random

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from compressed_models import CONTAINERS, coarsen, constants_of, store
from stateful_models import lstm, svdf
from tflite_cases import CASES
from tflite_models import RandomModel

ODD_INTEGERS = (0, 1, -1, -2, 2, 3, 7, 255, 2**31 - 1, -(2**31))
ODD_REALS = (0, -1, 1e-38, 1e-20, 1e20, 3e38, float("inf"), float("nan"))


STATEFUL_LAYERS = (
    lambda model: lstm(model, "int8", "int8"),
    lambda model: lstm(model, "float32", "int8", extras=True),
    lambda model: svdf(model, "int8", "int8", "int16"),
    lambda model: svdf(model, "float32", "int8", "int8"),
)


def spoil_bytes(builder, rng):
    data = bytearray(builder.build())
    if rng.random() < 0.2:
        return bytes(data[: rng.randrange(len(data))])
    for _ in range(rng.randint(1, 3)):
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return bytes(data)


def spoil_list(values, rng, choices):
    """Changes, drops or adds one entry."""
    values = list(values)
    at = rng.randint(0, len(values))
    values[at : at + rng.randint(0, 1)] = rng.choice([[], [rng.choice(choices)], [rng.choice(choices)]])
    return values


def spoil_fields(builder, rng):
    """Leaves the container sound, so that the damage reaches the translators and the operators."""
    op = rng.choice(builder.graph.operators)
    for _ in range(rng.randint(1, 2)):
        tensor = rng.choice(builder.graph.tensors)
        part = rng.choice(["shape", "type", "scale", "data", "data", "options", "wiring", "code"])
        if part == "shape":
            tensor.shape = spoil_list(tensor.shape, rng, ODD_INTEGERS[:-2])
        elif part == "type":
            tensor.type = rng.randrange(22)
        elif part == "scale" and tensor.quantization:
            tensor.quantization.scale = spoil_list(tensor.quantization.scale, rng, ODD_REALS)
        elif part == "data" and tensor.buffer and builder.model.buffers[tensor.buffer].data.size % 4 == 0:
            words = builder.model.buffers[tensor.buffer].data.view(np.int32).copy()
            words[rng.randrange(words.size)] = rng.choice(ODD_INTEGERS)
            builder.model.buffers[tensor.buffer].data = words.view(np.uint8)
        elif part == "options" and op.builtinOptions and vars(op.builtinOptions):
            name, value = rng.choice(sorted(vars(op.builtinOptions).items()))
            if isinstance(value, bool):
                setattr(op.builtinOptions, name, not value)
            elif isinstance(value, int | float):
                odd = rng.choice(ODD_REALS if isinstance(value, float) else ODD_INTEGERS[:-3])
                setattr(op.builtinOptions, name, odd)
        elif part == "wiring":
            side = rng.choice(["inputs", "outputs"])
            setattr(op, side, spoil_list(getattr(op, side), rng, range(-1, len(builder.graph.tensors))))
        elif part == "code":
            code = builder.model.operatorCodes[0]
            code.builtinCode, code.deprecatedBuiltinCode = rng.randrange(schema.BuiltinOperator.SIGN), 0
    return builder.build()


def damaged_model(spoil, seed):
    rng = random.Random(seed)
    builder = RandomModel(seed)
    add = rng.choice(STATEFUL_LAYERS) if seed % 8 == 0 else rng.choice(CASES).add
    add(builder)
    if seed % 4 == 1 and (constants := constants_of(builder)):
        store(
            builder,
            [coarsen(builder, tensor, rng.randint(1, 7)) for tensor in constants],
            rng.choice(CONTAINERS),
        )
    return spoil(builder, rng), builder.feeds


@pytest.mark.parametrize(("spoil", "count"), [(spoil_bytes, 100), (spoil_fields, 300)])
def test_damaged_file_is_run_or_refused(spoil, count, requant_cli, tmp_path):
    statuses = []
    for seed in range(count):
        model, feeds = damaged_model(spoil, seed)
        (tmp_path / "model.tflite").write_bytes(model)
        arguments = []
        for index, feed in enumerate(feeds):
            np.save(tmp_path / f"{index}.npy", feed)
            arguments += ["-i", tmp_path / f"{index}.npy"]
        done = requant_cli("run", tmp_path / "model.tflite", *arguments)
        assert done.returncode in (0, 1), f"seed {seed}: exit status {done.returncode}: {done.stderr}"
        assert done.returncode == 0 or done.stderr.strip(), f"seed {seed}: refused without a message"
        assert "Sanitizer" not in done.stderr, f"seed {seed}: {done.stderr}"
        statuses.append(done.returncode)
    assert set(statuses) == {0, 1}


@pytest.mark.parametrize("spoil", [spoil_bytes, spoil_fields])
def test_damaged_compressed_file_is_read_and_compressed_or_refused(spoil, requant_cli, tmp_path):
    products = [case for case in CASES if "CONV" in case.operator or case.operator == "FULLY_CONNECTED"]
    statuses = set()
    for seed in range(int(os.environ.get("REQUANT_DAMAGED_FILES", "40"))):
        rng, builder = random.Random(seed), RandomModel(seed)
        rng.choice([case for case in products if "int4" not in case.name and case.element != "uint8"]).add(
            builder
        )
        store(
            builder, [coarsen(builder, constants_of(builder)[-1], rng.randint(1, 7))], rng.choice(CONTAINERS)
        )
        (tmp_path / "model.tflite").write_bytes(spoil(builder, rng))
        np.save(tmp_path / "data.npy", np.stack(builder.feeds[:1] * 2))
        flags = ["-o", tmp_path / "out.tflite", "--bits", 1, "--data", tmp_path / "data.npy", "--threads", 1]
        for command in (["inspect"], ["compress", *flags]):
            done = requant_cli(*command, tmp_path / "model.tflite")
            assert done.returncode in (0, 1), f"seed {seed}: exit status {done.returncode}: {done.stderr}"
            assert "Sanitizer" not in done.stderr, f"seed {seed}: {done.stderr}"
            statuses.add(done.returncode)
    assert statuses == {0, 1}
