"""Prints figures as Markdown: every engine on each data set, then blocktensor against its targets."""

from __future__ import annotations

import math
import statistics

from datasets import Dataset, Workload
from engines import LIMIT, OURS

# Workload id, then engine name, then a figure per run. NaN marks a failure.
Results = dict[str, dict[str, list[float]]]

# Prefixes of the peers that are built for chunked storage. The others are HDF5 and `.npz`.
CHUNKED_STORES = ("tensorstore", "zarr", "tiledb")

# The ratio that each workload aims for, against the best of those stores and against the best of all.
TARGETS = {
    "D1": (2.2, 1.1),
    "D2": (2, 0.9),
    "D3": (3, 2),
    "D4": (60, 2.5),
    "D5": (6, 1),
    "D6": (4, 3),
    "S1": (2.2, 1.4),
    "S2": (3, 0.8),
    "S3": (200, 4),
    "S4": (280, 6),
    "S5": (15, 15),
    "S6": (200, 200),
    "S7": (1, 1),
    "S8": (11, 11),
    "L1": (2.5, 2.5),
}


def show(runs: list[float] | None) -> str:
    if runs is None:
        return "-"
    if any(map(math.isnan, runs)):
        return "FAILED"
    figure = statistics.median(runs)
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def table(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def figures(dataset: Dataset, results: Results) -> str:
    workloads = sorted((w for w in dataset.workloads if w.id in results), key=lambda w: w.id)
    names = [name for name in dataset.engines if any(name in results[w.id] for w in workloads)]
    rows = [[f"{w.id} {w.title}", *(show(results[w.id].get(name)) for name in names)] for w in workloads]
    return table([dataset.title, *names], rows)


def comparison(workload: Workload, cells: dict[str, list[float]], peers: list[str], target: float) -> list[str]:
    """Our ratio to the best of `peers`, and the target."""
    sign = -1 if workload.lower_is_better else 1
    merit = {name: statistics.median(runs) ** sign for name, runs in cells.items() if show(runs) != "FAILED"}
    best = max((name for name in peers if name in merit), key=merit.__getitem__, default=None)
    if best is None or OURS not in merit:
        return ["-", f"{target:g}"]
    ratio = merit[OURS] / merit[best]
    return [f"{show([ratio])}x {best}", f"{target:g}" + ("" if ratio >= target else ", missed")]


def ratios(workloads: list[Workload], results: Results) -> str:
    rows = []
    for workload in sorted((w for w in workloads if w.id in results), key=lambda w: list(TARGETS).index(w.id)):
        cells = results[workload.id]
        peers = [name for name in cells if name not in (OURS, LIMIT)]
        groups = [name for name in peers if name.startswith(CHUNKED_STORES)], peers
        rows.append([f"{workload.id} {workload.title}", show(cells.get(OURS))])
        for group, target in zip(groups, TARGETS[workload.id], strict=True):
            rows[-1] += comparison(workload, cells, group, target)
    return table(["work", OURS, "against TensorStore, Zarr, TileDB", "target", "against all", "target"], rows)
