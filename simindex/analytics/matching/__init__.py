"""Record matching: fuzzy joins and fuzzy duplicates.

`records` tokenizes, `retrieval` proposes candidates from an inverted index, `features` and
`alignment` compare each pair, and `matcher` scores and assigns them.
"""
