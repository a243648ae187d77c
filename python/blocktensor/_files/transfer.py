"""Imports into a group's transaction, and exports of a group, by whichever code knows the format."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from blocktensor import _native
from blocktensor._files import formats, job, progress, staging
from blocktensor._native import Budget
from blocktensor._transfer import FileOptions, Import

if TYPE_CHECKING:
    from blocktensor._group.group import Group
    from blocktensor._group.transaction import GroupTransaction


def read(
    new: GroupTransaction,
    reader: formats.Reader,
    sources: tuple[Path, ...],
    task: Import,
    *,
    concat_dim: str | None = None,
    memory: int | Budget | None = None,
) -> None:
    """Fills an empty group from files in another library's format."""
    chosen = {**task.blocking._asdict(), **task.file._asdict(), "shape": task.shape}
    _refuse(chosen, allowed=("format", "name", "progress", "compression", "block_size"))
    with progress.reporting("importing", task.file.progress) as report:
        reading = job.Reading(
            sources=sources,
            concat_dim=concat_dim,
            name=task.file.name,
            compression=cast(Any, task.blocking.compression),
            block_size=task.blocking.block_size,
            piece_bytes=job.piece_bytes(memory),
            meter=progress.Meter(report),
        )
        reader(new, reading)


def export(group: Group, target: str | os.PathLike[str], file: FileOptions, force: bool) -> None:
    group = group.pinned()
    writer = formats.writer(group, Path(target), file.format)
    with progress.reporting("exporting", file.progress) as report:
        if writer is None:
            _native.export_group(group, target, file._replace(progress=report), force)
            return
        _refuse(file._asdict(), allowed=("format", "progress"))
        with staging.staged(Path(target), force=force) as draft:
            piece_bytes = job.piece_bytes(group._budget)
            writer(group, job.Writing(target=draft, piece_bytes=piece_bytes, meter=progress.Meter(report)))


def _refuse(options: dict[str, Any], allowed: tuple[str, ...]) -> None:
    for name, value in options.items():
        if value is not None and name not in allowed:
            raise ValueError(f"the option {name} does not apply to this format, whose arrays keep their own")
