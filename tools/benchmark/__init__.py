"""Times simindex and its peers in the same run, with quality beside speed. It needs Linux."""

# For simindex and every peer alike, so that figures from machines of any size can be compared.
THREADS = 2
