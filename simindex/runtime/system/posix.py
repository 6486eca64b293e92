"""The system calls of Linux and macOS."""

import ctypes
import errno
import fcntl
import os
import posix as _posix
import resource
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

# If false, `replace_file` may first move the target to `backup`, where a crash leaves it.
HAS_ATOMIC_REPLACE = True
# Whether paths that differ in letter case are equal on every usual file system.
IGNORES_CASE = False
END_OF_INPUT_KEYS = "Ctrl-D"

# The error codes with which a file system reports an unsupported operation.
_UNSUPPORTED_ERRNOS = errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY
_POSIX_ACL = "system.posix_acl_access"
_ACL_ATTRIBUTES = _POSIX_ACL, "system.nfs4_acl"
# These attributes sign the file's content, so they are invalid on a replacement.
_SIGNATURE_ATTRIBUTES = "security.ima", "security.evm"
# COPYFILE_ACL | COPYFILE_XATTR in macOS's copyfile.h.
_COPYFILE_FLAGS = 1 | 4
# Linux's `struct flock`: `l_type`, then zeros, which select the whole file.
_FLOCK_STRUCT = struct.Struct("h30x")

# A forked child closes these. Otherwise it would keep holding the locks of a killed parent.
_lock_files: set[FileIO] = set()


@contextmanager
def _ignore_unsupported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRNOS:
            raise


def open_existing(path: Path, *, writable: bool) -> int:
    """Return a file descriptor. `O_NONBLOCK` keeps the call from blocking on a named pipe."""
    return os.open(path, (os.O_WRONLY if writable else os.O_RDONLY) | os.O_NONBLOCK)


def create_replacement(path: Path, target: Path) -> int:
    """Create the file that will replace `target`, without exposing it to more users."""
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600 if target.exists() else 0o666)


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Read up to `size` bytes at `offset`. Threads may share `descriptor`."""
    return os.pread(descriptor, size, offset)


def read_some(descriptor: int, buffer: memoryview, offset: int) -> int:
    """Read into `buffer` from `offset`, and return the byte count."""
    return os.preadv(descriptor, [buffer], offset)


def write_some(descriptor: int, data: memoryview, offset: int) -> int:
    """Write a prefix of `data` at `offset`, and return its size."""
    return os.pwrite(descriptor, data, offset)


def sync_file(descriptor: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, fsync does not flush the drive's cache.
        with _ignore_unsupported():
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        with _ignore_unsupported():
            sync_file(descriptor)
    finally:
        os.close(descriptor)


def can_replace(path: Path) -> bool:
    """Return False if another program's open handle would make `replace_file` fail."""
    return True


def replace_file(source: Path, target: Path, backup: Path) -> None:
    """Rename `source` to `target`, whose readers keep the old file. `backup` may then name it."""
    with suppress(OSError):  # `target` may not exist, or the file system may lack hard links.
        os.link(target, backup)
    source.replace(target)


def remove_file(path: Path) -> None:
    """Make the name `path` available at once, even if the file is open."""
    path.unlink()


def open_lock_file(path: Path) -> FileIO:
    """Open or create a file for `try_lock_file`. Close it with `close_lock_file`."""
    _lock_files.add(file := FileIO(os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)))
    return file


def open_data_file(path: Path) -> FileIO:
    """Open an existing file for `try_lock_inode`. Close it with `close_lock_file`."""
    _lock_files.add(file := FileIO(open_existing(path, writable=True), "w"))
    return file


def close_lock_file(file: FileIO) -> None:
    file.close()
    _lock_files.discard(file)


def _close_inherited_lock_files() -> None:
    while _lock_files:
        _lock_files.pop().close()


os.register_at_fork(after_in_child=_close_inherited_lock_files)


def try_lock_file(file: FileIO) -> bool:
    """Take an exclusive lock without blocking. Return whether `file` now holds it."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def try_lock_inode(file: FileIO) -> bool:
    """Exclude the writers that reach `file` by another path. Return False if one holds it.

    The HDF5 library calls `flock` on each file that it opens, so `flock` would also conflict with
    plain h5py readers. Linux's open file description locks are independent of it. Without them,
    `flock` is used only on a file that has several hard links.
    """
    if sys.platform == "linux":
        with _ignore_unsupported():
            try:
                fcntl.fcntl(file, fcntl.F_OFD_SETLK, _FLOCK_STRUCT.pack(fcntl.F_WRLCK))
            except BlockingIOError:
                return False
            return True
    return os.fstat(file.fileno()).st_nlink == 1 or try_lock_file(file)


def unlock_inode(file: FileIO) -> None:
    """Closing is not enough while a newly forked child still has a copy of the descriptor."""
    if sys.platform == "linux":
        with _ignore_unsupported():
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, _FLOCK_STRUCT.pack(fcntl.F_UNLCK))
            return
    fcntl.flock(file, fcntl.LOCK_UN)


def copy_permissions(source: Path, target: Path, descriptor: int) -> None:
    """Copy the owner, mode, ACL and extended attributes of `source` to the open `target`."""
    status = source.stat()
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):  # An unprivileged process may not change ownership.
            os.fchown(descriptor, owner, group)
    with _ignore_unsupported():
        if hasattr(_posix, "_fcopyfile"):  # macOS, where Python has no public equivalent.
            with source.open("rb") as source_file:
                _posix._fcopyfile(source_file.fileno(), descriptor, _COPYFILE_FLAGS)
        else:
            _copy_extended_attributes(source, descriptor)
    mode = stat.S_IMODE(status.st_mode)
    if os.fstat(descriptor).st_gid != status.st_gid:
        # A different group gets no more permissions than "others" had.
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    os.fchmod(descriptor, mode)


def _copy_extended_attributes(source: Path, descriptor: int) -> None:
    names = os.listxattr(source)
    if _POSIX_ACL not in names and _POSIX_ACL in os.listxattr(descriptor):
        os.removexattr(descriptor, _POSIX_ACL)  # It was inherited from the directory.
    # Set an ACL last, as it may revoke the permission to set the other attributes.
    for name in sorted(
        {*names}.difference(_SIGNATURE_ATTRIBUTES), key=_ACL_ATTRIBUTES.__contains__
    ):
        try:
            os.setxattr(descriptor, name, os.getxattr(source, name))
        except PermissionError:
            # Some attributes require privileges. Only dropping an ACL could expose the file.
            if name in _ACL_ATTRIBUTES:
                raise


def resolve_path(path: Path) -> Path:
    """Resolve the path of a file that another process may be replacing."""
    return path.resolve()


def iter_drives() -> Iterator[str]:
    """Yield the drives and their network shares, such as "C:" and "//server/share"."""
    return iter(())


def has_hidden_attribute(entry: os.DirEntry[str]) -> bool:
    return False


def expand_wildcards(argument: str) -> list[str]:
    """Return the paths for a command-line argument, unless the shell has expanded it."""
    return [argument]


def get_memory_limit() -> int:
    """Return the minimum of physical memory and the rlimits, in bytes."""
    physical_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    rlimits = [resource.getrlimit(name)[0] for name in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min([physical_bytes, *(limit for limit in rlimits if limit > 0)])


def find_libc_function(name: str) -> Any:
    """Return None if the C library has no such function."""
    return getattr(ctypes.CDLL(None), name, None)


register_at_fork = os.register_at_fork


def enable_escape_sequences() -> None:
    """Make the terminal interpret ANSI escape sequences."""


def is_broken_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError)
