"""Compressing the constants of a model that is being built, in either of TFLite Micro's containers.

It shares nothing with requant's writer, and shuffles its tables, which that never does.
"""

import copy
from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.tflite_models import ModelBuilder, RandomModel, Spec

CONTAINERS = ("decode", "metadata")


@dataclass
class Encoded:
    """A tensor of `graph` as indices into tables. A test may spoil any field before `store` writes it."""

    graph: ModelBuilder
    tensor: int
    bits: int
    entries: int
    indices: bytes
    tables: bytes
    method: int = 0
    version: int = 1
    method_version: int = 1


def add_buffer(model: ModelBuilder, data: bytes) -> int:
    buffer = schema.BufferT()
    buffer.data = np.frombuffer(data, np.uint8)
    model.model.buffers.append(buffer)
    return len(model.model.buffers) - 1


def pack_indices(indices: np.ndarray, bits: int) -> bytes:
    return np.packbits(
        np.unpackbits(indices.astype(np.uint8).reshape(-1, 1), axis=1)[:, 8 - bits :]
    ).tobytes()


def coarsen(model: RandomModel, tensor: int, bits: int, graph: ModelBuilder | None = None) -> Encoded:
    """Redraws a constant from a few of its own values, leaves it plain, and returns its encoding."""
    graph = graph or model
    spec, stored = graph.specs[tensor], graph.graph.tensors[tensor]
    values = np.frombuffer(model.model.buffers[stored.buffer].data.tobytes(), spec.element)
    count = 1 if spec.scale is None else np.size(spec.scale)
    entries = model.pick(2**bits, model.between(1, 2**bits))
    tables = model.rng.choice(values, (count, entries))
    indices = model.rng.integers(entries, size=spec.shape)
    channels = np.indices(spec.shape)[spec.axis] if count > 1 else 0
    stored.buffer = add_buffer(model, tables[channels, indices].tobytes())
    return Encoded(graph, tensor, bits, entries, pack_indices(indices, bits), tables.tobytes())


def listing(model: ModelBuilder, encoded: list[Encoded], version: int) -> bytes:
    out = flatbuffers.Builder()

    def table_with_list(field, tables):
        out.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            out.PrependUOffsetTRelative(table)
        vector = out.EndVector()
        out.StartObject(field + 1)
        out.PrependUOffsetTRelativeSlot(field, vector, 0)
        if field == 1:
            out.PrependUint32Slot(0, version, 1)
        return out.EndObject()

    def entry(item):
        out.StartObject(3)
        out.PrependInt32Slot(0, item.tensor, 0)
        out.PrependUint32Slot(1, add_buffer(model, item.tables), 0)
        out.PrependUint8Slot(2, item.bits, 0)
        return out.EndObject()

    lists = [
        [entry(item) for item in encoded if item.graph.graph is graph] for graph in model.model.subgraphs
    ]
    while not lists[-1]:
        lists.pop()
    out.Finish(table_with_list(1, [table_with_list(0, entries) for entries in lists]))
    return bytes(out.Output())


def add_metadata(model: ModelBuilder, name: str, data: bytes) -> None:
    entry = schema.MetadataT()
    entry.name, entry.buffer = name, add_buffer(model, data)
    model.model.metadata = [*(model.model.metadata or []), entry]


def insert_decodes(item: Encoded) -> None:
    """The tensor becomes the result of a DECODE in front of its first reader. Later readers get their own."""
    graph = item.graph
    header = bytes([item.method, item.version, 0, 0, item.method_version, item.bits, item.entries]) + bytes(9)
    parts = [np.frombuffer(data, np.uint8) for data in (item.indices, header + item.tables)]
    inputs = [graph.constant(Spec("uint8", part.shape), part) for part in parts]
    graph.graph.tensors[item.tensor].buffer = 0
    operators = graph.graph.operators
    for count, reader in enumerate([op for op in operators if item.tensor in op.inputs]):
        (result,) = graph.operator("TFLM_DECODE", inputs, [graph.specs[item.tensor]])
        graph.graph.tensors[result] = copy.copy(graph.graph.tensors[item.tensor])
        decode = operators.pop()
        decode.outputs = [result if count else item.tensor]
        reader.inputs = [decode.outputs[0] if index == item.tensor else index for index in reader.inputs]
        operators.insert(operators.index(reader), decode)


def store(model: ModelBuilder, encoded: list[Encoded], container: str) -> None:
    if container == "decode":
        for item in encoded:
            insert_decodes(item)
        return
    for item in encoded:
        item.graph.graph.tensors[item.tensor].buffer = add_buffer(model, item.indices)
    add_metadata(model, "COMPRESSION_METADATA", listing(model, encoded, encoded[0].version))


def constants_of(model: ModelBuilder) -> list[int]:
    """Those of the types that can be compressed."""
    elements = ("int8", "int16", "int32", "int64", "float32", "bool")
    tensors = enumerate(model.graph.tensors)
    return [i for i, tensor in tensors if tensor.buffer and model.specs[i].element in elements]


def by_name(report):
    return {tensor["name"]: tensor for tensor in report["tensors"]}
