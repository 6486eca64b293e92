"""Corpus analytics: duplicates, clusters, collocations, keyphrases and concordances."""
