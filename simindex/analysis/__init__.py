"""Text analysis: passage splitting, tokenization, stemming and term weighting."""
