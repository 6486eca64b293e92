"""Reporting the misspelled and the unknown words of a text, without changing it."""

from operator import attrgetter

from simindex.codecs.vocabulary import Vocabulary
from simindex.errors import InputError
from simindex.results import Finding
from simindex.spelling.corrector import (
    TextEdit,
    find_rule_edits,
    group_by_token,
    locate_edits,
    make_edit,
)
from simindex.spelling.decoder import JOIN
from simindex.spelling.error_model import UNITS_PER_NAT
from simindex.spelling.language_model import UNKNOWN
from simindex.spelling.markup import mask_markup
from simindex.spelling.model import CorrectionCandidate
from simindex.spelling.routing import LanguageRouter
from simindex.spelling.tokens import ChunkTokenizer, split_chunks

_MAX_SUGGESTIONS = 3  # For each finding. More are too many to read.
_MIN_LOG_ODDS = UNITS_PER_NAT  # Of a likely typo's correction: odds of about 3 to 1.
_MIN_PREFIX_LENGTH = 2  # One extra letter is a slip.
_MIN_STEM_LENGTH = 4  # A shorter word is often a prefix or suffix of another by chance.
# A finding takes about 0.1 ms, so a maximum-length text of random letters would take minutes.
MAX_FINDINGS = 100_000


def check_text(
    text: str,
    format: str | None,
    include_unknown: bool,
    tokenizer: ChunkTokenizer,
    router: LanguageRouter,
    vocabulary: Vocabulary,
) -> list[Finding]:
    prose = mask_markup(text, format)
    chunks = split_chunks(prose)
    suggestions: dict[TextEdit, list[str]] = {}
    if tokenizer.has_replacements:
        suggestions |= {edit: [edit.text] for edit in find_rule_edits(chunks, tokenizer)}
    candidates = router.decode(chunks, attrgetter("check_channel"), report_all=True)
    for typed, corrections in group_by_token(candidates, tokenizer):
        edit = make_edit(typed, chunks, tokenizer)
        if typed.operation == JOIN:
            suggestions[edit] = [edit.text]
        elif _is_likely_typo(typed, corrections, vocabulary, router.stop_words) or (
            include_unknown and _is_doubtful(typed, corrections, edit.text, vocabulary)
        ):
            suggestions[edit] = [
                make_edit(correction, chunks, tokenizer).text
                for correction in corrections[:_MAX_SUGGESTIONS]
            ]
        if len(suggestions) > MAX_FINDINGS:
            raise InputError(
                f"text has more misspelled or unknown words than the limit of {MAX_FINDINGS:,}; "
                "if it is prose in the index's language, check it in parts"
            )
    return [
        Finding((start, end), text[start:end], suggestions[edit])
        for (start, end), edit in locate_edits(prose, chunks, sorted(suggestions))
        if prose[start:end] == text[start:end] and suggestions[edit] != [text[start:end]]
    ]


def _is_likely_typo(
    typed: CorrectionCandidate,
    corrections: list[CorrectionCandidate],
    vocabulary: Vocabulary,
    stop_words: frozenset[str],
) -> bool:
    if not corrections or corrections[0].log_odds <= _MIN_LOG_ODDS:
        return False
    word, correction = typed.text, corrections[0].text
    if not vocabulary.get_count(word):
        return True
    # Authors coin terms from other words: as compounds, with a prefix, and in the plural.
    if " " in correction:
        return not stop_words.isdisjoint(correction.split())
    has_prefix = word.endswith(correction) and len(word) - len(correction) >= _MIN_PREFIX_LENGTH
    return not (has_prefix or (word == f"{correction}s" and not correction.endswith("s")))


def _is_doubtful(
    typed: CorrectionCandidate,
    corrections: list[CorrectionCandidate],
    cased_word: str,
    vocabulary: Vocabulary,
) -> bool:
    if corrections and corrections[0].log_odds > 0:
        return True
    return typed.status == UNKNOWN and not _is_name_or_jargon(typed.text, cased_word, vocabulary)


def _is_name_or_jargon(word: str, cased_word: str, vocabulary: Vocabulary) -> bool:
    """Whether `word` is in the corpus, and is capitalized or mostly another word of the corpus."""
    if not vocabulary.get_count(word):
        return False
    lengths = range(max(_MIN_STEM_LENGTH, len(word) // 2), len(word))
    stems = (stem for length in lengths for stem in (word[:length], word[-length:]))
    return cased_word[0].isupper() or any(vocabulary.get_count(stem) > 1 for stem in stems)
