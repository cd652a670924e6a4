"""The file: an .npz archive, with the JSON in its array "metadata"."""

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
_REFERRING = "arguments"  # the part whose mapped data stays in its own file


def checked_path(name: str, path: PathLike) -> Path:
    resolved = check.path(name, path).resolve()
    if resolved.exists() and not resolved.is_file():
        raise ValueError(f"{name} must be a file, and {path} is not")
    return resolved


def of_rank(path: Path, rank: int, size: int) -> Path:
    mark = f".rank{rank}of{size}"
    return path if mark in path.name else path.with_name(f"{path.stem}{mark}{path.suffix}")


def rank_counts(path: Path) -> set[int]:
    """The numbers of ranks that have saved under this path."""
    pattern = re.compile(rf"{re.escape(path.stem)}\.rank\d+of(\d+){re.escape(path.suffix)}")
    names = (pattern.fullmatch(file.name) for file in path.parent.iterdir())
    return {int(name[1]) for name in names if name}


def write(path: Path, content: str, parts: dict[str, Any], *, like: Path | None = None) -> None:
    """The path holds the old file until it holds the whole new one.

    The new file gets the permissions of the old one, or of `like`.
    """
    encoder, build = Encoder(), build_info()
    metadata = {"format": FORMAT, "content": content}
    metadata |= {"written_by": {name: build[name] for name in ("version", "simd", "compiler")}}
    metadata |= {name: encoder(v, name, refer=name == _REFERRING) for name, v in parts.items()}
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
    """A new name outlasts a power cut only once its folder is on the disk too."""
    file.replace(path)
    with contextlib.suppress(OSError):  # some network file systems cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _copy_permissions(source: Path, file: int) -> None:
    if not source.exists():
        return
    before = source.stat()
    with contextlib.suppress(OSError):  # a user can give a file only to a group of their own
        os.fchown(file, -1, before.st_gid)
    if os.fstat(file).st_mode != before.st_mode:
        os.fchmod(file, stat.S_IMODE(before.st_mode))


def read(path: Path, content: str) -> dict[str, Any]:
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
