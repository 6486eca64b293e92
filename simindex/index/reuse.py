"""Text reuse."""

from simindex.index.base import IndexBase
from simindex.result_lists import TextReuses
from simindex.search.request import Where
from simindex.settings import validate_text


class ReuseOperations(IndexBase):
    def find_reuse(
        self, text: str | None = None, *, where: Where = None, against: Where = None
    ) -> TextReuses:
        """Return which stretches of a text, or of stored documents, come from which documents.

        A stretch is verbatim or lightly reworded, and has about a dozen words or more. There is one
        result per checked text and source, by descending `coverage`. Stock phrases are no reuse.

        Args:
            text: The text to check. Without one, stored documents are checked against each other.
            where: A filter on the stored documents to check, and on the sources unless `against`
                is passed. With `text`, it filters the sources.
            against: A filter on the sources. Without `where`, all other documents are checked.

        >>> source = "Open the side panel, lift the green lever and pull the toner cartridge out."
        >>> manuals = simindex.build("manuals.h5", [{"id": "M-1", "text": source}])
        >>> manuals.find_reuse(f"Try this. {source}")
        [TextReuse(id=None, source_id='M-1', coverage=0.875, spans=[((10, 84), (0, 74))])]
        """
        text = None if text is None else validate_text("text", text, None)
        return TextReuses(self._state.reuse_finder.find_reuse(text, where, against))
