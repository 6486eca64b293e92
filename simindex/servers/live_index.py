"""An index that follows commits, and the query limit that both servers share."""

import logging

from simindex.errors import InputError, SimIndexError
from simindex.index import Index

MAX_QUERY_LENGTH = 1000

_logger = logging.getLogger(__name__)


class LiveIndex:
    """Serves the latest commit of `index`, or the last readable one while its file is not."""

    def __init__(self, index: Index) -> None:
        index.search("warm up", prefix=True)  # Loads the kernels, and refuses `words_only`.
        self._index = index
        self.path = index.path.resolve()
        self._last_error = ""

    def refresh_index(self) -> Index:
        try:
            self._index.refresh()
            self._last_error = ""
        except (SimIndexError, OSError) as error:
            if str(error) != self._last_error:
                self._last_error = str(error)
                _logger.warning("Serving the previous commit: %s", error)
        return self._index


def validate_query(query: str) -> str:
    if len(query) > MAX_QUERY_LENGTH:
        raise InputError(
            f"the query has {len(query):,} characters; the limit is {MAX_QUERY_LENGTH:,}"
        )
    return query
