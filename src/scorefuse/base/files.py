"""Writes outputs whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from scorefuse.base.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace an input."""
    try:
        _check(Path(path), inputs)
    except OSError as error:  # such as a name that is too long, or a folder that is closed to this user
        raise InputError(f"cannot use {error.filename}: {error.strerror}") from error


def _check(target: Path, inputs: Iterable[PathLike]) -> None:
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {target}: it is a folder or a device, not a file")
    if not os.access(Path(os.path.realpath(target)).parent, os.W_OK):
        raise InputError(f"cannot write {target}: its folder is read-only")
    for source in map(Path, inputs):
        if source.is_dir() and source.resolve() in target.resolve().parents:
            raise InputError(f"cannot write {target}: it is inside the input folder {source}")
        if source.exists() and target.exists() and target.samefile(source):
            raise InputError(f"cannot write {target}: it is also an input; choose another name")


def check_outputs(paths: Iterable[PathLike | None], inputs: Sequence[PathLike | None]) -> None:
    """`check_output` for each path that is given. No two may be the same file."""
    targets = [Path(path) for path in paths if path is not None]
    for target in targets:
        check_output(target, filter(None, inputs))
    if len({target.resolve() for target in targets}) < len(targets):
        raise InputError(f"cannot write two outputs to {targets[0]}")


@contextmanager
def atomic_output(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the name `path` only if the block finishes."""
    check_output(path)
    target = Path(path).resolve()
    scratch = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        scratch.touch()
        if target.exists():
            shutil.copymode(target, scratch)  # a private file stays private
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic_output(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
