"""Which measures see that two sentences with no content word in common say the same thing?

The sentences are those of Kusner et al. (2015). The word vectors are learned here from news.txt,
a toy corpus written for this example so that related words share contexts. It shows the mechanism,
and is no evidence of quality. For a real test, name a word2vec, GloVe or fastText file:

    python compare_measures.py glove.6B.100d.txt
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import simindex
from simindex import measures

QUERY = "Obama speaks to the media in Illinois"
NEAR = "The President greets the press in Chicago"
FAR = "The band gave a concert in Japan"

news = Path(__file__).with_name("news.txt").read_text("utf-8").splitlines()
vectors = sys.argv[1] if len(sys.argv) > 1 else None
with TemporaryDirectory() as directory:
    # So little text generalizes only in few dimensions.
    index = simindex.build(
        f"{directory}/news.h5", news, vectors=vectors, dim=None if vectors else 12
    )
    measures_by_name = {
        "Levenshtein distance": measures.levenshtein,
        "Jaccard similarity": measures.jaccard,
        "Cosine of word counts": measures.cosine,
        "Cosine of mean vectors": lambda a, b: index.text_similarity(a, b, average=True),
        "Word Mover's Distance": index.wmdistance,
    }
    print(f"{QUERY}\n{'':24}{'President':>10}{'band':>10}")
    for name, measure in measures_by_name.items():
        print(f"{name:24}{measure(QUERY, NEAR):10.2f}{measure(QUERY, FAR):10.2f}")
    for flow in index.align(QUERY, NEAR):
        print(f"{flow.source} -> {flow.target}: {flow.mass:.2f} at a cost of {flow.cost:.2f}")
