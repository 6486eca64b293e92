"""Spelling suggestions, correction of running text, and completion."""
