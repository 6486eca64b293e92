"""The parts of a segment: each module writes and reads one group of datasets."""
