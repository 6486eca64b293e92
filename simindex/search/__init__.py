"""A search in four steps: parse the query, match its constraints, score, and collect the hits."""
