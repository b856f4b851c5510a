"""The ratios as a bar chart."""

from __future__ import annotations

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from comparison.measure import geometric_mean_speedup
from comparison.report import Results, thread_count

FASTER = "#2a78b5"
SLOWER = "#d1603d"


def save_chart(results: Results, path: Path) -> None:
    """One panel for each thread count. Bars start from 1, so that a loss points the other way."""
    groups = results.by_threads()
    names = [*(row.model for row in next(iter(groups.values()))), "geometric mean"]
    figure = Figure(figsize=(3.5 + 3 * len(groups), 1.4 + 0.28 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(groups), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (threads, rows) in zip(panels, groups.items(), strict=True):
        for position, ratio in enumerate([*(row.speedup for row in rows), geometric_mean_speedup(rows)]):
            if ratio is not None:
                bar = axes.barh(position, ratio - 1, left=1, color=FASTER if ratio >= 1 else SLOWER)
                axes.bar_label(bar, [f"{ratio:.2f}"], padding=3, fontsize="small")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_title(thread_count(threads))
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(left=False)
        axes.use_sticky_edges = False
        axes.margins(x=0.2, y=0.02)
    panels[0].set_yticks(range(len(names)), names)
    panels[0].get_yticklabels()[-1].set_fontweight("bold")
    panels[0].invert_yaxis()
    figure.supxlabel(f"The fastest peer's time over requant's, on {results.processor}", fontsize="medium")
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "requant"}):
        figure.savefig(path, metadata={"Date": None})
