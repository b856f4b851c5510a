"""Compare a wholly offloaded model with the same file in OpenVINO directly.

    .venv/bin/python bench/openvino_overhead.py MODEL... [--threads N] [--rounds N]

Both sides use the same library, input shapes, thread count and float32 precision, and take turns. requant's
time is that of `requant bench`. OpenVINO's is that of a bare call on a request that already holds its inputs.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


@dataclass
class Times:
    """In milliseconds, for each round."""

    medians: list[float] = field(default_factory=list)
    minima: list[float] = field(default_factory=list)

    def add(self, median: float, minimum: float) -> None:
        self.medians.append(median)
        self.minima.append(minimum)


def import_openvino() -> Any:
    # The package imports its model converter if it can, and the converter sends telemetry.
    for module in ("openvino.tools.ovc", "openvino_telemetry"):
        sys.modules[module] = None  # type: ignore[assignment]
    import openvino

    return openvino


def direct_request(openvino: Any, path: Path, threads: int) -> tuple[Any, list[str]]:
    """A request, and the flags that give requant the same shapes. An open dimension is taken as 1."""
    core = openvino.Core()
    model = core.read_model(path)
    shapes = {
        port.any_name: [dim.get_length() if dim.is_static else 1 for dim in port.partial_shape]
        for port in model.inputs
        if port.partial_shape.is_dynamic
    }
    if shapes:
        model.reshape(shapes)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        # Pinning would also bind the command, which this process starts.
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    for tensor in request.input_tensors:
        tensor.data[...] = 1
    return request, [f"--shape={name}={','.join(map(str, shape))}" for name, shape in shapes.items()]


def time_directly(request: Any, runs: int) -> tuple[float, float]:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        request.infer(share_outputs=True)
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times), min(times)


def time_offloaded(command: list[str]) -> tuple[float, float]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    report = json.loads(done.stdout)
    return report["median_ms"], report["min_ms"]


def table_row(name: str, threads: int, direct: Times, offloaded: Times) -> str:
    theirs, ours = statistics.median(direct.medians), statistics.median(offloaded.medians)
    fastest = min(offloaded.minima) / min(direct.minima)
    return f"| {name} | {threads} | {theirs:.2f} | {ours:.2f} | {ours / theirs:.3f} | {fastest:.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--requant", type=Path, default=ROOT / "build/bin/requant")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--runs", type=int, default=100, help="in each round, on each side")
    options = parser.parse_args()

    openvino = import_openvino()
    print("| Model | Threads | OpenVINO, ms | Through requant, ms | Ratio | Ratio of the fastest runs |")
    print("| --- | --- | --- | --- | --- | --- |")
    for path in options.models:
        request, shapes = direct_request(openvino, path, options.threads)
        command = [
            *(str(options.requant), "bench", str(path), *shapes, "--json", f"--runs={options.runs}"),
            *("--backend=openvino", "--no-fallback", f"--threads={options.threads}"),
            f"--option=library={Path(openvino.__file__).parent}",
        ]
        direct, offloaded = Times(), Times()
        for _ in range(options.rounds):
            direct.add(*time_directly(request, options.runs))
            offloaded.add(*time_offloaded(command))
        name = path.parent.name if path.stem == "model" else path.stem
        print(table_row(name, options.threads, direct, offloaded), flush=True)


if __name__ == "__main__":
    main()
