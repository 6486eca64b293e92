"""The public facade of an index. Each method validates its arguments and delegates."""

from simindex.index.matching import MatchingOperations
from simindex.index.reuse import ReuseOperations
from simindex.index.searching import SearchOperations
from simindex.index.spelling import SpellingOperations
from simindex.index.usage import UsageOperations
from simindex.index.words import WordOperations
from simindex.index.writing import WriteOperations


class Index(
    SearchOperations,
    MatchingOperations,
    ReuseOperations,
    WordOperations,
    UsageOperations,
    SpellingOperations,
    WriteOperations,
):
    """An open index. Get one from `simindex.build` or `simindex.open`.

    It reads one snapshot until `refresh`, and is thread-safe. It is a context manager, can be
    pickled, and its `len` is the number of documents. `path` is its file.

    Passages:     search, search_many, similar_documents, cluster, documents
    Records:      find_matches, duplicates
    Text reuse:   find_reuse
    Words:        most_similar, most_similar_many, similarity, vector, export
    The model:    words, vectors, norms, cooccurrence, ppmi
    Word usage:   collocations, phrases, extract_keywords, concordance
    Any texts:    embed, text_similarity, wmdistance, align
    Spelling:     suggest, suggest_many, correct, correct_many, check, complete
    Updates:      writer, sync, move_source, refresh
    Maintenance:  compact, retrain, upgrade, verify, info, close

    In the examples, `index` holds the four tickets that `help(simindex)` shows.

    >>> len(index), index.search("printr ofline")[0].id
    (4, 'T-1')
    """
