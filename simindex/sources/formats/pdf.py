"""The parser for PDF, which extracts lines, form values, outline and title with PDFium."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

from simindex.runtime.forks import fork_locks
from simindex.sources.formats.base import ParseContext, UnreadableFileError
from simindex.sources.formats.content import (
    ParsedDocument,
    collapse_whitespace,
    is_placeholder_title,
)
from simindex.sources.formats.pdf_forms import insert_field_values, iter_field_values, read_string
from simindex.sources.formats.pdf_layout import Bookmark, Line, reflow_pages
from simindex.sources.formats.pdf_lines import TextPage

# PDFium is not thread-safe, even for different documents.
_PDFIUM_LOCK = threading.RLock()
fork_locks.append(_PDFIUM_LOCK)

# Up to this fraction of a book's pages may be blank or contain only an image.
_MAX_BLANK_PAGE_FRACTION = 0.25
_MAX_LISTED_PAGES = 10
_DAMAGE_REASON = "a damaged PDF; copy it again"


def parse_pdf(blocks: Iterator[bytes], context: ParseContext) -> ParsedDocument:
    import pypdfium2 as pdfium

    data, name, api = context.read_bytes(blocks), context.name, pdfium.raw
    try:
        with _PDFIUM_LOCK, closing(pdfium.PdfDocument(data)) as pdf:
            title = collapse_whitespace(read_string(partial(api.FPDF_GetMetaText, pdf, b"Title")))
            outline = _read_outline(api, pdf, context)
            pages = _read_pages(api, pdf, context, has_outline=bool(outline))
    except pdfium.PdfiumError as error:
        if getattr(error, "err_code", None) in (api.FPDF_ERR_PASSWORD, api.FPDF_ERR_SECURITY):
            raise UnreadableFileError(name, "encrypted; save it without a password") from None
        raise UnreadableFileError(name, _DAMAGE_REASON) from None
    return reflow_pages(pages, outline, None if is_placeholder_title(title) else title)


def _read_outline(api: Any, pdf: Any, context: ParseContext) -> list[Bookmark]:
    bookmarks, damaged_count = [], 0
    for entry in pdf.get_toc():
        if not (destination := entry.get_dest()):
            continue  # It groups other entries, or links to another file.
        page_index = destination.get_index()
        try:
            title = collapse_whitespace(entry.get_title())
        except UnicodeError:
            title, page_index = "", None
        if page_index is None or page_index >= len(pdf):
            damaged_count += 1
        elif title:
            mode, view = destination.get_view()
            has_position = mode == api.PDFDEST_VIEW_XYZ and len(view) > 1 and view[1] > 0
            bookmarks.append(Bookmark(page_index, title, view[1] if has_position else math.inf))
    if damaged_count:
        context.add_note(f"damaged bookmarks were left out: {damaged_count}")
    return bookmarks


def _read_pages(api: Any, pdf: Any, context: ParseContext, has_outline: bool) -> list[list[Line]]:
    """Return the lines of each page. A damaged page has none, so later pages keep their numbers."""
    # PDFium keeps a pointer to this structure. It has no callbacks, so no script runs.
    form_callbacks = api.FPDF_FORMFILLINFO(version=2)
    form = api.FPDFDOC_InitFormFillEnvironment(pdf, form_callbacks)
    try:
        # Without an outline, headings can be detected only by their font size.
        pages = [
            _read_page(api, pdf, form, page_index, not has_outline or page_index == 0)
            for page_index in range(len(pdf))
        ]
    finally:
        api.FPDFDOC_ExitFormFillEnvironment(form)
    damaged_numbers = [str(number) for number, lines in enumerate(pages, 1) if lines is None]
    if not any(pages):
        no_text_reason = "a PDF with no text; if it is scanned, run OCR on it"
        raise UnreadableFileError(
            context.name, _DAMAGE_REASON if damaged_numbers else no_text_reason
        )
    if damaged_numbers:
        if len(damaged_numbers) > _MAX_LISTED_PAGES:
            damaged_numbers[_MAX_LISTED_PAGES:] = [
                f"and {len(damaged_numbers) - _MAX_LISTED_PAGES} more"
            ]
        context.add_note(f"damaged pages were left out: page {', '.join(damaged_numbers)}")
    if (blank_count := pages.count([])) > _MAX_BLANK_PAGE_FRACTION * len(pages):
        context.add_note(
            f"{blank_count} of {len(pages)} pages have no text; if they are scanned, run OCR"
        )
    return [lines or [] for lines in pages]


def _read_page(
    api: Any, pdf: Any, form: Any, page_index: int, with_font_sizes: bool
) -> list[Line] | None:
    """Return None if the page cannot be loaded."""
    if not (page := api.FPDF_LoadPage(pdf, page_index)):
        return None
    try:
        with closing(TextPage(api, page)) as text_page:
            lines = text_page.read_lines(with_font_sizes)
        has_form = api.FPDF_GetFormType(pdf) != api.FORMTYPE_NONE
        insert_field_values(lines, list(iter_field_values(api, form, page, has_form)))
        return lines
    finally:
        api.FPDF_ClosePage(page)
