"""Shows whether loading takes time and memory in proportion to the model.

Each graph has N quantized operators. Its ONNX file is in QDQ form, and so has three or four nodes for each.
Its TFLite file is what `requant convert` makes of that. The figures are the CPU time, user and system, and
the peak resident memory of one whole process.

    python bench/load_scaling.py                      # loading and running once
    python bench/load_scaling.py --commands explain convert compile --sizes 1000 10000
    python bench/load_scaling.py --large-weights      # 2.25 GiB of external weights
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 8

# A child's peak memory starts from its parent's, so a fresh, small interpreter starts the command.
MEASURE = """
import os, sys
silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silence), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status != 0)
"""


class QdqGraph:
    """Its methods take and return the names of dequantized values."""

    def __init__(self, width: int = WIDTH) -> None:
        self.graph = helper.make_graph([], "graph", [], [])
        self.graph.input.append(helper.make_tensor_value_info("x", TensorProto.INT8, [1, width]))
        self.graph.initializer.append(numpy_helper.from_array(np.array(0.05, np.float32), "scale"))
        self.graph.initializer.append(numpy_helper.from_array(np.array(0, np.int8), "zero"))
        self.random = np.random.default_rng(0)
        self.x = self.dequantized("x")

    def node(self, op: str, *inputs: str) -> str:
        name = f"v{len(self.graph.node)}"
        self.graph.node.add(op_type=op, name=name, input=inputs, output=[name])
        return name

    def dequantized(self, integers: str, zero_point: str = "zero") -> str:
        return self.node("DequantizeLinear", integers, "scale", zero_point)

    def rounded(self, value: str) -> str:
        return self.dequantized(self.node("QuantizeLinear", value, "scale", "zero"))

    def weights(self, rows: int, columns: int) -> TensorProto:
        name = f"w{len(self.graph.initializer)}"
        self.graph.initializer.add(name=name, data_type=TensorProto.INT8, dims=[rows, columns])
        weights: TensorProto = self.graph.initializer[-1]
        return weights

    def dense(self, value: str, weights: TensorProto | None = None, zero_point: str = "zero") -> str:
        if weights is None:
            weights = self.weights(WIDTH, WIDTH)
            weights.raw_data = self.random.integers(-127, 128, WIDTH * WIDTH, np.int8).tobytes()
        return self.rounded(self.node("MatMul", value, self.dequantized(weights.name, zero_point)))

    def add(self, a: str, b: str) -> str:
        return self.rounded(self.node("Add", a, b))

    def save(self, outputs: list[str], path: Path) -> None:
        self.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
        model = helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        path.write_bytes(model.SerializeToString())


def chain(graph: QdqGraph, size: int) -> list[str]:
    value = graph.x
    for _ in range(size):
        value = graph.dense(value)
    return [value]


def many_readers(graph: QdqGraph, size: int) -> list[str]:
    total = graph.x
    for _ in range(size // 2):
        total = graph.add(total, graph.dense(graph.x))
    return [total]


def wide_concat(graph: QdqGraph, size: int) -> list[str]:
    joined = graph.node("Concat", *[graph.dense(graph.x) for _ in range(size - 1)])
    graph.graph.node[-1].attribute.append(helper.make_attribute("axis", 1))
    return [graph.rounded(joined)]


def many_alive(graph: QdqGraph, size: int) -> list[str]:
    values = [graph.x]
    for _ in range(size // 2):
        values.append(graph.dense(values[-1]))
    total = values.pop()
    while values:
        total = graph.add(total, values.pop())
    return [total]


def many_outputs(graph: QdqGraph, size: int) -> list[str]:
    return [graph.dense(graph.x) for _ in range(size)]


SHAPES: dict[str, Callable[[QdqGraph, int], list[str]]] = {
    shape.__name__: shape for shape in (chain, many_readers, wide_concat, many_alive, many_outputs)
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"


def measure(*command: str | Path) -> Cost:
    done = subprocess.run(
        [sys.executable, "-S", "-c", MEASURE, *command], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed: {done.stderr}")
    seconds, kibibytes = done.stdout.split()
    return Cost(float(seconds), int(kibibytes) / 1024)


def arguments_of(command: str, model: Path) -> list[str | Path]:
    folder = model.parent
    other_format = ".tflite" if model.suffix == ".onnx" else ".onnx"
    options: dict[str, list[str | Path]] = {
        "run": ["-i", folder / "x.npy", "--threads", "1"],
        "inspect": [],
        "explain": ["--target", "nnapi:30"],
        "convert": ["-o", folder / f"converted{other_format}"],
        "compile": ["-o", folder / "generated"],
    }
    return [command, model, *options[command]]


def measure_graphs(requant: Path, folder: Path, options: argparse.Namespace) -> None:
    np.save(folder / "x.npy", np.ones((1, WIDTH), np.int8))
    print("| Graph | Format | Command |", " | ".join(f"{size:,}" for size in options.sizes), "|")
    print("| --- " * (3 + len(options.sizes)) + "|")
    for shape in options.shapes:
        for size in options.sizes:
            graph = QdqGraph()
            model = folder / f"{size}.onnx"
            graph.save(SHAPES[shape](graph, size), model)
            if "tflite" in options.formats:
                measure(requant, *arguments_of("convert", model))
                (folder / "converted.tflite").rename(model.with_suffix(".tflite"))
        for suffix in options.formats:
            for command in options.commands:
                models = [folder / f"{size}.{suffix}" for size in options.sizes]
                costs = [measure(requant, *arguments_of(command, model)) for model in models]
                print(f"| {shape} | {suffix} | {command} |", " | ".join(map(str, costs)), "|", flush=True)


def measure_large_weights(requant: Path, folder: Path) -> None:
    """The weights are zeros in a sparse file, which takes no room on the disk.

    Their zero point is 1, because packing leaves out weights that stand for 0.
    """
    width = 8192
    np.save(folder / "x.npy", np.ones((1, width), np.int8))
    print("| Weights | Loading and running once |\n| --- | --- |")
    for layers in (4, 36):
        with (folder / "weights").open("wb") as file:
            file.truncate(layers * width * width)
        graph = QdqGraph(width)
        graph.graph.initializer.append(numpy_helper.from_array(np.array(1, np.int8), "one"))
        value = graph.x
        for layer in range(layers):
            weights = graph.weights(width, width)
            weights.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": "weights", "offset": layer * width * width, "length": width * width}
            for key, entry in place.items():
                weights.external_data.add(key=key, value=str(entry))
            value = graph.dense(value, weights, "one")
        graph.save([value], folder / "large.onnx")
        cost = measure(requant, *arguments_of("run", folder / "large.onnx"))
        print(f"| {layers * width * width >> 20:,} MiB | {cost} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requant", type=Path, default=Path(__file__).parents[1] / "build/bin/requant")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--formats", nargs="+", choices=["onnx", "tflite"], default=["onnx", "tflite"])
    commands = ["run", "inspect", "explain", "convert", "compile"]
    parser.add_argument("--commands", nargs="+", choices=commands, default=["run"])
    parser.add_argument("--large-weights", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.large_weights:
            measure_large_weights(options.requant.resolve(), Path(folder))
        else:
            measure_graphs(options.requant.resolve(), Path(folder), options)


if __name__ == "__main__":
    main()
