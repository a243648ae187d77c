"""Cuts a view into a grid of chunks whose edges lie on the edges of its blocks."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from blocktensor._native import View


class Axis(NamedTuple):
    """How an axis of a view runs through its tensor's blocks."""

    length: int
    # Its place among the stored axes, of which the last is the cheapest to read along.
    rank: int
    side: int = 1
    offset: int = 0
    stride: int = 1

    def per_block(self) -> int:
        """About how many of its indices one block holds."""
        return max(1, min(self.length, self.side // abs(self.stride)))

    def cut(self, indices: int) -> tuple[int, ...]:
        """The lengths of chunks of whole blocks that hold about `indices`, or as few more as they can."""
        if indices >= self.length:
            return (self.length,)
        step = abs(self.stride)
        span = max(1, max(1, indices) * step // self.side) * self.side
        behind = self.offset % span if self.stride > 0 else span - 1 - self.offset % span
        ends = range(span - behind, (self.length - 1) * step + 1, span)
        edges = sorted({0, self.length, *(-(-end // step) for end in ends)})
        return tuple(stop - start for start, stop in itertools.pairwise(edges))


def axes_of(view: View) -> list[Axis]:
    axes = [Axis(length, rank) for rank, length in enumerate(view.shape)]
    stages = json.loads(view._transform())["stages"]
    # After a reshape, or along an index array, no cut follows the blocks.
    if len(stages) == 1:
        tile = view.tensor.tile
        for rank, mapping in enumerate(stages[0]["axes"]):
            if line := mapping.get("linear"):
                side = tile[rank] if tile else 1
                axes[line["dim"]] = Axis(view.shape[line["dim"]], rank, side, line["offset"], line["stride"])
    return axes


def grown(unit: Sequence[int], lengths: Sequence[int], order: Iterable[int], elements: int) -> list[int]:
    """The sides of a box of whole units that holds about `elements`, which fills the axes in `order`."""
    sides = list(unit)
    for axis in order:
        sides[axis] = max(1, min(lengths[axis], sides[axis] * max(1, elements // math.prod(sides))))
    return sides


def grid(view: View, elements: int) -> tuple[tuple[int, ...], ...]:
    """For each axis, the lengths of chunks that span about `elements` positions and are long where reads are cheap."""
    axes = axes_of(view)
    order = sorted(range(len(axes)), key=lambda dim: -axes[dim].rank)
    sides = grown([axis.per_block() for axis in axes], [axis.length for axis in axes], order, elements)
    return tuple(axis.cut(side) for axis, side in zip(axes, sides, strict=True))
