"""The functions of `posix`, which documents them, implemented with the Win32 API.

Every handle shares read, write and delete access, so that a file can be appended to and renamed
while readers have it open or mapped. Python's `open` does not share delete access. A conflict with
such a handle raises `BlockingIOError`.
"""

import ctypes
import errno
import msvcrt
import os
import stat
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID
from functools import partial
from glob import glob
from io import FileIO
from pathlib import Path
from typing import Any

assert sys.platform == "win32"  # Elsewhere, mypy skips the rest of the module.

HAS_ATOMIC_REPLACE = False
IGNORES_CASE = True
END_OF_INPUT_KEYS = "Ctrl-Z, Enter"

# Constants of the Windows SDK.
_GENERIC_READ, _GENERIC_WRITE, _DELETE = 0x80000000, 0x40000000, 0x10000
_SHARE_ALL = 7
_CREATE_NEW, _OPEN_EXISTING, _OPEN_ALWAYS = 1, 3, 4
_WRITE_THROUGH, _DELETE_ON_CLOSE = 0x80000000, 0x04000000
_BACKUP_SEMANTICS, _OPEN_REPARSE_POINT = 0x02000000, 0x00200000
_FILE_RENAME_INFO, _FILE_RENAME_INFO_EX = 3, 22
_REPLACE_IF_EXISTS, _POSIX_SEMANTICS = 1, 2
_EXCLUSIVE_LOCK_WITHOUT_WAITING = 3
_OWNER_INFORMATION, _DACL_INFORMATION = 1, 4
_VIRTUAL_TERMINAL_PROCESSING = 4
_SHARING_VIOLATION, _LOCK_VIOLATION, _HANDLE_EOF = 32, 33, 38
_UNSUPPORTED_ERRORS = 1, 50  # ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED
_INVALID_HANDLE = HANDLE(-1).value
_PRESERVED_ATTRIBUTES = stat.FILE_ATTRIBUTE_ENCRYPTED | stat.FILE_ATTRIBUTE_HIDDEN

# A lock blocks I/O on its range, so it covers one byte beyond the end of any file.
_LOCK_OFFSET = 1 << 62
_MAX_TRANSFER_BYTES = 1 << 30
# Virus scanners and indexing services open a new file for a moment.
_RETRY_DELAYS_SECONDS = 0.001, 0.01, 0.05, 0.2, 0.5


def _bind_function(library: str, name: str, *argument_types: Any, result_type: Any = BOOL) -> Any:
    """Return a Win32 function that raises `OSError` if it fails."""

    def check_result(result: int, *_: object) -> int:
        if result and result != _INVALID_HANDLE:
            return result
        if (code := ctypes.get_last_error()) in (_SHARING_VIOLATION, _LOCK_VIOLATION):
            raise BlockingIOError(errno.EAGAIN, "another program has the file open")
        raise ctypes.WinError(code)

    function = ctypes.WinDLL(library, use_last_error=True)[name]
    function.argtypes, function.restype = argument_types, result_type
    function.errcheck = check_result  # type: ignore[assignment]
    return function


_bind_kernel32 = partial(_bind_function, "kernel32")
_create_file = _bind_kernel32(
    "CreateFileW", LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE, result_type=HANDLE
)
_read_file = _bind_kernel32("ReadFile", HANDLE, LPVOID, DWORD, LPVOID, LPVOID)
_write_file = _bind_kernel32("WriteFile", HANDLE, LPVOID, DWORD, LPVOID, LPVOID)
_lock_range = _bind_kernel32("LockFileEx", HANDLE, DWORD, DWORD, DWORD, DWORD, LPVOID)
_unlock_range = _bind_kernel32("UnlockFileEx", HANDLE, DWORD, DWORD, DWORD, LPVOID)
_set_information = _bind_kernel32("SetFileInformationByHandle", HANDLE, DWORD, LPVOID, DWORD)
_get_memory_status = _bind_kernel32("GlobalMemoryStatusEx", LPVOID)
_get_console_mode = _bind_kernel32("GetConsoleMode", HANDLE, LPVOID)
_set_console_mode = _bind_kernel32("SetConsoleMode", HANDLE, DWORD)
_get_security = _bind_function(
    "advapi32", "GetFileSecurityW", LPCWSTR, DWORD, LPVOID, DWORD, LPVOID
)
_set_security = _bind_function("advapi32", "SetFileSecurityW", LPCWSTR, DWORD, LPVOID)


def _retry_on[Result](error_type: type[OSError], operation: Callable[[], Result]) -> Result:
    for delay in _RETRY_DELAYS_SECONDS:
        with suppress(error_type):
            return operation()
        time.sleep(delay)
    return operation()


def _open_shared(path: Path, access: int, disposition: int = _OPEN_EXISTING, flags: int = 0) -> int:
    handle = _create_file(str(path), access, _SHARE_ALL, None, disposition, flags, None)
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def _make_overlapped(offset: int) -> Any:
    """Return an OVERLAPPED structure. With a synchronous handle it only specifies the offset."""
    return ctypes.create_string_buffer(struct.pack("PPQP", 0, 0, offset, 0))


def _transfer_bytes(function: Any, descriptor: int, view: memoryview, offset: int) -> int:
    import numpy as np  # ctypes cannot take the address of a read-only buffer.

    address, count = np.frombuffer(view, np.uint8).ctypes.data, DWORD()
    handle, size = msvcrt.get_osfhandle(descriptor), min(len(view), _MAX_TRANSFER_BYTES)
    try:
        function(handle, address, size, ctypes.byref(count), _make_overlapped(offset))
    except OSError as error:
        if error.winerror != _HANDLE_EOF:
            raise
    return count.value


def open_existing(path: Path, *, writable: bool) -> int:
    # Without this flag a directory would be reported as "access is denied".
    return _open_shared(
        path, _GENERIC_WRITE if writable else _GENERIC_READ, flags=_BACKUP_SEMANTICS
    )


def create_replacement(path: Path, target: Path) -> int:
    access = _GENERIC_READ | _GENERIC_WRITE
    if not target.exists():
        return _open_shared(path, access, _CREATE_NEW)
    attributes = target.stat().st_file_attributes & _PRESERVED_ATTRIBUTES
    descriptor = _open_shared(path, access, _CREATE_NEW, attributes)
    with suppress(OSError):  # The call before the replacement reports it.
        copy_permissions(target, path, descriptor)
    return descriptor


def read_some(descriptor: int, buffer: memoryview, offset: int) -> int:
    return _transfer_bytes(_read_file, descriptor, buffer, offset)


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    buffer = memoryview(bytearray(size))
    return bytes(buffer[: read_some(descriptor, buffer, offset)])


def write_some(descriptor: int, data: memoryview, offset: int) -> int:
    return _transfer_bytes(_write_file, descriptor, data, offset)


def sync_file(descriptor: int) -> None:
    os.fsync(descriptor)  # FlushFileBuffers, which also flushes the drive's cache.


def sync_directory(directory: Path) -> None:
    """Not needed: NTFS flushes a rename that is made through a write-through handle."""


@contextmanager
def _open_for_renaming(path: Path, flags: int = _WRITE_THROUGH) -> Iterator[int]:
    open_file = partial(_open_shared, path, _DELETE, flags=flags | _OPEN_REPARSE_POINT)
    descriptor = _retry_on(BlockingIOError, open_file)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _rename_file(descriptor: int, path: Path, flags: int = 0) -> None:
    name = str(path).encode("utf-16-le", "surrogatepass")
    information = struct.pack("IPI", flags, 0, len(name)) + name + bytes(4)
    class_id = _FILE_RENAME_INFO_EX if flags else _FILE_RENAME_INFO
    _set_information(msvcrt.get_osfhandle(descriptor), class_id, information, len(information))


def can_replace(path: Path) -> bool:
    try:
        os.close(_open_shared(path, _DELETE))
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def replace_file(source: Path, target: Path, backup: Path) -> None:
    """MoveFileEx, and so `os.replace`, fails if any process has `target` open.

    A rename with POSIX semantics succeeds atomically, but only some file systems, such as NTFS,
    implement it. On the others `target` is first renamed to `backup`.
    """
    with _open_for_renaming(source) as descriptor:
        with suppress(OSError):
            return _rename_file(descriptor, target, _REPLACE_IF_EXISTS | _POSIX_SEMANTICS)
        with suppress(FileNotFoundError), _open_for_renaming(target) as target_descriptor:
            _rename_file(target_descriptor, backup)
        _rename_file(descriptor, target)


def remove_file(path: Path) -> None:
    """A deleted file keeps its name until its last handle is closed, so it gets a unique one.

    Unlike DeleteFile, FILE_FLAG_DELETE_ON_CLOSE also applies to a mapped file.
    """
    with _open_for_renaming(path, _DELETE_ON_CLOSE) as descriptor:
        _rename_file(descriptor, path.with_name(f".{os.urandom(8).hex()}.deleted"))


def open_lock_file(path: Path) -> FileIO:
    # Access is denied while a file that a killed process was deleting is still open elsewhere.
    open_file = partial(_open_shared, path, _GENERIC_READ, _OPEN_ALWAYS, _OPEN_REPARSE_POINT)
    return FileIO(_retry_on(PermissionError, open_file))


def open_data_file(path: Path) -> FileIO:
    return FileIO(open_existing(path, writable=True), "w")


def close_lock_file(file: FileIO) -> None:
    """Unlock first, as Windows may release the locks of a closed handle only later."""
    with suppress(OSError):
        unlock_inode(file)
    file.close()


def try_lock_file(file: FileIO) -> bool:
    with suppress(OSError):  # A handle's own lock would conflict with the new one.
        unlock_inode(file)
    handle, position = msvcrt.get_osfhandle(file.fileno()), _make_overlapped(_LOCK_OFFSET)
    try:
        _lock_range(handle, _EXCLUSIVE_LOCK_WITHOUT_WAITING, 0, 1, 0, position)
    except BlockingIOError:
        return False
    return True


try_lock_inode = try_lock_file


def unlock_inode(file: FileIO) -> None:
    _unlock_range(msvcrt.get_osfhandle(file.fileno()), 0, 1, 0, _make_overlapped(_LOCK_OFFSET))


def _read_security(path: Path, part: int) -> bytes:
    buffer = ctypes.create_string_buffer(1 << 17)  # An ACL has at most 64 KiB.
    _get_security(str(path), part, buffer, len(buffer), ctypes.byref(DWORD()))
    return buffer.raw


def copy_permissions(source: Path, target: Path, descriptor: int) -> None:
    for part in (_DACL_INFORMATION, _OWNER_INFORMATION):
        try:
            if (security := _read_security(source, part)) != _read_security(target, part):
                _set_security(str(target), part, security)
        except OSError as error:
            # An unprivileged process may not change ownership.
            if part == _DACL_INFORMATION and error.winerror not in _UNSUPPORTED_ERRORS:
                raise


def resolve_path(path: Path) -> Path:
    """`resolve` opens the file and queries its name, which a concurrent replacement changes."""
    resolved = path.resolve()
    while resolved != (resolved := path.resolve()):
        pass
    return resolved


def iter_drives() -> Iterator[str]:
    drives = os.listdrives()
    yield from (drive.rstrip("\\") for drive in drives)
    for drive in drives:
        with suppress(OSError):  # A network drive resolves to its share.
            yield Path(drive).resolve().drive.replace("\\", "/")


def has_hidden_attribute(entry: os.DirEntry[str]) -> bool:
    return bool(entry.stat(follow_symlinks=False).st_file_attributes & stat.FILE_ATTRIBUTE_HIDDEN)


def expand_wildcards(argument: str) -> list[str]:
    matches = [] if os.path.lexists(argument) else sorted(glob(argument))  # noqa: PTH207
    return matches or [argument]


def get_memory_limit() -> int:
    status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its size, then the physical memory.
    _get_memory_status(status)
    return int(status[1])


def find_libc_function(name: str) -> Any:
    return None


def register_at_fork(**handlers: Callable[[], object]) -> None:
    """Windows has no fork."""


def enable_escape_sequences() -> None:
    for descriptor in (1, 2):
        with suppress(OSError):  # It is not a console.
            _get_console_mode(
                handle := msvcrt.get_osfhandle(descriptor), ctypes.byref(mode := DWORD())
            )
            _set_console_mode(handle, mode.value | _VIRTUAL_TERMINAL_PROCESSING)


def is_broken_pipe(error: OSError) -> bool:
    """The C runtime reports a write to a closed pipe as EINVAL."""
    is_stream_error = type(error) is OSError and error.filename is None
    return isinstance(error, BrokenPipeError) or (is_stream_error and error.errno == errno.EINVAL)
