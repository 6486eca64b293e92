"""Atomic replacement: the permissions that a replaced file keeps, and syncing."""

import errno
import os
import stat
import struct

import pytest

from simindex.errors import StorageError
from simindex.storage.files import write_atomically
from simindex.storage.locking import acquire_write_lock

fcntl = pytest.importorskip("fcntl", reason="test_windows.py has the counterparts")

ACL_ATTRIBUTE = "system.posix_acl_access"
# Linux's encoding of: the owner reads and writes, user 4242 reads, no access for anyone else.
ACL_ENTRIES = [(1, 6, -1), (2, 4, 4242), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
SINGLE_READER_ACL = struct.pack("<I", 2) + b"".join(
    struct.pack("<HHi", *entry) for entry in ACL_ENTRIES
)


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "i.h5").write_bytes(b"old")
    path.chmod(0o600)
    return path


def replace_file(path, before_replacing=lambda: None):
    with acquire_write_lock(path, 0), write_atomically(path) as file:
        file.write(b"new")
        before_replacing()


def set_attribute(path, name, value):
    try:
        os.setxattr(path, name, value)
    except AttributeError, OSError:
        pytest.skip(f"this file system does not support {name}")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_acl_and_extended_attributes_are_preserved(path):
    set_attribute(path, ACL_ATTRIBUTE, SINGLE_READER_ACL)
    set_attribute(path, "user.origin", b"tickets")
    expected_permissions = get_mode(path), os.getxattr(path, ACL_ATTRIBUTE)
    replace_file(path)
    assert (get_mode(path), os.getxattr(path, ACL_ATTRIBUTE)) == expected_permissions
    assert (path.read_bytes(), os.getxattr(path, "user.origin")) == (b"new", b"tickets")


def test_default_acl_of_the_directory_is_not_inherited(path):
    path.chmod(0o640)
    set_attribute(path.parent, "system.posix_acl_default", SINGLE_READER_ACL)
    replace_file(path)
    assert ACL_ATTRIBUTE not in os.listxattr(path)
    assert get_mode(path) == 0o640


def test_mode_is_read_at_the_time_of_replacement(path):
    path.chmod(0o644)
    replace_file(path, lambda: path.chmod(0o600))
    assert get_mode(path) == 0o600


def test_different_group_does_not_get_the_group_permissions(path, monkeypatch):
    try:
        os.chown(path, -1, os.getegid() + 1)
    except PermissionError:
        pytest.skip("this user cannot change a file's group")
    path.chmod(0o664)
    monkeypatch.setattr(os, "fchown", lambda *_: None)
    replace_file(path)
    assert get_mode(path) == 0o644


@pytest.mark.parametrize("error_code", [None, errno.ENOTSUP, errno.EIO])
def test_full_fsync_is_used_for_file_and_directory_if_supported(path, monkeypatch, error_code):
    calls, real_fcntl = [], fcntl.fcntl

    def fake_fcntl(descriptor, command, *arguments):
        if command != fcntl.F_FULLFSYNC:
            return real_fcntl(descriptor, command, *arguments)
        if error_code:
            raise OSError(error_code, os.strerror(error_code))
        return calls.append("F_FULLFSYNC")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", fake_fcntl)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    if error_code == errno.EIO:
        with pytest.raises(StorageError):
            replace_file(path)
        assert path.read_bytes() == b"old"
    else:
        replace_file(path)
        assert calls == ["fsync" if error_code else "F_FULLFSYNC"] * 2
