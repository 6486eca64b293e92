"""Unit vectors in float16, which halves the largest dataset and a query's memory traffic."""

import numpy as np

from simindex.runtime.arrays import Array

# Arrays of up to this many elements stay float32: the saving would be negligible.
_MAX_FLOAT32_SIZE = 1_000_000
# The bits of a float16, shifted into the fields of a float32, give its value divided by this.
FLOAT16_SCALE = np.float32(2.0**112)
# The mask, 0x8FFFE000, clears the three copies of the sign bit that end up in the exponent.
FLOAT16_SHIFT, FLOAT16_MASK = 13, np.int32(-0x70002000)


def downcast_if_large(values: Array) -> Array:
    return values.astype(np.float16) if values.size > _MAX_FLOAT32_SIZE else values


def view_for_kernels(values: Array) -> Array:
    """View float16 as int16, since numba lacks the type. See `bag_of_words.widen_to_float32`."""
    return values.view(np.int16) if values.dtype == np.float16 else values


def as_float32(values: Array) -> Array:
    """Convert finite float16 values, several times faster than `astype`. Others pass unchanged."""
    if values.dtype != np.float16:
        return values
    bits = np.left_shift(values.view(np.int16), FLOAT16_SHIFT, dtype=np.int32)
    bits &= FLOAT16_MASK
    converted = bits.view(np.float32)
    converted *= FLOAT16_SCALE
    return converted
