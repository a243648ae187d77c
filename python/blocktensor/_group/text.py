"""Text columns, on their own and inside a transaction."""

from __future__ import annotations

import abc
import math
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from blocktensor import _pickling, _repr, _shapes
from blocktensor._attributes import Attributes
from blocktensor._comparison import Comparison
from blocktensor._group import strings
from blocktensor._native import GroupWriter, TextHandle
from blocktensor._shapes import DimsLike, ShapeLike

# A long column is read, or copied, about this many strings at a time.
BATCH_STRINGS = 1 << 16


def batches(shape: tuple[int, ...]) -> Iterator[slice]:
    """Runs of rows that cover an array."""
    step = max(1, BATCH_STRINGS // max(1, math.prod(shape[1:])))
    return (slice(start, start + step) for start in range(0, shape[0], step))


class TextIndexer:
    """Reads and writes with one kind of indexing."""

    def __init__(self, handle: TextHandle, indexing: str) -> None:
        self._handle = handle
        self._indexing = indexing

    def __getitem__(self, key: Any) -> Any:
        found, shape, is_scalar = self._handle.read(key, self._indexing)
        return found[0] if is_scalar else np.array(found, strings.DTYPE).reshape(shape)

    def __setitem__(self, key: Any, values: Any) -> None:
        self._handle.write(key, self._indexing, values)


class _Text(TextIndexer, abc.ABC):
    """What a column can do both inside a transaction and outside."""

    def __init__(self, handle: TextHandle) -> None:
        super().__init__(handle, "numpy")

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._handle.shape()

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's `StringDType`."""
        return strings.DTYPE

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of strings, empty ones included."""
        return math.prod(self.shape)

    @property
    def dims(self) -> tuple[str | None, ...] | None:
        """The name of each axis, or None."""
        return self._handle.dims()

    @dims.setter
    def dims(self, dims: DimsLike | None) -> None:
        self._handle.set_dims(dims)

    @property
    def compression(self) -> str:
        """How its blocks are compressed."""
        return self._handle.compression()

    @property
    def attrs(self) -> Attributes:
        """The user's attributes."""
        return Attributes(self)

    @property
    def oindex(self) -> TextIndexer:
        """Orthogonal indexing: each index array or mask selects on its own axis."""
        return TextIndexer(self._handle, "oindex")

    @property
    def vindex(self) -> TextIndexer:
        """Vectorised indexing: index arrays select point by point, and their axes come first."""
        return TextIndexer(self._handle, "vindex")

    def result(self) -> NDArray[Any]:
        """Reads it all, as a NumPy array."""
        everything: NDArray[Any] = self[...]
        return everything

    def append(self, rows: Any, axis: int = 0) -> range:
        """Adds rows after the last, and returns the range that they became."""
        shape = self.shape
        if _shapes.one_axis(axis, len(shape)) != 0:
            raise ValueError("a text column grows only along its first axis")
        array = strings.to_array(rows)
        if array.ndim != len(shape) or array.shape[1:] != shape[1:]:
            raise ValueError(f"cannot append values of shape {array.shape} to shape {shape}")
        return self._handle.append(strings.to_list(array))

    def resize(self, shape: ShapeLike) -> None:
        """Sets the shape, of which only the first length may change. New strings are empty."""
        old = self.shape
        new = _shapes.lengths(shape)
        if not new or len(new) != len(old) or new[1:] != old[1:]:
            raise ValueError(f"cannot resize text of shape {old} to {new}: only the first axis can change its length")
        self._handle.resize(new[0])

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise TypeError("a column with no axes has no length")
        return shape[0]

    def __iter__(self) -> Iterator[Any]:
        if not (shape := self.shape):
            raise TypeError("a column with no axes cannot be iterated")
        return (row for rows in batches(shape) for row in self[rows])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a column is on storage, so an array of it is always a copy")
        return np.asarray(self.result(), dtype)

    def __eq__(self, other: object) -> Any:
        # Left to Python, `x[names != "a"] = 0` would erase all of `x`.
        if isinstance(other, str | bytes | list | tuple | np.ndarray):
            _refuse_comparison()
        return Comparison(self is other) if isinstance(other, _Text) else NotImplemented

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else Comparison(not equal)

    __hash__ = object.__hash__

    def _attributes(self) -> dict[str, Any]:
        return self._handle.attributes()

    def _attribute(self, name: str) -> dict[str, Any]:
        return self._attributes()

    @abc.abstractmethod
    def _edit_attributes(self, set: dict[str, Any], remove: list[str]) -> None: ...


def _refuse_comparison() -> NoReturn:
    raise TypeError("a text column is on storage; compare column[...]")


class TextTransaction(_Text):
    """One text column in a `GroupTransaction`. Its writes commit with the group's."""

    __module__ = "blocktensor"

    def __init__(self, writer: GroupWriter, path: str) -> None:
        super().__init__(writer.text(path))
        self._writer = writer
        self._path = path

    def _edit_attributes(self, set: dict[str, Any], remove: list[str]) -> None:
        self._writer.edit_attributes(self._path, set, remove)

    def __repr__(self) -> str:
        return f"<blocktensor.TextTransaction on {self._path!r}>"


class TextColumn(_Text):
    """An array of strings in a `Group`, which is indexed as a tensor is. Each write is one commit.

    Reads give arrays of `StringDType`. Writes also take lists, and arrays of `U`, of UTF-8 bytes or of objects.
    """

    __module__ = "blocktensor"

    @property
    def location(self) -> str:
        """The absolute path or the URL of its group."""
        return self._handle.root().location

    @property
    def path(self) -> str:
        """Its path from the root of its group."""
        return self._handle.identity()[0]

    @property
    def mode(self) -> str:
        """The mode that it was opened with."""
        return self._handle.root().mode

    @property
    def version(self) -> int:
        """The number of the version that reads see."""
        return self._handle.identity()[1]

    @property
    def fingerprint(self) -> str:
        """A cache key for its strings, shape and attributes. It reads nothing."""
        return self._handle.identity()[2]

    @property
    def is_pinned(self) -> bool:
        """Whether it always shows one version."""
        return self._handle.identity()[3]

    def pinned(self) -> TextColumn:
        """The same column, read-only and pinned at the version that it shows now, so that several reads agree."""
        return TextColumn(self._handle.pinned())

    def refresh(self) -> int:
        """Catches up with the commits of other handles, and returns the newest version's number."""
        return self._handle.root().refresh()

    def __iter__(self) -> Iterator[Any]:
        return _Text.__iter__(self.pinned())

    def _edit_attributes(self, set: dict[str, Any], remove: list[str]) -> None:
        from blocktensor._group.group import Group

        if self.is_pinned:
            raise ValueError("a snapshot cannot be written to")
        path = self.path
        Group(self._handle.root()).retry(lambda txn: txn._writer.edit_attributes(path, set, remove))

    def _public_options(self) -> list[tuple[str, str]]:
        return self._handle.root()._public_options()

    def __reduce__(self) -> Any:
        return _pickling.reduce(self)

    def __dask_tokenize__(self) -> str:
        return _pickling.token(self)

    def __repr__(self) -> str:
        place = _repr.place_of(self.location, self.path)
        return f"<blocktensor.TextColumn {place} shape={self.shape} version={self.version}>"
