"""Time whole jobs on inputs of changing shape, in requant and in ONNX Runtime.

The models are downloaded or exported once, into .cache/models. The table goes to the standard output, and
with the JSON into the --output folder. Needs Linux.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

import requant
from comparison import listening_workloads, picture_workloads, speaking_workloads, text_workloads
from comparison.report import markdown_table, processor_name, thread_count
from comparison.runtimes import OURS
from comparison.shape_memory import ShapeMemory, measure_shape_memory
from comparison.sources import Sources
from comparison.workloads import PEER, WorkloadResult, measure_workload

ROOT = Path(__file__).resolve().parents[1]
WORKLOADS = (
    text_workloads.WORKLOADS
    | picture_workloads.WORKLOADS
    | listening_workloads.WORKLOADS
    | speaking_workloads.WORKLOADS
)
MEMORY = "Memory after many shapes"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", action="append", metavar="TEXT", help="keep the jobs with this in their name; repeatable")
    add("--seconds", type=float, default=2, help="a short job is repeated for five times this; default: 2")
    add("--threads", type=int, default=1, help="default: 1, which also times new shapes")
    add("--pictures", type=Path, default=ROOT.parent / "shared/pictures", help="a folder of photographs")
    add("--cache", type=Path, default=ROOT / ".cache/models", help="default: .cache/models")
    add("--output", type=Path, default=ROOT / "build/comparison", help="default: build/comparison")
    return parser.parse_args()


def as_markdown(results: list[WorkloadResult], memory: ShapeMemory | None, threads: int) -> str:
    header = ["Job", OURS, PEER, "Ratio", "Results", "New shape", f"Load, {OURS}", f"Load, {PEER}"]
    rows = [
        [
            row.name,
            *(f"{row.run_ms[runtime]:,.0f}" for runtime in (OURS, PEER)),
            f"{row.speedup:.2f}",
            row.agreement,
            ", ".join(f"{ratio:.2f}" for ratio in row.new_shape_ratios or ()),
            *(f"{row.load_ms[runtime]:,.0f}" for runtime in (OURS, PEER)),
        ]
        for row in results
        if not row.failure
    ]
    parts = [
        f"{processor_name()}; median milliseconds for the whole job, on {thread_count(threads)}.",
        markdown_table(header, rows),
        "New shape is the median and the worst ratio of a run of 2 ms or more to the same run repeated.",
        *(f"{row.name} was not run: {row.failure}" for row in results if row.failure),
    ]
    if memory:
        parts.append(
            f"MiniLM holds {memory.after_all_megabytes:.1f} MB after {memory.shapes:,} shapes, and "
            f"{memory.after_largest_megabytes:.1f} MB after the largest alone."
        )
    return "\n\n".join(parts) + "\n"


def main() -> int:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    arguments = parse_arguments()
    sources = Sources(arguments.cache, arguments.pictures)
    wanted = [
        name
        for name in (*WORKLOADS, MEMORY)
        if not arguments.only or any(text.lower() in name.lower() for text in arguments.only)
    ]
    results = []
    for name in filter(WORKLOADS.__contains__, wanted):
        print(name, file=sys.stderr)
        try:
            results.append(
                measure_workload(name, WORKLOADS[name](sources), arguments.seconds, arguments.threads)
            )
        except (OSError, requant.Error) as error:
            results.append(WorkloadResult(name, failure=str(error)))
    memory = measure_shape_memory(text_workloads.minilm(sources)) if MEMORY in wanted else None
    tables = as_markdown(results, memory, arguments.threads)
    print(tables)
    content = {
        "processor": processor_name(),
        "threads": arguments.threads,
        "workloads": [{**asdict(row), "speedup": row.speedup} for row in results],
        "memory": memory and asdict(memory),
    }
    arguments.output.mkdir(parents=True, exist_ok=True)
    (arguments.output / "workloads.md").write_text(tables)
    (arguments.output / "workloads.json").write_text(json.dumps(content, indent=2) + "\n")
    return 1 if any(row.failure for row in results) else 0


if __name__ == "__main__":
    sys.exit(main())
