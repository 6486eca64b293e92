"""An index's settings, and the validation of arguments, whose errors cite the parameter `name`."""

import errno
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, Self, get_args

from simindex.errors import InputError, InputTypeError
from simindex.results import Split, validate_split

Solver = Literal["randomized", "arpack"]

MAX_QUERY_LENGTH = 100_000
TITLE_FIELD = "title"
# The usual boost of a title in BM25F is 2 to 5.
TITLE_WEIGHT = 3.0
_MAX_FIELD_WEIGHT = 1000


def validate_int(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise InputTypeError(f"{name} must be an integer, not {value!r}")
    if (number := int(value)) < minimum or (maximum is not None and number > maximum):
        valid_range = (
            f"at least {minimum}" if maximum is None else f"between {minimum} and {maximum:,}"
        )
        raise InputError(f"{name} must be {valid_range}, not {value}")
    return number


def validate_threshold(threshold: object, default: float) -> float:
    if threshold is None:
        return default
    if not isinstance(threshold, Real) or not 0 < float(threshold) <= 1:
        raise InputError(f"threshold must be above 0 and at most 1, not {threshold!r}")
    return float(threshold)


def validate_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def validate_text(name: str, value: object, max_length: int | None = MAX_QUERY_LENGTH) -> str:
    if not isinstance(value, str):
        raise InputTypeError(f"{name} must be a string, not {type(value).__name__}")
    if max_length and len(value) > max_length:
        raise InputError(f"{name} has {len(value):,} characters; the limit is {max_length:,}")
    return value


def validate_strings(
    name: str, values: object, max_length: int | None = MAX_QUERY_LENGTH
) -> list[str]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputTypeError(f"{name} must be a list of strings, not {values!r:.80}")
    label = f"an item of {name}"
    return [validate_text(label, value, max_length) for value in values]


def validate_path(path: object) -> Path:
    """Return an absolute path, so that a change of the working directory does not affect it."""
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"a path must be a string or a Path, not {path!r:.80}")
    try:
        os.path.realpath(path, strict=os.path.ALLOW_MISSING)
    except (ValueError, OSError) as cause:
        # A NUL character, or a symbolic link cycle, which would otherwise look nonexistent.
        if isinstance(cause, ValueError) or cause.errno == errno.ELOOP:
            raise InputError(f"invalid path {os.fspath(path)!r}: {cause}") from None
    return Path(path).absolute()


@dataclass(frozen=True)
class Settings:
    """The options that an index is built with. None means that the value depends on the corpus."""

    dim: int | None = None
    window: int | None = None
    min_count: int | None = None
    max_words: int | None = None
    language: tuple[str, ...] = ("en",)
    auto_language: bool = False  # whether each training replaces `language` with what it detects
    split: Split | None = None
    words_only: bool = False
    solver: Solver = "randomized"
    textbook: bool = False
    encoder: str | None = None
    seed: int = 0
    fields: dict[str, float] | None = None
    embeddings: str | None = None
    dictionary: bool = True
    auto_retrain: bool = True
    teacher: str | None = None

    def __post_init__(self) -> None:
        maximums = {"dim": 1024, "window": 50, "min_count": None, "max_words": 10**8}
        for name, maximum in maximums.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, validate_int(name, value, 1, maximum))
        object.__setattr__(self, "seed", validate_int("seed", self.seed, 0, 2**32 - 1))
        object.__setattr__(self, "language", tuple(self.language))
        validate_choice("solver", self.solver, get_args(Solver))
        if self.split is not None:
            object.__setattr__(self, "split", validate_split(self.split))
        if self.fields is not None:
            object.__setattr__(self, "fields", _validate_field_weights(self.fields))
        if not isinstance(self.embeddings, str | None):
            raise InputTypeError(
                f"embeddings must name a key or column, not {self.embeddings!r:.80}"
            )
        if self.words_only and self.is_dense:
            raise InputError(
                "words_only stores no passages, so it cannot be used with encoder or embeddings"
            )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            dim=stored["dim"],
            window=stored["window"],
            min_count=stored["min_count"],
            max_words=stored["max_words"],
            language=stored["language"],
            auto_language=stored.get("auto_language", False),
            split=stored["split"],
            words_only=stored["words_only"],
            solver=stored["solver"],
            textbook=stored["textbook"],
            encoder=stored["encoder"],
            seed=stored["seed"],
            fields=stored["fields"],
            embeddings=stored["embeddings"],
            dictionary=stored["dictionary"],
            auto_retrain=stored["auto_retrain"],
            teacher=stored["teacher"],
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "dim": self.dim,
            "window": self.window,
            "min_count": self.min_count,
            "max_words": self.max_words,
            "language": self.language,
            "auto_language": self.auto_language,
            "split": self.split,
            "words_only": self.words_only,
            "solver": self.solver,
            "textbook": self.textbook,
            "encoder": self.encoder,
            "seed": self.seed,
            "fields": self.fields,
            "embeddings": self.embeddings,
            "dictionary": self.dictionary,
            "auto_retrain": self.auto_retrain,
            "teacher": self.teacher,
        }

    @property
    def is_dense(self) -> bool:
        """Whether passage vectors come from an encoder or the user instead of the word vectors."""
        return bool(self.encoder or self.embeddings)

    @property
    def field_weights(self) -> dict[str, float]:
        """The weight of each searched field, relative to 1 for the text."""
        # Only older releases stored an empty mapping, and those files have no titles indexed.
        weights = {} if self.fields == {} else {TITLE_FIELD: TITLE_WEIGHT} | (self.fields or {})
        text_weight = weights.pop("text", 1.0)
        return {name: weight / text_weight for name, weight in weights.items() if weight}


def _validate_field_weights(fields: object) -> dict[str, float]:
    if not isinstance(fields, Mapping):
        fields = dict.fromkeys(validate_strings("fields", fields), 1)
    for name, weight in fields.items():
        if not (name and isinstance(name, str) and isinstance(weight, Real)):
            raise InputTypeError(
                f"fields must map metadata keys to weights, not {name!r} to {weight!r:.80}"
            )
        if not 0 <= float(weight) <= _MAX_FIELD_WEIGHT or (name == "text" and not weight):
            raise InputError(
                f"the weight of {name!r} must be from 0 to {_MAX_FIELD_WEIGHT}, not {weight}"
            )
    return {
        TITLE_FIELD if name.lower() == TITLE_FIELD else name: float(weight)
        for name, weight in fields.items()
    }
