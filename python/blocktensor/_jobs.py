"""What a write by many workers needs, whichever framework runs them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from blocktensor._errors import Error
from blocktensor._native import ChangeSet, Session, View


def commit(target: View, lifetime: timedelta | None, run: Callable[[Session], list[ChangeSet]]) -> int:
    """Commits the change sets that `run` gathers, and returns the version. If anything fails, nothing changes."""
    if not isinstance(target, View):
        raise TypeError(f"the target must be a tensor or a view, not {type(target).__name__}")
    if target.is_pinned:
        raise ValueError("the target shows a fixed version, and cannot be written to")
    tensor = target.tensor
    session = tensor.open_session(lifetime=lifetime)
    try:
        if changes := run(session):
            return tensor.commit_changes(changes)
    except BaseException:
        # The first failure is the one to report, and a session that is left open expires.
        with contextlib.suppress(OSError, Error):
            tensor.abort_session(session)
        raise
    tensor.abort_session(session)
    return session.version


def prepare(target: View, session: Session, key: Any, values: Any) -> ChangeSet:
    """One task's share, `target[key] = values`, made durable without being committed."""
    region = target.lazy[key]
    shape = getattr(values, "shape", ())
    if shape != region.shape:
        raise ValueError(f"a task gave values of shape {shape} for a region of shape {region.shape}")
    with target.tensor.transaction(session=session) as txn:
        txn.write(region, values)
        return txn.prepare()
