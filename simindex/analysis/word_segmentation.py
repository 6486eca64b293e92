"""Words of scripts without spaces, by ICU's dictionaries for Chinese, Japanese and Thai.

The tokens of such text are character bigrams, which find any substring. Results that name words,
such as neighbors and cluster labels, are mapped to the words that contain those bigrams.
"""

import re
from collections.abc import Sequence

from simindex.analysis.tokenizer import join_tokens

# Japanese particles and verb endings, and the most frequent Chinese function words.
_FUNCTION_WORD = re.compile("[ぁ-ゖ]{1,2}|[的了是在和与與及或也都于於为為之]")


def is_function_word(word: str) -> bool:
    """Return whether a segmented word has the role of a stop word."""
    return _FUNCTION_WORD.fullmatch(word) is not None


def find_covering_words(tokens: Sequence[str], start: int, end: int) -> tuple[str, ...]:
    """Return the words that overlap `tokens[start:end]`. The other tokens are its context."""
    from icu4py.breakers import WordBreaker

    text = join_tokens(list(tokens))
    end_offset = len(join_tokens(list(tokens[:end])))
    start_offset = end_offset - len(join_tokens(list(tokens[start:end])))
    words, offset = [], 0
    # ICU selects its dictionary by the script, so the locale does not matter.
    for word in WordBreaker(text, "en"):
        if offset < end_offset and offset + len(word) > start_offset:
            words.append(word)
        offset += len(word)
    return tuple(words)
