"""Picks features and labels out of batches: by name from a dict of sources, or by index from a single one."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from blocktensor._training.loader import Loader

Columns: TypeAlias = str | int | Sequence[str] | Sequence[int]


def no_rows(loader: Loader) -> Any:
    """Dense data of the loader's types and shapes, with no rows."""
    ids = None if loader._ids is None else loader._ids.columns
    shapes = [v.shape[1:] if ids is None or v.ndim == 1 else (len(ids), *v.shape[2:]) for v in loader._views]
    arrays = [np.empty((0, *shape), view.dtype) for view, shape in zip(loader._views, shapes, strict=True)]
    return loader._batch(None, arrays).data


def checked(data: Any, columns: Any) -> Any:
    """One column of `data`, or a list of them, in the form that `pick` takes."""
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        if listed := [_column(data, column) for column in columns]:
            return listed
        raise ValueError("a list of columns cannot be empty")
    return _column(data, columns)


def _column(data: Any, column: Any) -> Any:
    if isinstance(data, dict):
        if column not in data:
            raise ValueError(f"there is no column {column!r}; the sources are {list(data)}")
        return column
    count = data.shape[1] if data.ndim > 1 else 0
    try:
        return range(count)[operator.index(column)]
    except (IndexError, TypeError):
        raise ValueError(f"there is no column {column!r}; those of this source are indices under {count}") from None


def all_but(data: Any, label: Any) -> Any:
    """The columns other than `label`, which may be None. None stands for the whole of a single source."""
    if isinstance(data, dict):
        return checked(data, [name for name in data if name != label])
    return None if label is None else checked(data, [index for index in range(data.shape[1]) if index != label])


def pick(data: Any, columns: Any) -> Any:
    """An array; or a dict of them, for a list of names."""
    if not isinstance(data, dict):
        return data if columns is None else data.take(columns, axis=1)
    return {name: data[name] for name in columns} if isinstance(columns, list) else data[columns]
