"""Query correction and expansion, which produce only words that the search can match."""

from collections.abc import Callable

from simindex.spelling.corrector import (
    TextEdit,
    apply_edits,
    find_rule_edits,
    group_by_token,
    make_edit,
    make_join_edit,
)
from simindex.spelling.model import CorrectionCandidate, NoisyChannel
from simindex.spelling.tokens import (
    AT_CHUNK_END,
    AT_CHUNK_START,
    NO_CORRECTION,
    ChunkTokenizer,
    split_chunks,
    unpack_tokens,
)

WordPredicate = Callable[[str], bool]


def correct_query(
    text: str,
    is_searchable: WordPredicate,
    tokenizer: ChunkTokenizer,
    get_channel: Callable[[], NoisyChannel],
) -> str:
    """Return the corrected query. `get_channel` is called only if a word is not searchable."""
    chunks = split_chunks(text)
    tokens = tokenizer.tokenize(chunks)
    # A searchable word is not corrected, and only serves as context for its neighbors.
    token_flags = [
        flags | NO_CORRECTION if flags & NO_CORRECTION or is_searchable(word) else flags
        for flags, word in unpack_tokens(tokens)
    ]
    edits = find_rule_edits(chunks, tokenizer) if tokenizer.has_replacements else []
    if not all(flags & NO_CORRECTION for flags in token_flags):
        tokens["flags"] = token_flags
        candidates = get_channel().decode(tokens, report_all=True)
        edits += _select_edits(chunks, candidates, is_searchable, tokenizer)
    return apply_edits(text, chunks, sorted(edits)).text if edits else text


def find_alternatives(
    word: str, is_searchable: WordPredicate, tokenizer: ChunkTokenizer, channel: NoisyChannel
) -> list[str]:
    """Return the most probable searchable correction of `word`, or an empty list."""
    candidates = channel.decode(tokenizer.tokenize([word]), report_all=True)
    for _, corrections in group_by_token(candidates, tokenizer):
        if best := _select_searchable(corrections, is_searchable):
            return [best.text]
    return []


def _select_edits(
    chunks: list[str],
    candidates: list[CorrectionCandidate],
    is_searchable: WordPredicate,
    tokenizer: ChunkTokenizer,
) -> list[TextEdit]:
    edits: list[TextEdit] = []
    last_joined_chunk = -1
    for typed, corrections in group_by_token(candidates, tokenizer):
        chunk_index = typed.chunk_index
        if chunk_index <= last_joined_chunk:
            continue
        # The word may be half of a searchable one. A neighbor that was edited cannot be joined.
        is_previous_edited = bool(edits) and edits[-1].last_chunk >= chunk_index - 1
        first_left = chunk_index if is_previous_edited else max(chunk_index - 1, 0)
        for left in range(first_left, min(chunk_index + 1, len(chunks) - 1)):
            if _can_join(chunks[left], chunks[left + 1], is_searchable, tokenizer):
                edits.append(make_join_edit(left, chunks, tokenizer))
                last_joined_chunk = left + 1
                break
        else:
            if best := _select_searchable(corrections, is_searchable):
                edits.append(make_edit(best, chunks, tokenizer))
    return edits


def _can_join(
    left: str, right: str, is_searchable: WordPredicate, tokenizer: ChunkTokenizer
) -> bool:
    """Whether two chunks are single words, with no punctuation between, and searchable as one."""
    tokens = unpack_tokens(tokenizer.tokenize([left, right]))
    if len(tokens) != 2:
        return False
    (left_flags, left_word), (right_flags, right_word) = tokens
    is_adjacent = bool(left_flags & AT_CHUNK_END and right_flags & AT_CHUNK_START)
    return is_adjacent and is_searchable(left_word + right_word)


def _select_searchable(
    corrections: list[CorrectionCandidate], is_searchable: WordPredicate
) -> CorrectionCandidate | None:
    for correction in corrections:
        if correction.log_odds > 0 and all(map(is_searchable, correction.text.split())):
            return correction
    return None
