"""The unit of work that a build sends to a thread or to a cluster worker."""

from typing import NamedTuple

from simindex.runtime.arrays import Array


class Shard(NamedTuple):
    """Consecutive passages as word ids."""

    tokens: Array  # (tokens,) int32
    offsets: Array  # (passages + 1,) int64, starting at 0
    first_token: int  # the position of `tokens[0]` in the segment
    first_passage: int
