"""Small fixed corpora and seeded large ones, for the build and search tests."""

from itertools import product

import numpy as np

SUPPORT_TEXTS = [
    "the printer is offline again",
    "please check the invoice for order",
    "reset my password",
] * 5
WORD_VECTORS_2D = "4 2\ntoner 1 0\nink 0.8 0.6\npaper 0 1\ntray -1 0\n"

# No stemmer changes these, and none is a stop word.
WORDS = ["".join(letters) + "k" for letters in product("bdfgklmnprtvz", "aou", repeat=2)]


def generate_topical_texts(size, words=300, topics=10, max_length=12, seed=0):
    """Return `size` texts with Zipf-distributed words, 80% of them from the text's own topic."""
    rng = np.random.default_rng(seed)
    weights = 1 / np.arange(1, words + 1)
    ranks = rng.choice(words, (size, max_length), p=weights / weights.sum())
    topic_offsets = np.arange(size)[:, None] % topics * (words // topics)
    word_ids = (ranks + topic_offsets * (rng.random(ranks.shape) < 0.8)) % words
    lengths = rng.integers(1, max_length + 1, size)
    return [
        " ".join(WORDS[word_id] for word_id in row[:length])
        for row, length in zip(word_ids, lengths, strict=True)
    ]


def make_numbered_documents(texts):
    """Return documents whose generated id and field "n" both equal their index in `texts`."""
    return [{"text": text, "n": number} for number, text in enumerate(texts)]


def get_integer_ids(hits):
    return [int(hit.id) for hit in hits]


def get_scores(hits):
    return np.array([hit.score for hit in hits])
