"""Pickles a handle as where it is and what it shows, never as its data or its secrets.

Caches hash these bytes, so they hold the fingerprint, and nothing that differs between processes. They are one
string, since pickle writes two equal strings in different ways according to whether they are one object.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable

from blocktensor import _native
from blocktensor._errors import OutdatedError
from blocktensor._native import Budget, Snapshot, Tensor, View


def reduce(view: View) -> tuple[Callable[[str], View], tuple[str]]:
    if not view.is_pinned:
        # The copy will open the newest version, so that is what the fingerprint must describe.
        view.tensor.refresh()
    state = {
        "location": view.location,
        "options": dict(view._public_options()),
        "version": view.version if view.is_pinned else None,
        "transform": None if isinstance(view, Tensor | Snapshot) else view._transform(),
        "fingerprint": view.fingerprint,
    }
    return _restore, (json.dumps(state),)


@functools.cache
def _shared_budget() -> Budget:
    """A worker may unpickle a view for every task. Together they get the memory of one handle."""
    return Budget()


def _restore(text: str) -> View:
    state = json.loads(text)
    tensor = _native.open((state["location"], state["options"], _shared_budget()))
    view: View = tensor if state["version"] is None else tensor.snapshot(state["version"])
    if state["transform"] is not None:
        view = view._then(state["transform"])
    if view.is_pinned and view.fingerprint != state["fingerprint"]:
        raise OutdatedError(f"version {view.version} of {view.location} has been replaced since it was pickled")
    return view


# Pickles name it, so it must not move with this file.
_restore.__module__ = "blocktensor"
