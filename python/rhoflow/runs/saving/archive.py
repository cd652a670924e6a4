"""The files of runs and of sweeps' points: .npz archives, written whole or not at all.

An archive holds JSON text in its array "metadata", and beside it the arrays that the text names.
"""

import contextlib
import json
import os
import re
import secrets
import stat
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..._base import checks as check
from ..._base.threads import build_info
from .codec import Encoder, decode

PathLike: TypeAlias = str | os.PathLike[str]

FORMAT = 2  # `_base/stored/migrations.py` says how earlier formats differ
# In this part, a memory-mapped array is saved as a link to its own file, and not copied.
_PART_WITH_FILE_LINKS = "arguments"


def checked_path(name: str, path: PathLike) -> Path:
    """The absolute path for the argument `name`, which must be a file if it exists."""
    resolved = check.path(name, path).resolve()
    if resolved.exists() and not resolved.is_file():
        raise ValueError(f"{name} must be a file, and {path} is not")
    return resolved


def of_rank(path: Path, rank: int, size: int) -> Path:
    """The path of one rank's file, as in run.rank0of4.npz. A name with that label is kept."""
    label = f".rank{rank}of{size}"
    return path if label in path.name else path.with_name(f"{path.stem}{label}{path.suffix}")


def rank_counts(path: Path) -> set[int]:
    """The sizes of the MPI jobs whose ranks have saved files under this path."""
    pattern = re.compile(rf"{re.escape(path.stem)}\.rank\d+of(\d+){re.escape(path.suffix)}")
    names = (pattern.fullmatch(file.name) for file in path.parent.iterdir())
    return {int(name[1]) for name in names if name}


def write(path: Path, content: str, parts: dict[str, Any], *, like: Path | None = None) -> None:
    """Write an archive. The path holds the old file until it holds the whole new one.

    Args:
        path: The file, whose folder is made if need be.
        content: What kind of thing it holds, such as "run". `read` checks this.
        parts: The values to save, by name.
        like: The file whose permissions the new one gets. By default that is the old file.
    """
    encoder, build = Encoder(), build_info()
    metadata = {"format": FORMAT, "content": content}
    metadata |= {"written_by": {name: build[name] for name in ("version", "simd", "compiler")}}
    for name, value in parts.items():
        metadata[name] = encoder(value, name, link_files=name == _PART_WITH_FILE_LINKS)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            _copy_permissions(like or path, file.fileno())
            np.savez(file, allow_pickle=False, metadata=json.dumps(metadata), **encoder.arrays)
            file.flush()
            os.fsync(file.fileno())
        rename(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def rename(file: Path, path: Path) -> None:
    """Move `file` to `path`, and sync the folder so that the new name outlasts a power cut."""
    file.replace(path)
    with contextlib.suppress(OSError):  # some network file systems cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _copy_permissions(source: Path, file: int) -> None:
    """Give the open file with this descriptor the group and the mode of `source`, if it exists."""
    if not source.exists():
        return
    before = source.stat()
    with contextlib.suppress(OSError):  # a user can give a file only to a group of their own
        os.fchown(file, -1, before.st_gid)
    if os.fstat(file).st_mode != before.st_mode:
        os.fchmod(file, stat.S_IMODE(before.st_mode))


def read(path: Path, content: str) -> dict[str, Any]:
    """The parts that `write` saved, together with "format", "content" and "written_by".

    Raises:
        ValueError: The file is damaged, holds another kind of `content`, or has a newer format.
    """
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            metadata = json.loads(str(arrays["metadata"]))
            known = metadata["format"] <= FORMAT
            if known and metadata["content"] == content:
                return dict(decode(metadata, arrays))
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(
                f"{path} is not a whole saved {content}: it is cut off, damaged or of another kind "
                f"({type(error).__name__}: {error})"
            ) from None
    if not known:
        raise ValueError(
            f"{path} has format {metadata['format']}, and this rhoflow reads up to {FORMAT}; "
            "upgrade"
        )
    raise ValueError(f"{path} holds a {metadata['content']}, not a {content}")
