"""The user's attributes, as a mapping."""

from __future__ import annotations

import json
from collections.abc import ItemsView, Iterator, Mapping, MutableMapping, ValuesView
from types import MappingProxyType
from typing import Any

import numpy as np

from blocktensor._native import Snapshot, Tensor, Transaction


class Attributes(MutableMapping[str, Any]):
    """JSON values by name, at most 1 MiB in all.

    On a tensor each change, `update` and `clear` included, is one commit. Values are copies: to change a list or a
    dict, assign it again.
    """

    __module__ = "blocktensor"

    def __init__(self, owner: Tensor | Transaction) -> None:
        self._owner = owner

    def _read(self) -> dict[str, Any]:
        return dict(json.loads(self._owner._attributes()))

    def __getitem__(self, name: str) -> Any:
        text = self._owner._attribute(name) if isinstance(name, str) else None
        if text is None:
            raise KeyError(name)
        return json.loads(text)

    def items(self) -> ItemsView[str, Any]:
        """The names and values of one version."""
        return self._read().items()

    def values(self) -> ValuesView[Any]:
        """The values of one version."""
        return self._read().values()

    def __iter__(self) -> Iterator[str]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self._owner._edit_attributes("{}", [name])

    def update(self, other: Any = (), /, **more: Any) -> None:
        self._owner._edit_attributes(json.dumps(_plain(dict(other, **more)), allow_nan=False), [])

    def clear(self) -> None:
        self._owner._edit_attributes("{}", list(self))

    def __repr__(self) -> str:
        return repr(self._read())


def of_snapshot(snapshot: Snapshot) -> Mapping[str, Any]:
    return MappingProxyType(json.loads(snapshot._attributes()))


def _plain(value: Any) -> Any:
    """Turns NumPy's values into Python's, and refuses what JSON would change without a word."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        for name in value:
            if not isinstance(name, str):
                raise TypeError(f"names in attributes must be text, not {name!r}")
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise ValueError(f"an integer in attributes must fit in 64 bits, and {value} does not")
    return value
