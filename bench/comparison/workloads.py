"""Whole jobs on inputs of changing shape, such as embedding sentences or decoding a text.

Each runtime loads the models afresh for every round, so the first run of every shape counts. Its threads end
with the round, so the runtimes can take turns in one process.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comparison.cases import Arrays
from comparison.runtimes import OURS, import_onnxruntime

PEER = "ONNX Runtime"
FEWEST_ROUNDS = 3
MOST_ROUNDS = 9
SHORTEST_JUDGED_RUN = 0.002

Run = Callable[[Arrays], Arrays]
"""Runs a model on those of the arrays that it takes, and gives its outputs by name."""


@dataclass(frozen=True)
class Workload:
    """`play` does the whole job with a `Run` for each model. Integers in its result must match exactly."""

    models: list[Path]
    play: Callable[..., list[NDArray[Any]]]


@dataclass
class WorkloadResult:
    name: str
    load_ms: dict[str, float] = field(default_factory=dict)
    run_ms: dict[str, float] = field(default_factory=dict)
    agreement: str = ""
    new_shape_ratios: tuple[float, float] | None = None  # the median and the worst
    failure: str | None = None

    @property
    def speedup(self) -> float | None:
        return self.run_ms[PEER] / self.run_ms[OURS] if self.run_ms else None


def load_in_requant(path: Path, threads: int = 1) -> Run:
    import requant

    model = requant.load(path, threads)
    inputs, outputs = ([port.name for port in ports] for ports in (model.inputs, model.outputs))
    return lambda feeds: dict(zip(outputs, model.run([feeds[name] for name in inputs]), strict=True))


def load_in_onnxruntime(path: Path, threads: int = 1, exact: bool = False) -> Run:
    """Unless it is `exact`, its 8-bit products saturate on a processor without VNNI."""
    ort = import_onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    inputs, outputs = (
        [port.name for port in ports] for ports in (session.get_inputs(), session.get_outputs())
    )
    return lambda feeds: dict(
        zip(outputs, session.run(outputs, {name: feeds[name] for name in inputs}), strict=True)
    )


LOADERS: Mapping[str, Callable[[Path, int], Run]] = {OURS: load_in_requant, PEER: load_in_onnxruntime}


@dataclass(frozen=True)
class _Round:
    load_seconds: float
    run_seconds: list[float]
    called_models: list[int]
    results: list[NDArray[Any]]


def _play(workload: Workload, runtime: str, threads: int = 1, repeats: int = 1) -> _Round:
    """Only the calls of the models are timed. Each is made `repeats` times in a row."""
    seconds = []
    called = []

    def timed(model: int, run: Run, feeds: Arrays) -> Arrays:
        called.append(model)
        for _ in range(repeats):
            start = time.perf_counter()
            outputs = run(feeds)
            seconds.append(time.perf_counter() - start)
        return outputs

    start = time.perf_counter()
    runs = [partial(timed, i, LOADERS[runtime](path, threads)) for i, path in enumerate(workload.models)]
    return _Round(time.perf_counter() - start, seconds, called, workload.play(*runs))


def _agreement(found: list[NDArray[Any]], wanted: list[NDArray[Any]]) -> str:
    if [each.shape for each in found] != [each.shape for each in wanted]:
        return "other shapes"
    ours, theirs = (np.concatenate([each.ravel() for each in results]) for results in (found, wanted))
    if np.array_equal(ours, theirs):
        return "the same"
    if theirs.dtype.kind != "f":
        return "different"
    noise = np.square(ours - theirs, dtype=np.float64).sum()
    return f"{10 * np.log10(np.square(theirs, dtype=np.float64).sum() / noise):.0f} dB"


def _new_shape_ratios(workload: Workload, rounds: int) -> tuple[float, float] | None:
    """Each call's time over that of the same call made again at once, by the best of each over the rounds.

    The first two calls for each model are left out: they lower it and pack its weights, and a merged decoder
    does so for each of its two branches.
    """
    played = [_play(workload, OURS, repeats=2) for _ in range(rounds)]
    first, again = np.min([each.run_seconds for each in played], axis=0).reshape(-1, 2).T
    called = played[0].called_models
    is_later = np.array([called[:i].count(model) >= 2 for i, model in enumerate(called)])
    ratios = (first / again)[is_later & (again >= SHORTEST_JUDGED_RUN)]
    return (float(np.median(ratios)), float(ratios.max())) if ratios.size else None


def measure_workload(name: str, workload: Workload, seconds: float, threads: int) -> WorkloadResult:
    rounds: dict[str, list[_Round]] = {runtime: [] for runtime in LOADERS}
    end = time.perf_counter() + 5 * seconds
    while len(rounds[OURS]) < (MOST_ROUNDS if time.perf_counter() < end else FEWEST_ROUNDS):
        for runtime, played in rounds.items():
            played.append(_play(workload, runtime, threads))
    wanted = workload.play(*(load_in_onnxruntime(path, exact=True) for path in workload.models))
    result = WorkloadResult(name, agreement=_agreement(rounds[OURS][0].results, wanted))
    for runtime, played in rounds.items():
        result.load_ms[runtime] = 1000 * statistics.median(each.load_seconds for each in played)
        result.run_ms[runtime] = 1000 * statistics.median(sum(each.run_seconds) for each in played)
    if threads == 1:
        result.new_shape_ratios = _new_shape_ratios(workload, len(rounds[OURS]))
    return result
