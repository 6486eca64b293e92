"""The rows of the Markdown tables."""

from typing import Literal, NamedTuple

HEADER = "| Measure | simindex | Peer | Ratio | Quality and sample |\n|---|---|---|---|---|"

Unit = Literal["seconds", "bytes", "score", "fraction"]


class Row(NamedTuple):
    measure: str
    value: float | None = None
    peer: str = ""
    peer_value: float | None = None
    note: str = ""
    unit: Unit = "seconds"

    def __str__(self) -> str:
        peer = f"{self.peer}: {format_value(self.peer_value, self.unit)}" if self.peer else ""
        cells = (
            self.measure,
            format_value(self.value, self.unit),
            peer,
            self._format_ratio(),
            self.note,
        )
        return "| " + " | ".join(" ".join(cell.replace("|", "/").split()) for cell in cells) + " |"

    def _format_ratio(self) -> str:
        if not self.value or not self.peer_value:
            return ""
        ratio = self.value / self.peer_value
        if self.unit != "seconds":
            return f"{ratio:.3f}×"
        return f"{1 / ratio:.2f}× faster" if ratio <= 1 else f"{ratio:.2f}× the time"


def format_value(value: float | None, unit: Unit = "seconds") -> str:
    if value is None:
        return "n/a"
    if unit == "seconds":
        scale, name = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
        return f"{value * scale:.{1 + (value * scale < 10)}f} {name}"
    if unit == "bytes":
        return f"{value / 1e6:,.1f} MB"
    return f"{value:.4f}" if unit == "score" else f"{value:.2%}"
