"""Collectors: top hits, sorting, counts and facets."""
