"""Pickles a handle as where it is and what it shows, never as its data or its secrets.

Caches hash these bytes, so they hold the fingerprint and a hash of the attributes, and nothing that differs between
processes. They are one string, since pickle writes two equal strings in different ways according to whether they are
one object.
"""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from blocktensor import _native
from blocktensor._create import Place
from blocktensor._errors import OutdatedError
from blocktensor._native import Budget, Snapshot, Tensor, View

if TYPE_CHECKING:
    from blocktensor._group.group import Group
    from blocktensor._group.text import TextColumn

Handle: TypeAlias = "View | Group | TextColumn"


def reduce(handle: Handle) -> tuple[Callable[[str], Handle], tuple[str]]:
    if not handle.is_pinned:
        # The copy will open the newest version, so that is what the fingerprint must describe.
        (handle.tensor if isinstance(handle, View) else handle).refresh()
    return _restore, (json.dumps(_state(handle)),)


def token(handle: Handle) -> str:
    """Dask's name for a handle. It merges tasks of one name, so one that can be written to is named by its place."""
    return handle.fingerprint if handle.is_pinned else _digest(_state(handle))


def _state(handle: Handle) -> dict[str, Any]:
    part = handle if isinstance(handle, View) and not isinstance(handle, Tensor | Snapshot) else None
    state: dict[str, Any] = {
        "location": handle.location,
        "options": dict(handle._public_options()),
        "version": handle.version if handle.is_pinned else None,
        "transform": None if part is None else part._transform(),
        "fingerprint": handle.fingerprint,
    }
    # These are left out where they say nothing, which keeps the keys of existing caches.
    if attributes := handle._attributes():
        state["attributes"] = _digest(attributes)
    if handle.path or not isinstance(handle, View):
        state["path"] = handle.path
    if isinstance(handle, View) and handle.dims:
        state["dims"] = handle.dims
    if handle.mode == "r":
        state["mode"] = handle.mode
    return state


def _digest(value: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


@functools.cache
def _shared_budget() -> Budget:
    """A worker may unpickle a view for every task. Together they get the memory of one handle."""
    return Budget()


def _restore(text: str) -> Handle:
    state = json.loads(text)
    handle = _open(state)
    if state["transform"] is not None:
        handle = handle._then(state["transform"])._with_dims(state.get("dims", ()))
    if handle.is_pinned and not _is_unchanged(handle, state):
        raise OutdatedError(f"version {handle.version} of {handle.location} has been replaced since it was pickled")
    restored: Handle = handle
    return restored


def _open(state: dict[str, Any]) -> Any:
    from blocktensor._group.group import Group

    place = Place(state["location"], state["options"], _shared_budget(), is_read_only=state.get("mode") == "r")
    root: Any = Group(_native.open_group(place)) if "path" in state else _native.open(place)
    if state["version"] is not None:
        root = root.snapshot(state["version"])
    if not state.get("path"):
        return root
    if state["path"] not in root:
        raise FileNotFoundError(f"{root.location} has no member {state['path']!r}")
    return root[state["path"]]


def _is_unchanged(handle: Handle, state: dict[str, Any]) -> bool:
    if "attributes" in state and state["attributes"] != _digest(handle._attributes()):
        return False
    return bool(handle.fingerprint == state["fingerprint"])


# Pickles name it, so it must not move with this file.
_restore.__module__ = "blocktensor"
