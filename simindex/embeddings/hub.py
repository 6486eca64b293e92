"""Downloads of models from the Hugging Face Hub."""

import os
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from simindex.errors import MissingFileError

# The seconds within which the hub must list a repository. File downloads have the client's own
# timeouts, which limit the time without data and not the total time.
_LISTING_TIMEOUT = 30.0


class HubRepository:
    """The files of one commit of a model. The hub is contacted only on a cache miss."""

    def __init__(self, name: str, revision: str | None) -> None:
        from huggingface_hub import constants

        # The client reads this variable when it is imported, which may have happened already.
        if "HF_HUB_DISABLE_TELEMETRY" not in os.environ:
            constants.HF_HUB_DISABLE_TELEMETRY = True
        self._name = name
        self._is_listing_requested = False
        self.revision = revision  # None is the main branch, until the first file pins the commit

    def fetch_file(self, filename: str) -> Path | None:
        """Return the cached path of a file, or None if the repository does not have it."""
        try:
            path = self.find_cached_file(filename) or self._download_file(filename)
        except Exception as error:  # The hub client lets the errors of its HTTP client through.
            raise MissingFileError(
                f"the model {self._name!r} is not a directory and cannot be downloaded ({error}); "
                "check the name and the network, or pass a directory that contains the model"
            ) from error
        if path and not self.revision:
            self.revision = path.parents[filename.count("/")].name
        return path

    def find_cached_file(self, filename: str) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        path = try_to_load_from_cache(self._name, filename, revision=self.revision)
        return Path(path) if isinstance(path, str) else None

    def _download_file(self, filename: str) -> Path | None:
        from huggingface_hub import hf_hub_download

        # The listing distinguishes a file that the repository lacks from one not yet downloaded.
        listing = self._read_cached_listing()
        if listing is not None and filename not in listing:
            return None
        if not self._is_listing_requested:
            self._request_listing()
            self._is_listing_requested = True
            listing = self._read_cached_listing()
        # Without a listing, the hub is unreachable and the client has fallen back to its cache.
        if filename not in (listing or ()):
            return None
        return Path(hf_hub_download(self._name, filename, revision=self.revision))

    def _read_cached_listing(self) -> set[str] | None:
        from huggingface_hub import get_cached_repo_tree
        from huggingface_hub.errors import CachedRepoTreeNotFoundError

        with suppress(CachedRepoTreeNotFoundError):
            return {file.path for file in get_cached_repo_tree(self._name, revision=self.revision)}
        return None

    def _request_listing(self) -> None:
        """Make the client cache the listing, which it does when it downloads a snapshot.

        The client sends those requests without a timeout, and has no parameter for one. So the
        call runs on a daemon thread, which is abandoned at the deadline.
        """
        from huggingface_hub import snapshot_download

        result: Future[object] = Future()

        def download() -> None:
            try:
                result.set_result(
                    snapshot_download(
                        self._name, revision=self.revision, allow_patterns="config.json"
                    )
                )
            except Exception as error:
                result.set_exception(error)

        thread = threading.Thread(target=download, name="simindex-hub", daemon=True)
        thread.start()
        thread.join(_LISTING_TIMEOUT)
        if not result.done():
            raise TimeoutError(f"timeout: no response from the hub in {_LISTING_TIMEOUT:g} seconds")
        result.result()
