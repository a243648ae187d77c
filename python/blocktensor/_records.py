"""Plain results. The native module makes them."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from blocktensor._native import View


@dataclass(frozen=True, slots=True, eq=False)
class Part:
    """A piece of a view. The pieces tile it exactly: `out[part.out_selection] = part.view.result()`."""

    view: View
    out_selection: tuple[Any, ...]
    is_complete: bool
    """Whether it covers the whole of its cell of the tensor."""


@dataclass(frozen=True, slots=True)
class CommitInfo:
    """One line of a tensor's log."""

    version: int
    time: datetime
    """By its writer's clock. Only versions give the order."""
    shape: tuple[int, ...]
    nnz: int


@dataclass(frozen=True, slots=True)
class Difference:
    """An element that differs, bit for bit, between two versions."""

    coord: tuple[int, ...]
    old: np.generic
    new: np.generic


@dataclass(frozen=True, slots=True)
class Report:
    """What `verify` checked, and one message for each piece of damage. It is true if there is none."""

    versions: int
    blocks: int
    damage: tuple[str, ...]

    @property
    def is_sound(self) -> bool:
        """Whether nothing is wrong."""
        return not self.damage

    def __bool__(self) -> bool:
        return self.is_sound
