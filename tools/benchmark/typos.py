"""Seeded noise in text: typos in queries, and variants of a corpus."""

import random
import re
import string
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np


def misspell_word(word: str, rng: random.Random) -> str:
    """Apply one insertion, deletion, substitution or transposition."""
    while True:
        position = rng.randrange(len(word))
        letter = rng.choice(string.ascii_lowercase if word.isascii() else word)
        head, tail = word[:position], word[position:]
        transposed = tail[1:2] + tail[0] + tail[2:]
        edited = head + rng.choice([letter + tail, tail[1:], letter + tail[1:], transposed])
        if edited.lower() != word.lower():
            return edited


def add_typo(query: str, rng: random.Random) -> str:
    """Return the query with one edit in its longest word."""
    longest = max(re.finditer(r"[^\W\d_]+", query), key=lambda word: len(word[0]), default=None)
    if longest is None:
        return query
    return query[: longest.start()] + misspell_word(longest[0], rng) + query[longest.end() :]


def generate_variants(text: Path, seeds: range) -> Iterator[str]:
    """Yield a text per seed, with 15 to 30% of words permuted, a tenth of them misspelled."""
    chunk_ids = defaultdict(count().__next__)
    with text.open(encoding="utf-8") as lines:
        ids = np.fromiter(
            (chunk_ids[chunk] for line in lines for chunk in line.split(" ")), np.int32
        )
    word_positions = np.flatnonzero(np.array([chunk.isalpha() for chunk in chunk_ids])[ids])
    # A chunk that ends a line needs no space after it.
    chunks = np.array([word if word.endswith("\n") else word + " " for word in chunk_ids], object)
    for seed in seeds:
        generator, rng = np.random.default_rng(seed), random.Random(seed)
        positions = generator.permutation(
            word_positions[generator.random(len(word_positions)) < generator.uniform(0.15, 0.3)]
        )
        variant = chunks[ids]
        variant[positions] = variant[np.roll(positions, 1)]
        typo_positions = positions[::10]
        misspellings = {
            word: misspell_word(word[:-1], rng) + " "
            for word in dict.fromkeys(variant[typo_positions])
        }
        variant[typo_positions] = [misspellings[word] for word in variant[typo_positions]]
        yield "".join(variant.tolist())
