"""Lazily computed attributes that are safe with threads and forks."""

import os
from collections.abc import Callable
from threading import Lock
from typing import Any


class lazy_property[Value]:
    """Like `functools.cached_property`, but concurrent first reads compute the value only once.

    There is one lock per attribute, instance and process. Unrelated readers therefore never
    contend, and a child that was forked while the lock was held does not deadlock.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:  # `inspect` and `help` read the descriptor from the class.
            return self  # type: ignore[return-value]
        attributes, name = vars(instance), self._compute.__name__
        lock_key = f"{name} in {os.getpid()}"
        try:
            with attributes.setdefault(lock_key, Lock()):
                if name not in attributes:
                    attributes[name] = self._compute(instance)
        finally:
            # Ctrl-C directly after `Lock.__enter__` leaves the lock held, so never reuse it.
            attributes.pop(lock_key, None)
        value: Value = attributes[name]
        return value
