"""Describes tensors, snapshots, views and groups, without reading a block."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING, Any

from blocktensor._native import Snapshot, Tensor, View
from blocktensor._records import MemberInfo

if TYPE_CHECKING:
    from blocktensor._group.group import Group

LONGEST_VALUE = 200
MOST_ATTRIBUTES = 50
MOST_MEMBERS = 60


def _facts(view: View) -> dict[str, object]:
    facts: dict[str, object] = {"shape": view.shape, "dtype": view._dtype_name()}
    if view.dims:
        facts["dims"] = view.dims
    if isinstance(view, Tensor | Snapshot):
        facts["nnz"] = view.nnz
    if isinstance(view, Tensor) or view.is_pinned:
        facts["version"] = view.version
    return facts


def _kind(view: View) -> str:
    return "sparse" if view.sparse else "dense"


def place_of(location: str, path: str) -> str:
    return f"{location!r}[{path!r}]" if path else repr(location)


def text(view: View) -> str:
    facts = " ".join(f"{name}={value}" for name, value in _facts(view).items())
    return f"<blocktensor.{type(view).__name__} {place_of(view.location, view.path)} {_kind(view)} {facts}>"


def html(view: View) -> str:
    blocking = {
        "tile": view.tile,
        "sparse axis": view.sparse_axis,
        "block size": view.block_size,
        "compression": view.compression,
    }
    facts = {"location": view.location, "path": view.path or None, "kind": _kind(view)} | _facts(view) | blocking
    rows = [_heading(f"blocktensor.{type(view).__name__}")]
    rows += [_row(name, str(value)) for name, value in facts.items() if value is not None]
    return _table(rows, view._attributes())


def _table(rows: list[str], attributes: dict[str, Any]) -> str:
    if attributes:
        shown = [_row(name, repr(value)) for name, value in list(attributes.items())[:MOST_ATTRIBUTES]]
        rows = [*rows, _heading("attributes"), *shown]
        if len(attributes) > MOST_ATTRIBUTES:
            rows.append(_row("…", f"{len(attributes) - MOST_ATTRIBUTES} more"))
    return f"<table>{''.join(rows)}</table>"


def _members(group: Group) -> list[tuple[str, str]]:
    """The path and the summary of each array, or of the shallowest if there are many, and of each empty group."""
    members = group.walk()
    parents = {member.path.rpartition("/")[0] for member in members}
    leaves = [member for member in members if member.path not in parents]
    shown = sorted(leaves, key=lambda member: member.path.count("/"))[:MOST_MEMBERS]
    rows = [(member.path, _summary(member)) for member in sorted(shown, key=lambda member: member.path)]
    return rows if len(leaves) == len(shown) else [*rows, ("…", f"{len(leaves) - len(shown)} more")]


def _summary(member: MemberInfo) -> str:
    if member.kind == "group":
        return "group"
    axes = zip(member.dims or (None,) * len(member.shape), member.shape, strict=True)
    shape = ", ".join(str(length) if name is None else f"{name}: {length}" for name, length in axes)
    size = f"{member.stored_bytes / 1e6:,.1f} MB" if member.stored_bytes >= 1e5 else f"{member.stored_bytes:,} B"
    return f"{'sparse ' if member.kind == 'sparse' else ''}{member.dtype} ({shape}), {size}"


def group_text(group: Group) -> str:
    rows = [(printable(path[:LONGEST_VALUE]), printable(summary)) for path, summary in _members(group)]
    width = max((len(path) for path, _ in rows), default=0)
    title = f"<blocktensor.Group {place_of(group.location, group.path)} version={group.version}>"
    return "\n".join([title, *(f"  {path:{width}}  {summary}" for path, summary in rows)])


def group_html(group: Group) -> str:
    facts = {"location": group.location, "path": group.path, "version": str(group.version)}
    rows = [_heading("blocktensor.Group"), *(_row(name, value) for name, value in facts.items() if value)]
    if members := _members(group):
        rows += [_heading("members"), *(_row(path, summary) for path, summary in members)]
    return _table(rows, group._attributes())


def printable(text: str) -> str:
    """A name cannot steer a terminal, or pass for another line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _heading(title: str) -> str:
    return f'<tr><th colspan="2" style="text-align: left">{escape(title)}</th></tr>'


def _row(name: str, value: str) -> str:
    name, value = (escape(cell[:LONGEST_VALUE] + "…" * (len(cell) > LONGEST_VALUE)) for cell in (name, value))
    return f'<tr><td>{name}</td><td style="text-align: left"><code>{value}</code></td></tr>'
