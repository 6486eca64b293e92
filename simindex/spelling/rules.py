"""The user's spelling rules: protected words and forced replacements."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from simindex.analysis.tokenizer import normalize
from simindex.errors import InputError, InputTypeError


@dataclass(frozen=True)
class SpellingRules:
    """Words are stored as they were typed, and match case-insensitively."""

    protected: frozenset[str] = frozenset()
    replacements: dict[str, str] = field(default_factory=dict)

    def to_mapping(self) -> dict[str, str | None]:
        """Map each normalized word to its replacement, or to None if it is protected."""
        mapping: dict[str, str | None] = dict.fromkeys(sorted(map(normalize, self.protected)))
        return mapping | {normalize(old): new for old, new in self.replacements.items()}

    def merge(
        self, protected: Iterable[str] = (), replacements: Mapping[str, str] | None = None
    ) -> SpellingRules:
        """Return these rules with more added. A new rule for a word replaces the existing one."""
        if isinstance(protected, str | bytes) or not isinstance(protected, Iterable):
            raise InputTypeError(f"protected words must be a list of words, not {protected!r}")
        if not isinstance(replacements, Mapping | None):
            raise InputTypeError(
                f"replacements must be a dict such as {{'pw': 'password'}}, not {replacements!r}"
            )
        new_protected = {normalize(word): word for word in map(_validate_word, protected)}
        new_replacements = {
            normalize(_validate_word(old)): (old.strip(), _validate_replacement(old, new))
            for old, new in (replacements or {}).items()
        }
        if conflicts := new_protected.keys() & new_replacements.keys():
            raise InputError(
                f"{min(conflicts)!r} is both protected and replaced; a word can have only one rule"
            )
        overridden = new_protected.keys() | new_replacements.keys()
        old_protected = (word for word in self.protected if normalize(word) not in overridden)
        old_replacements = {
            old: new for old, new in self.replacements.items() if normalize(old) not in overridden
        }
        return SpellingRules(
            frozenset([*old_protected, *new_protected.values()]),
            old_replacements | dict(new_replacements.values()),
        )


def _validate_word(word: object) -> str:
    if not isinstance(word, str):
        raise InputTypeError(f"the word of a spelling rule must be a string, not {word!r}")
    if len(word.split()) != 1:
        raise InputError(f"a spelling rule needs one word, not {word!r}; use one rule per word")
    return word.strip()


def _validate_replacement(word: str, replacement: object) -> str:
    if not isinstance(replacement, str):
        raise InputTypeError(f"the replacement for {word!r} must be a string, not {replacement!r}")
    if not replacement.strip():
        raise InputError(f"the replacement for {word!r} is empty; it must be a non-blank string")
    return replacement.strip()
