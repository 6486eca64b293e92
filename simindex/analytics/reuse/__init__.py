"""Text reuse by seed and extend: shared word trigrams start gapped local alignments."""
