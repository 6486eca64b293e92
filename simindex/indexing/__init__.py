"""The states that readers see, and the transactions and merges that lead from one to the next."""
