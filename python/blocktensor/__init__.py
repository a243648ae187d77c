"""Dense and sparse tensors on disk that feel like NumPy arrays.

Start with `create`, `from_array` or `open`. Each gives a `Tensor`.
"""

import importlib
from types import ModuleType

from blocktensor._attributes import Attributes
from blocktensor._create import create, from_array, open
from blocktensor._errors import ConflictError, CorruptError, Error, OutdatedError, UnsupportedError
from blocktensor._native import Budget, ChangeSet, Session, Snapshot, Tensor, Transaction, View, __version__
from blocktensor._pickling import _restore as _restore
from blocktensor._records import CommitInfo, Difference, Part, Report, Stats
from blocktensor._training.batch import Batch, LoaderStats
from blocktensor._training.ids import RowIds
from blocktensor._training.loader import Loader
from blocktensor._transfer import import_file, receive

__all__ = [
    "Attributes",
    "Batch",
    "Budget",
    "ChangeSet",
    "CommitInfo",
    "ConflictError",
    "CorruptError",
    "Difference",
    "Error",
    "Loader",
    "LoaderStats",
    "OutdatedError",
    "Part",
    "Report",
    "RowIds",
    "Session",
    "Snapshot",
    "Stats",
    "Tensor",
    "Transaction",
    "UnsupportedError",
    "View",
    "__version__",
    "create",
    "from_array",
    "import_file",
    "open",
    "receive",
]


def __getattr__(name: str) -> ModuleType:
    """Imports an integration, and with it its framework, when it is first used."""
    if name in ("dask", "ray"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
