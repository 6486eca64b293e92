"""Fault injection: crashes, I/O errors, corruption and concurrent access.

Each trial returns a count of its acceptable outcomes, and raises `InvariantError` at the first
violation of a documented guarantee.
"""
