"""Replaces a file and its companions by renames, which an exception undoes in reverse order.

New files are written in full under scratch names first. Those names start alike for one target, so the next
transaction on it can remove what a killed one left. It does that only once it has committed, since until then the
target may refer to them.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl


@contextlib.contextmanager
def transaction(target: Path) -> Iterator[Transaction]:
    """`target` must not be a link. Transactions on one target take turns, where the file system has locks."""
    prefix = f".atenforge-{hashlib.sha256(os.fsencode(target)).hexdigest()[:16]}"
    with _lock(target.with_name(f"{prefix}.lock")) as alone:
        files = Transaction(target, f"{prefix}-")
        try:
            yield files
        except BaseException:
            files.undo()  # If this fails too, the scratch files stay: the target may need them.
            files.remove_scratch(of_others=False)
            raise
        files.remove_scratch(of_others=alone)


class Transaction:
    def __init__(self, target: Path, prefix: str) -> None:
        self.target, self._prefix = target, prefix
        # Waiting for the disk is slow, and worth it only where a power cut could lose what was there.
        self._durable = target.exists()
        self._scratch: list[Path] = []
        self._undoing: list[tuple[Path, Path]] = []  # Renames, each to be made if its source exists.
        self._committing: Path | None = None

    @contextlib.contextmanager
    def create(self, folder: Path, *, like: Path) -> Iterator[tuple[Path, BinaryIO]]:
        """A scratch file, which gets the mode and the owner of `like`, if that exists, before any contents."""
        path, old = self._new_path(folder), like.stat() if like.exists() else None
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)) as file:
            if old:
                _copy_permissions(old, path)
            yield path, file
            if self._durable:
                file.flush()
                os.fsync(file.fileno())

    def link(self, folder: Path, to: Path, name: str | None = None) -> Path:
        """A scratch symbolic link."""
        path = self._new_path(folder, name)
        path.symlink_to(os.path.relpath(to, folder))
        return path

    def move(self, staged: Path, destination: Path) -> None:
        """For a moment there is no `destination`, so the target must not depend on it."""
        if os.path.lexists(destination):
            backup = self._new_path(destination.parent)
            self._undoing.append((backup, destination))
            os.replace(destination, backup)
        self._undoing.append((destination, staged))
        self._rename(staged, destination)

    def replace_target(self, staged: Path) -> None:
        """Replaces the existing target in one step, which can still be undone."""
        backup = self._new_path(self.target.parent)
        try:
            os.link(self.target, backup)
        except OSError:  # Not every file system has hard links.
            with self.create(self.target.parent, like=self.target) as (backup, file), self.target.open("rb") as old:
                shutil.copyfileobj(old, file)
        self._undoing.append((backup, self.target))
        self._rename(staged, self.target)

    def commit(self, staged: Path) -> None:
        """Replaces the target in one step, for good."""
        self._committing = staged
        self._rename(staged, self.target)

    def undo(self) -> None:
        if self._committing and not self._committing.exists():  # Interrupted just after the last rename.
            return
        for source, destination in reversed(self._undoing):
            if os.path.lexists(source) and not _same_file(source, destination):
                self._rename(source, destination)

    def remove_scratch(self, *, of_others: bool) -> None:
        paths = set(self._scratch)
        for folder in {path.parent for path in paths} if of_others else ():
            paths.update(folder.glob(f"{self._prefix}*"))
        for path in paths:
            with contextlib.suppress(OSError):
                path.unlink()

    def _new_path(self, folder: Path, name: str | None = None) -> Path:
        self._scratch.append(folder / (name or self._prefix + secrets.token_hex(8)))
        return self._scratch[-1]

    def _rename(self, source: Path, destination: Path) -> None:
        os.replace(source, destination)
        if self._durable:
            with contextlib.suppress(OSError):  # Not every system can sync a folder.
                folder = os.open(destination.parent, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)


def _same_file(a: Path, b: Path) -> bool:
    return os.path.lexists(b) and os.path.samestat(a.lstat(), b.lstat())


def _copy_permissions(old: os.stat_result, path: Path) -> None:
    mode = stat.S_IMODE(old.st_mode)
    if sys.platform != "win32":
        for user, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):  # Only root may give a file away.
                os.chown(path, user, group)
        if path.stat().st_gid != old.st_gid:  # Another group gets no more than everyone had.
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if stat.S_IMODE(path.stat().st_mode) != mode:
        path.chmod(mode)


@contextlib.contextmanager
def _lock(path: Path) -> Iterator[bool]:
    """Tells whether the lock could be had. Its file is removed while held, so whoever waited on it starts again."""
    if sys.platform == "win32":
        yield False
        return
    while True:
        with open(path, "ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
                held = True
            except OSError:
                held = False
            try:
                if held and not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue
            except FileNotFoundError:
                continue
            try:
                yield held
            finally:
                path.unlink(missing_ok=True)
            return
