"""Describes AnnData's encodings in an HDF5 or Zarr group as elements. Arrays stay in the file until they are stored."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from blocktensor._anndata import checks, objects, pieces, storing
from blocktensor._anndata.elements import (
    KIND,
    REVISION,
    Dense,
    Element,
    Node,
    frame,
    is_kind,
    join,
    member_name,
    naming,
)
from blocktensor._files import h5ad_legacy
from blocktensor._files.job import Reading

if TYPE_CHECKING:
    from blocktensor._group.transaction import GroupTransaction

ENCODING_ATTRIBUTES = ("encoding-type", "encoding-version")
# The newest version of each encoding that is understood.
VERSIONS = {
    **dict.fromkeys(("anndata", "raw", "dict", "null", "csr_matrix", "csc_matrix"), "0.1.0"),
    **dict.fromkeys(("nullable-integer", "nullable-boolean", "nullable-string-array"), "0.1.0"),
    **dict.fromkeys(("array", "string-array", "rec-array", "dataframe", "categorical"), "0.2.0"),
    **dict.fromkeys(("numeric-scalar", "string", "bytes"), "0.2.0"),
}


def read(txn: GroupTransaction, file: Any, reading: Reading, hint: str | None = None) -> None:
    source = reading.sources[0]
    name = (reading.name or "").strip("/")
    if name and name not in file:
        raise ValueError(f"{source} has no group {name!r}")
    group = file[name] if name else file
    if not _is_group(group) or "obs" not in group or "var" not in group:
        what = f"{name!r} in {source}" if name else source
        problem = f"{what} is not an AnnData, which has 'obs' and 'var'"
        raise ValueError(f"{problem}; {hint}" if hint else problem)
    root = _anndata(group, "")
    root.attrs = plain_attributes(group)
    storing.import_root(txn, root, reading)


def plain_attributes(group: Any) -> dict[str, Any]:
    """The attributes that are the user's own. HDF5's empty value becomes None."""
    reserved = (*ENCODING_ATTRIBUTES, KIND, REVISION)
    found = {name: value for name, value in group.attrs.items() if name not in reserved}
    return {name: None if getattr(value, "shape", ()) is None else value for name, value in found.items()}


def _is_group(member: Any) -> bool:
    return not hasattr(member, "dtype")


def _text(value: Any) -> Any:
    """An attribute that is one string, however it was written."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return value.decode() if isinstance(value, bytes) else value


def _encoding(member: Any) -> str:
    encoding = str(_text(member.attrs.get("encoding-type", "")))
    version = str(_text(member.attrs.get("encoding-version", "")))
    if encoding and (encoding not in VERSIONS or version > VERSIONS[encoding]):
        raise ValueError(f"the encoding {encoding!r} {version} cannot be kept")
    return encoding


def describe(member: Any, path: str) -> Element:
    with naming(path):
        encoding = _encoding(member)
        if encoding == "null" or getattr(member, "shape", ()) is None:
            return Node("none")
        if not _is_group(member):
            return _array(member, encoding, path)
        if encoding in ("csr_matrix", "csc_matrix") or "h5sparse_format" in member.attrs:
            format = _text(member.attrs.get("h5sparse_format", encoding.removesuffix("_matrix")))
            shape = member.attrs["h5sparse_shape" if "h5sparse_shape" in member.attrs else "shape"]
            return pieces.compressed(member["data"], member["indices"], member["indptr"], shape, format)
        if encoding == "anndata":
            return _anndata(member, path)
        if encoding == "dataframe":
            return _frame(member, path)
        if encoding == "categorical":
            return _categorical(member["codes"], member["categories"], member.attrs.get("ordered", False))
        if encoding.startswith("nullable"):
            return _nullable(member, encoding)
        return Node("dict", _children(member, path))


def _children(group: Any, path: str) -> dict[str, Any]:
    return {member_name(key): describe(group[key], join(path, key)) for key in sorted(group)}


def _array(array: Any, encoding: str, path: str) -> Element:
    # Old files hold a string as an array of one, with a fixed width.
    if not encoding and array.dtype.kind == "S" and array.shape == (1,):
        return objects.describe(bytes(array[0]), path)
    return objects.describe(array, path)


def _anndata(group: Any, path: str) -> Node:
    slots = {slot: element for slot, element in _children(group, path).items() if not is_kind(element, "none")}
    root = Node("anndata", slots)
    h5ad_legacy.modernise(root)
    return root


def _frame(group: Any, path: str) -> Node:
    index = _text(group.attrs["_index"])
    order = group.attrs["column-order"]
    keys = [] if getattr(order, "shape", ()) is None else [_text(key) for key in np.array(order, object).ravel()]
    # A name with a slash is a path in the file. Members that the order leaves out are kept, as the last columns.
    listed = {key.strip("/").partition("/")[0] for key in (index, *keys, "__categories")}
    keys += sorted(set(group) - listed)
    columns = {key: _column(group, key, join(path, key)) for key in keys}
    return frame(_column(group, index, join(path, index)), None if index == "_index" else index, columns)


def _column(table: Any, key: str, path: str) -> Element:
    with naming(path):
        member = table[key]
        if _is_group(member):
            return describe(member, path)
        if "categories" not in member.attrs:
            return objects.describe(member, path)
        # In 0.7 the codes refer to their categories.
        categories = table[member.attrs["categories"]]
        return _categorical(member, categories, categories.attrs.get("ordered", False))


def _categorical(codes: Any, categories: Any, ordered: Any) -> Node:
    if _is_group(categories):
        if np.any(categories["mask"][...]):
            raise ValueError("a category is missing")
        categories = categories["values"]
    children = {"codes": Dense.of(codes), "categories": Dense.of(categories)}
    checks.check_codes(**children)
    return Node("categorical", children, {"ordered": bool(ordered)})


def _nullable(group: Any, encoding: str) -> Node:
    values = Dense.of(group["values"])
    if encoding == "nullable-boolean":
        values = Dense(values.source, values.shape, np.dtype(bool))
    mask = Dense(group["mask"], group["mask"].shape, np.dtype(bool))
    return Node("nullable", {"values": values, "mask": mask})
