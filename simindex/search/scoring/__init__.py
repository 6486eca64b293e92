"""Scorers and rescorers: BM25, BM25F, vector and hybrid scores."""
