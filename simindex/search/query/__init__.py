"""Query parsing, filters, constraints and highlighting."""
