"""Approximate nearest-neighbor search with FAISS, and the exact search that checks it."""
