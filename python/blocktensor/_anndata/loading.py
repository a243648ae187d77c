"""Turns elements into the objects of AnnData, in memory or as Dask arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from blocktensor._anndata import checks, pieces
from blocktensor._anndata.elements import INDEX, Dense, Element, Node, Sparse, columns, join, key_of, naming
from blocktensor._extras import require
from blocktensor._native import View
from blocktensor._protocols import ViewAdapter

anndata = require("anndata", "anndata")
pd = require("pandas", "anndata")
scipy_sparse = require("scipy.sparse", "anndata")

# Scalars of these types come back as Python's own.
PYTHON_TYPES = ("bool", "int64", "float64", "complex128", "object")
LAZY_SLOTS = ("layers", "obsp", "varp")
INDEX_BYTES = 4


def load(element: Element, path: str = "") -> Any:
    with naming(path):
        if isinstance(element, Sparse):
            return _matrix(element.source, element.format)
        if isinstance(element, Dense):
            values = pieces.load(element)
            if element.shape:
                return values
            return values.item() if values.dtype.name in PYTHON_TYPES else values[()]
        return _load_node(element, path)


def _load_node(node: Node, path: str) -> Any:
    if node.kind == "none":
        return None
    if node.kind == "dataframe":
        return _frame(node, path)
    parts = {key_of(name): load(child, join(path, name)) for name, child in node.children.items()}
    match node.kind:
        case "anndata":
            return anndata.AnnData(**parts)
        case "categorical":
            return pd.Categorical.from_codes(parts["codes"], parts["categories"], node.attrs["ordered"])
        case "nullable":
            return _nullable(parts["values"], parts["mask"].astype(bool), node.attrs.get("missing"))
        case "records":
            return _records(parts, checks.shape_of(node))
    return parts


def _matrix(view: View, format: str) -> Any:
    matrix = view.to_scipy("csr").asformat(format)
    if anndata.settings.use_sparse_array_on_read:
        return matrix
    return scipy_sparse.csr_matrix(matrix) if format == "csr" else scipy_sparse.csc_matrix(matrix)


def _frame(node: Node, path: str) -> Any:
    index = pd.Index(load(node.children[INDEX], path), name=node.attrs.get("index-name"))
    return pd.DataFrame({key: load(child, join(path, key)) for key, child in columns(node).items()} or None, index)


def _nullable(values: Any, mask: Any, missing: str | None) -> Any:
    if missing == "nan":
        return np.where(mask, np.nan, values)
    array = pd.array(values, "string" if values.dtype == object else None)
    array[mask] = pd.NA
    return array


def _records(parts: dict[str, Any], shape: tuple[int, ...]) -> Any:
    fields = {key: np.asarray(part, object if isinstance(part, str) else None) for key, part in parts.items()}
    records = np.empty(shape, [(key, field.dtype, field.shape[len(shape) :]) for key, field in fields.items()])
    for key, field in fields.items():
        records[key] = field
    return records


def load_lazily(root: Node, chunk_rows: int | None) -> Any:
    """An AnnData whose large matrices are Dask arrays."""
    return anndata.AnnData(**_lazy_slots(root, chunk_rows, ""))


def _lazy_slots(owner: Node, chunk_rows: int | None, path: str) -> dict[str, Any]:
    slots = {}
    for slot, element in owner.children.items():
        where = join(path, slot)
        if slot == "X":
            slots[slot] = _lazy(element, chunk_rows, where)
        elif slot == "raw":
            slots[slot] = _lazy_slots(element, chunk_rows, where)
        elif slot in LAZY_SLOTS:
            children = element.children.items()
            slots[slot] = {key_of(name): _lazy(child, chunk_rows, join(where, name)) for name, child in children}
        else:
            slots[slot] = load(element, where)
    return slots


def _lazy(element: Element, chunk_rows: int | None, path: str) -> Any:
    if isinstance(element, Node) or not isinstance(element.source, View) or 0 in element.shape:
        return load(element, path)
    da = require("dask.array", "anndata")
    view = element.source
    rows = chunk_rows or _rows_in_chunk(element)
    chunks = (rows, *view.shape[1:])
    name = f"blocktensor-cells-{view.fingerprint}-{rows}"
    if isinstance(element, Dense):
        meta = np.empty((0,) * view.ndim, view.dtype)
        return da.from_array(view, chunks, name, asarray=False, fancy=False, meta=meta)
    rows_of = _Rows(view)
    return da.from_array(rows_of, chunks, name, asarray=False, fancy=False, meta=rows_of[:0, :0])


def _rows_in_chunk(array: Dense | Sparse) -> int:
    dask = require("dask", "anndata")
    chunk_bytes: int = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
    total = array.nbytes + (array.nnz * INDEX_BYTES if isinstance(array, Sparse) else 0)
    return max(1, math.ceil(array.shape[0] / max(1, total / chunk_bytes)))


class _Rows(ViewAdapter):
    """A sparse matrix whose slices are `csr_matrix`, the only sparse chunks that all of scanpy takes."""

    def __getitem__(self, key: Any) -> Any:
        part = self.view.lazy[key]
        return scipy_sparse.csr_matrix(part.to_scipy("csr")) if part.ndim == 2 else part.result()
