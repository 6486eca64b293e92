"""The parameters that weigh a typed word against its candidate corrections, for each task.

They were fitted by coordinate ascent and then rounded. The objective was the number of errors fixed
minus 1.5 times the number of correct words changed. The text was half of the BEA sample, Holbrook's
essays, and abstracts and programmers' questions with seeded typos; the indexes were of banking77,
simplewiki and those questions. The values for other languages were fitted likewise on German and
Russian prose, those for queries on the retrieval sets' queries with seeded typos, and those for
checking on PostgreSQL's manual. Those for discounted words come from the BEA sample and the
questions, each indexed itself, and the later ones for other languages also from RuSpellRU and from
Debian's manuals and fortunes with seeded typos.

The pruning limits are the tightest that preserved the sum of these objectives.
"""

from math import inf, log
from typing import NamedTuple

from simindex.runtime.arrays import Array

DICTIONARY_TOKEN_COUNT = 1e9  # A dictionary's frequencies are stored per this many tokens.


class Prior(NamedTuple):
    """Values other than counts and ratios are in nats. The defaults are for English text."""

    # Added to a log frequency to give a log probability.
    corpus_log_offset: float = 0.0
    dictionary_log_offset: float = -log(DICTIONARY_TOKEN_COUNT)
    # Corpus counts: the one that `discount_frequency` halves, the one from which a word is never
    # corrected, and the one up to which a word is treated as absent.
    half_discount_count: float = 1.0
    min_trusted_count: float = inf
    max_ignored_count: float = 0.0
    # Subtracted from the log probability of a corpus word that is neither valid nor trusted.
    unverified_penalty: float = 2.0
    # A corpus word is corrected only to a word that is this many times as frequent.
    min_frequency_ratio: float = 2.0
    frequency_ratio_log_offset: float = 0.0  # As `corpus_log_offset`, for that comparison.
    # The text may be a part of the corpus. So a typed word of the corpus is discounted: its bigrams
    # are ignored, and up to this count so is its frequency (leave-one-out). 0 discounts no word.
    max_discounted_count: float = 0.0
    # A slip seldom recurs, but a habitual misspelling does. So a word's count is no evidence
    # against an edit inside it that gives a valid word and costs at most this.
    max_habitual_cost: float = 7.5
    # Favors such an edit of an unverified word in the dictionary, whose lists count typos too.
    listed_typo_bonus: float = 0.0
    # The log probability of a correct out-of-vocabulary word of 8 letters, and of each letter more.
    oov_log_probability: float = -19.7
    oov_letter_log_probability: float = -0.9
    # A valid word is checked for a real-word error if its log probability is at most this.
    real_word_threshold: float = -12.5

    # Multiplies an edit cost before it is subtracted from a log probability.
    cost_scale: float = 0.7
    # For each edit after the first, in an unknown word, a known one and a discounted one.
    extra_edit_cost: float = 0.0
    known_extra_edit_cost: float = 1.0
    corpus_extra_edit_cost: float = 1.5
    # In English, a letter with a diacritic is no accident: it marks a loanword or a name.
    keeps_diacritics: int = True
    # For a change that may only give another inflection.
    affix_cost: float = 0.0
    split_cost: float = 6.0
    corpus_split_cost: float = 6.0  # Added for a discounted word, which may be a term: "datatype".
    join_cost: float = 6.0
    elongation_cost: float = inf  # For a letter that is repeated for emphasis.

    # The margin by which any correction must outscore the typed word, and the terms added to it.
    base_margin: float = 0.0
    valid_word_margin: float = 5.0
    seen_word_margin: float = 0.0
    corpus_word_margin: float = 1.0  # For a discounted word.
    recurring_word_margin: float = 3.0  # Also added if that recurs.
    corpus_name_margin: float = 4.0  # Also added if that has the capital of a name.
    inflection_margin: float = 0.0  # Multiplied by `compute_regularity`.
    compound_margin: float = 0.0
    capitalized_margin: float = 4.0
    hyphenated_margin: float = inf
    mixed_case_margin: float = inf
    # For each unfamiliar word nearby after the first: they indicate jargon or another language.
    unfamiliar_neighbor_margin: float = 2.0
    # Below this mean over the words around a correction, their language is verified.
    min_context_log_probability: float = -9.5

    # Candidate generation keeps `max_candidates` within `beam_width` of the best. Context seldom
    # outweighs more than that, or adds more than `max_context_gain` relative to the typed word.
    max_candidates: int = 8
    beam_width: float = 7.0
    max_context_gain: float = 6.5
    # Raises the score threshold at each later search stage, whose many words seldom win.
    stage_penalty: float = 3.0
    # A candidate that scores more than this below the typed word is not reported.
    max_reported_deficit: float = 0.0


class CorpusStatistics(NamedTuple):
    """`singleton_rate` is the fraction of tokens whose word occurs only once."""

    token_count: float
    vocabulary_size: float
    singleton_rate: float


_DEFAULTS = Prior()

# A word's relative frequency in a few documents overestimates that in other text. So when there is
# a dictionary, the corpus size is padded: slightly, so that corpus words take precedence, and
# heavily for an unverified word.
_PADDING_TOKENS, _UNVERIFIED_PADDING_TOKENS = 5_000, 200_000
# A word is trusted from this relative frequency. In a small corpus a minimum count applies, which
# can be higher when a dictionary validates the common words.
_TRUSTED_FREQUENCY = 4e-6
_TRUSTED_COUNT, _TRUSTED_COUNT_WITH_DICTIONARY = 3.0, 20.0
_MAX_HABITUAL_COUNT = 50.0  # The misspellings of many writers add up to more than those.
# The relative frequency at which `discount_frequency` halves a count.
_HALF_DISCOUNT_FREQUENCY = 3e-7

# A vocabulary of this size covers most valid words. Sparsity grows with the log of the shortfall.
_FULL_VOCABULARY_SIZE = 100_000
_VOCABULARY_SPARSITY_WEIGHT = 0.8
# It also grows with the log of the singleton rate above this, as in highly inflected languages.
_BASE_SINGLETON_RATE = 0.007
_SINGLETON_SPARSITY_WEIGHT = 1.4
_MAX_SPARSITY = 3.0  # That of a vocabulary of about 2,000 words.
_TINY_CORPUS_TOKENS = 200  # Up to this size, most correct words are out of vocabulary.
# Their curated lists have over 300,000 forms, so a regular word is seldom unverified.
_FULLY_LISTED_LANGUAGES = frozenset(["de", "nl", "pt"])
# These write a compound as one word, so that no list has them all.
_COMPOUNDING_LANGUAGES = frozenset(["da", "de", "fi", "hu", "is", "nl", "no", "sv"])


def discount_frequency[Frequency: (float, Array)](
    frequency: Frequency, half_discount_count: float
) -> Frequency:
    """Discount a corpus count, because the rarest words are mostly typos and incidental names.

    0.75 is the usual absolute discount of language models.
    """
    return (frequency - 0.75) * frequency / (frequency + half_discount_count)


def compute_half_discount_count(token_count: float) -> float:
    return _HALF_DISCOUNT_FREQUENCY * token_count


def compute_trusted_count(token_count: float, has_dictionary: bool) -> float:
    min_count = _TRUSTED_COUNT_WITH_DICTIONARY if has_dictionary else _TRUSTED_COUNT
    return max(min_count, _TRUSTED_FREQUENCY * token_count)


def make_word_prior(token_count: float, half_discount_count: float, has_dictionary: bool) -> Prior:
    """For isolated words. Without context, a valid word is never corrected."""
    log_offset = -log(token_count + _PADDING_TOKENS * has_dictionary)
    unverified_log_offset = -log(token_count + _UNVERIFIED_PADDING_TOKENS * has_dictionary)
    base_penalty = _DEFAULTS.unverified_penalty * has_dictionary
    return Prior(
        corpus_log_offset=log_offset,
        half_discount_count=half_discount_count,
        min_trusted_count=compute_trusted_count(token_count, has_dictionary),
        unverified_penalty=base_penalty + log_offset - unverified_log_offset,
        frequency_ratio_log_offset=unverified_log_offset,
        real_word_threshold=-inf,
    )


def make_text_prior(word_prior: Prior, language: str | None) -> Prior:
    """For running text, when the dictionary covers nearly all words of the language."""
    trusted_count = max(word_prior.min_trusted_count, _MAX_HABITUAL_COUNT)
    prior = word_prior._replace(max_discounted_count=1.0, min_trusted_count=trusted_count)
    if language == "en":
        return prior._replace(real_word_threshold=_DEFAULTS.real_word_threshold)
    # More inflections and compounds are missing, and there are no bigrams for real-word errors.
    return prior._replace(
        oov_log_probability=-20.5,
        oov_letter_log_probability=-0.5,
        cost_scale=0.75,
        extra_edit_cost=5.0,
        known_extra_edit_cost=4.0,
        corpus_extra_edit_cost=5.0,
        affix_cost=0.8,
        split_cost=2.0,
        seen_word_margin=2.0,
        listed_typo_bonus=3.0 * (language in _FULLY_LISTED_LANGUAGES),
        corpus_word_margin=0.0,
        unfamiliar_neighbor_margin=0.5,
    )


def adapt_to_language(text_prior: Prior, language: str) -> Prior:
    """Add what the spelling of a language other than English implies."""
    return text_prior._replace(
        keeps_diacritics=False,
        elongation_cost=2.0,
        inflection_margin=4.5,
        compound_margin=4.0 * (language in _COMPOUNDING_LANGUAGES),
        capitalized_margin=2.0 if language == "de" else 3.0,  # Every German noun has a capital.
        # Related languages share their most frequent words, so the mean says little.
        min_context_log_probability=inf,
    )


def make_sparse_text_prior(word_prior: Prior, corpus: CorpusStatistics) -> Prior:
    """For running text, when many correct words are out of vocabulary."""
    shortfall = _FULL_VOCABULARY_SIZE / min(max(corpus.vocabulary_size, 1), _FULL_VOCABULARY_SIZE)
    singleton_excess = max(corpus.singleton_rate / _BASE_SINGLETON_RATE, 1)
    vocabulary_sparsity = _VOCABULARY_SPARSITY_WEIGHT * log(shortfall)
    singleton_sparsity = _SINGLETON_SPARSITY_WEIGHT * log(singleton_excess)
    sparsity = min(max(vocabulary_sparsity, singleton_sparsity), _MAX_SPARSITY)
    tiny_corpus_bonus = min(log(1 + _TINY_CORPUS_TOKENS / corpus.token_count), 1)
    # Sparsity raises the out-of-vocabulary probability, the edit costs and the affix cost.
    return word_prior._replace(
        corpus_log_offset=-log(corpus.token_count),
        frequency_ratio_log_offset=-log(corpus.token_count),
        min_trusted_count=compute_trusted_count(corpus.token_count, has_dictionary=False),
        unverified_penalty=0.0,
        oov_log_probability=-18.3 + 0.3 * sparsity + tiny_corpus_bonus,
        oov_letter_log_probability=-1.35,
        cost_scale=0.7 + 0.17 * sparsity,
        affix_cost=2.0 * sparsity,
        extra_edit_cost=1.0,
        known_extra_edit_cost=3.0,
        split_cost=3.0,
        join_cost=9.0,
        seen_word_margin=3.0,
        unfamiliar_neighbor_margin=0.5,
    )


def make_query_prior(text_prior: Prior, word_prior: Prior) -> Prior:
    """For queries. Margins are lower, because an uncorrected word would match nothing."""
    return text_prior._replace(
        max_discounted_count=0.0,
        listed_typo_bonus=0.0,
        min_trusted_count=min(text_prior.min_trusted_count, word_prior.min_trusted_count),
        real_word_threshold=-inf,
        oov_log_probability=_DEFAULTS.oov_log_probability,
        oov_letter_log_probability=_DEFAULTS.oov_letter_log_probability,
        cost_scale=_DEFAULTS.cost_scale,
        extra_edit_cost=2.5,
        known_extra_edit_cost=4.0,
        affix_cost=0.0,
        join_cost=inf,
        split_cost=3.0,
        base_margin=-3.0,
        seen_word_margin=0.0,
        capitalized_margin=2.0,
        hyphenated_margin=0.0,
        mixed_case_margin=2.0,
        unfamiliar_neighbor_margin=0.0,
        max_candidates=12,
    )


def make_expansion_prior(text_prior: Prior, word_prior: Prior) -> Prior:
    """For query expansion of a rare corpus word, which the dictionary may identify as a typo."""
    return make_query_prior(text_prior, word_prior)._replace(
        unverified_penalty=text_prior.unverified_penalty + 2.0,
        min_frequency_ratio=0.0,
        base_margin=-2.0,
        split_cost=inf,
    )


def make_prefilter_prior(word_prior: Prior) -> Prior:
    """Accept, without a dictionary, every corpus word that the expansion prior might accept."""
    return make_expansion_prior(word_prior, word_prior)._replace(
        min_trusted_count=inf, unverified_penalty=0.0, base_margin=-8.0, max_candidates=1
    )


def make_check_prior(text_prior: Prior, has_dictionary: bool) -> Prior:
    """For checking. The text may itself be indexed, so one occurrence is no evidence."""
    prior = text_prior._replace(
        max_discounted_count=1.0,
        max_habitual_cost=0.0,
        seen_word_margin=0.0,
        hyphenated_margin=0.0,
        unfamiliar_neighbor_margin=0.0,
        max_reported_deficit=6.0,
    )
    if not has_dictionary:
        return prior._replace(unverified_penalty=_DEFAULTS.unverified_penalty)
    # An unknown word is reported in any case, so distant candidates add nothing.
    return prior._replace(
        max_ignored_count=1.0,
        corpus_extra_edit_cost=4.0,
        extra_edit_cost=4.0,
        known_extra_edit_cost=4.0,
        affix_cost=3.0,
        split_cost=9.0,
    )


def make_coverage_prior(word_prior: Prior) -> Prior:
    """For finding the words that the dictionary lacks: no corpus evidence, and no candidates."""
    return word_prior._replace(max_ignored_count=inf, max_context_gain=-1e3, split_cost=inf)
