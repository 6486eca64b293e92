"""The text that was entered into a PDF page: the values of form fields, and typewriter boxes."""

import ctypes
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from simindex.sources.formats.content import collapse_whitespace
from simindex.sources.formats.pdf_layout import Line

# The names that producers give to the checked state of a box. Other names describe the choice.
_GENERIC_STATES = frozenset({"yes", "on", "true", "x"})
# In points. A field's rectangle may start just above the baseline of its label.
_BASELINE_TOLERANCE = 3


class FieldValue(NamedTuple):
    text: str
    left: float
    bottom: float
    top: float


def read_string(get_string: Callable[[Any, int], int]) -> str:
    """Call a PDFium function that writes UTF-16 to a buffer and returns the required size."""
    buffer = (ctypes.c_ushort * (get_string(None, 0) // 2 + 1))()
    get_string(buffer, ctypes.sizeof(buffer))
    return bytes(buffer).decode("utf-16-le", "ignore").partition("\0")[0]


def iter_field_values(api: Any, form: Any, page: Any, has_form: bool) -> Iterator[FieldValue]:
    """Yield the visible values. `api` is `pypdfium2.raw`, and `form` its form environment.

    Editors append their annotations. Unless the file `has_form`, the search therefore ends at the
    page's last link, as visiting all links of a manual would add 10% to the time.
    """
    is_page_registered = False
    for index in reversed(range(api.FPDFPage_GetAnnotCount(page))):
        annotation = api.FPDFPage_GetAnnot(page, index)
        try:
            subtype = api.FPDFAnnot_GetSubtype(annotation)
            if subtype == api.FPDF_ANNOT_WIDGET:
                if not is_page_registered:
                    # Adds the fields that the form's own list lacks, as after merging files.
                    api.FORM_OnAfterLoadPage(page, form)
                    is_page_registered = True
                text = _read_widget(api, form, annotation)
            elif subtype == api.FPDF_ANNOT_FREETEXT:
                text = read_string(partial(api.FPDFAnnot_GetStringValue, annotation, b"Contents"))
            elif subtype == api.FPDF_ANNOT_LINK and not has_form:
                break
            else:
                continue
            hidden_flags = api.FPDF_ANNOT_FLAG_HIDDEN | api.FPDF_ANNOT_FLAG_NOVIEW
            if text.strip() and not api.FPDFAnnot_GetFlags(annotation) & hidden_flags:
                box = api.FS_RECTF()
                api.FPDFAnnot_GetRect(annotation, box)
                yield FieldValue(
                    collapse_whitespace(text), box.left, *sorted((box.bottom, box.top))
                )
        finally:
            api.FPDFPage_CloseAnnot(annotation)
    if is_page_registered:
        api.FORM_OnBeforeClosePage(page, form)


def _read_widget(api: Any, form: Any, widget: Any) -> str:
    field_type = api.FPDFAnnot_GetFormFieldType(form, widget)
    if field_type in (api.FPDF_FORMFIELD_CHECKBOX, api.FPDF_FORMFIELD_RADIOBUTTON):
        if not api.FPDFAnnot_IsChecked(form, widget):
            return ""
        state = read_string(partial(api.FPDFAnnot_GetFormFieldExportValue, form, widget))
        return "☒" if state.lower() in _GENERIC_STATES or state.isdigit() else f"☒ {state}"
    if field_type in (api.FPDF_FORMFIELD_COMBOBOX, api.FPDF_FORMFIELD_LISTBOX):
        # The value of a choice may be a code, and the displayed text is the option's label.
        if labels := [
            read_string(partial(api.FPDFAnnot_GetOptionLabel, form, widget, index))
            for index in range(api.FPDFAnnot_GetOptionCount(form, widget))
            if api.FPDFAnnot_IsOptionSelected(form, widget, index)
        ]:
            return ", ".join(labels)
    elif field_type != api.FPDF_FORMFIELD_TEXTFIELD or (
        api.FPDFAnnot_GetFormFieldFlags(form, widget) & api.FPDF_FORMFLAG_TEXT_PASSWORD
    ):
        return ""
    return read_string(partial(api.FPDFAnnot_GetFormFieldValue, form, widget))


def insert_field_values(lines: list[Line], values: list[FieldValue]) -> None:
    """Append each value to the line at its height, or else insert it below the nearest line."""
    for value in sorted(values, key=lambda value: (value.left, -value.top)):
        min_baseline = value.bottom - _BASELINE_TOLERANCE
        nearest = min(
            (index for index, line in enumerate(lines) if line.baseline >= min_baseline),
            key=lambda index: lines[index].baseline,
            default=-1,
        )
        if nearest >= 0 and lines[nearest].baseline <= value.top:
            lines[nearest] = lines[nearest]._replace(text=f"{lines[nearest].text} {value.text}")
        else:
            lines.insert(nearest + 1, Line(value.text, value.bottom, 0))
