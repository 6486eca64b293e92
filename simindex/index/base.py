"""An index's file and its current snapshot."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from simindex.errors import InputError
from simindex.indexing import inspection
from simindex.indexing.snapshot import EncoderCache, Snapshot
from simindex.results import Document
from simindex.runtime.system import resolve_path
from simindex.settings import validate_path


class IndexBase:
    """The part of `Index` that holds the snapshot, which the other parts query."""

    def __init__(self, path: str | os.PathLike[str], *, encoder: Any = None) -> None:
        """The same as `simindex.open`."""
        self.path = validate_path(path)
        self._encoder = EncoderCache(encoder)
        self._snapshot: Snapshot | None = Snapshot.open(resolve_path(self.path), self._encoder)
        if encoder is not None and not self._snapshot.settings.is_dense:
            raise InputError(
                f"{self.path} was built without an encoder or embeddings; omit encoder"
            )

    @property
    def _state(self) -> Snapshot:
        if (snapshot := self._snapshot) is None:
            raise InputError(f"{self.path} is closed; open it again")
        return snapshot

    def close(self) -> None:
        """Release the file. Arrays and hits that were returned earlier stay valid.

        >>> index.close()
        """
        self._snapshot = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), encoder=self._encoder.user_encoder), (self.path,)

    def __repr__(self) -> str:
        return f"simindex.open({str(self.path)!r})"

    def __len__(self) -> int:
        state = self._state
        return 0 if state.settings.words_only else len(state.documents)

    def __bool__(self) -> bool:
        return True  # An index without documents is still an index.

    @property
    def info(self) -> dict[str, Any]:
        """Settings, counts, sizes and recall.

        >>> index.info["documents"], index.info["language"]
        (4, ['en'])
        """
        return inspection.describe_index(self._state)

    @property
    def documents(self) -> Mapping[str, Document]:
        """A read-only mapping from id to `Document`, oldest first.

        >>> index.documents["T-1"].text
        'The printer is offline again'
        """
        return self._state.documents

    def refresh(self) -> None:
        """Advance to the latest commit. Only new segments are read.

        >>> with simindex.open(index.path).writer() as other:
        ...     ids = other.upsert(["Scanner jams"])
        >>> index.refresh()
        >>> len(index)
        5
        """
        while True:
            latest = (current := self._state).load_latest(resolve_path(self.path))
            if self._snapshot is current:  # Otherwise another thread may have passed `latest`.
                self._snapshot = latest
                return

    def verify(self) -> dict[str, Any]:
        """Check every checksum, and FAISS's recall. Corruption raises `DamageError`.

        >>> index.verify()["passage_recall"]
        1.0
        """
        return inspection.verify_index(self._state)
