"""FSST (Boncz et al. 2020) with 12-bit codes: compression by a table of frequent byte strings.

Its ratio on text is close to that of zstd with small blocks. Unlike zstd, it can be decoded inside
a kernel, and a sentence can be decoded without the rest of its block.
"""

from typing import NamedTuple

import numpy as np

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel, prefetch, subkernel
from simindex.runtime.pinned import PackedUInts, UInt8Array, make_loader, read_packed_uint

# No symbol crosses a block boundary, so decoding can start at any block. The offsets add 1/64.
BLOCK_BYTES = 256
MAX_SYMBOL_LENGTH = 16
_CODE_COUNT = 1 << 12
# Each training round reads every n-th block of the sample. A round can double the symbol length,
# and the short symbols of the first rounds are frequent enough to appear in few blocks. The last
# rounds only replace a few symbols by better ones.
_TRAINING_STRIDES = 8, 8, 4, 2, 1, 1
# Code 0 is the empty symbol, which pads to an even number of codes. Every byte has a code too.
_FIXED_SYMBOLS = [b"", *(bytes([byte]) for byte in range(256))]


class FsstBuffers(NamedTuple):
    """A byte string: either `uncompressed`, or all the other fields."""

    uncompressed: UInt8Array
    codes: UInt8Array  # two in three bytes, little-endian
    block_offsets: PackedUInts  # the index of each block's first code
    symbols: UInt8Array  # MAX_SYMBOL_LENGTH bytes per code
    symbol_lengths: UInt8Array

    @classmethod
    def from_uncompressed(cls, data: Array) -> FsstBuffers:
        return cls(data, *[None] * 4)  # type: ignore[arg-type]


_load_buffers = make_loader(FsstBuffers)


class SymbolTable:
    """The encoder. A symbol's code is its index in `symbols`."""

    def __init__(self, symbols: list[bytes]) -> None:
        self.symbols = symbols
        self.symbol_lengths = np.array(list(map(len, symbols)), np.uint8)
        # Build a trie with root 0. Each node has the code of the longest symbol on its path.
        prefixes = {symbol[:end]: None for symbol in symbols for end in range(len(symbol) + 1)}
        nodes = {prefix: node for node, prefix in enumerate(prefixes)}
        codes = {symbol: code for code, symbol in enumerate(symbols)}
        node_codes, edges = [0], []
        for prefix in list(nodes)[1:]:
            parent = nodes[prefix[:-1]]
            edges.append(prefix[-1] * len(nodes) + parent)
            node_codes.append(codes.get(prefix, node_codes[parent]))
        # Index by byte first, so that the rows of the frequent bytes fit in the CPU cache.
        self._children = np.zeros((256, len(nodes)), np.uint16)
        self._children.put(edges, np.arange(1, len(nodes)))
        self._node_codes = np.array(node_codes, np.uint16)

    @classmethod
    def fit(cls, sample: Array) -> SymbolTable:
        """Each round keeps the symbols and symbol pairs that cover the most of `sample`."""
        table = cls(_FIXED_SYMBOLS)
        blocks = sample[: len(sample) // BLOCK_BYTES * BLOCK_BYTES].reshape(-1, BLOCK_BYTES)
        for stride in _TRAINING_STRIDES:
            codes = table.encode(blocks[::stride].ravel())[0].astype(np.int32)
            symbols, lengths = table.symbols, table.symbol_lengths
            # A candidate is a pair of codes. A single symbol is paired with the empty one.
            pairs = np.concatenate(
                [codes[lengths[codes] > 1], codes[:-1] * _CODE_COUNT + codes[1:]]
            )
            pairs, counts = np.unique(pairs, return_counts=True)
            pair_lengths = lengths[pairs // _CODE_COUNT] + lengths[pairs % _CODE_COUNT]
            gains = counts * np.sqrt(pair_lengths) * (pair_lengths <= MAX_SYMBOL_LENGTH)
            order = (-gains).argsort(kind="stable")[: min(_CODE_COUNT, np.count_nonzero(gains))]
            selected_symbols = (
                symbols[pair // _CODE_COUNT] + symbols[pair % _CODE_COUNT]
                for pair in pairs[order].tolist()
            )
            table = cls(list(dict.fromkeys([*_FIXED_SYMBOLS, *selected_symbols]))[:_CODE_COUNT])
        return table

    def encode(self, data: Array) -> tuple[Array, Array]:
        """Return an even number of codes, and the index of each block's first code."""
        codes = np.zeros(len(data) + 1, np.uint16)
        block_offsets = np.empty(-(-len(data) // BLOCK_BYTES), np.int64)
        code_count = _encode_blocks(
            data, self._children, self._node_codes, self.symbol_lengths, codes, block_offsets
        )
        return codes[: code_count + code_count % 2], block_offsets

    def pad_symbols(self) -> Array:
        """Return the symbols in the layout of `FsstBuffers.symbols`."""
        data = b"".join(symbol.ljust(MAX_SYMBOL_LENGTH, b"\0") for symbol in self.symbols)
        return np.frombuffer(data, np.uint8)


def pack_codes(codes: Array) -> Array:
    """Return an even number of `codes` in the layout of `FsstBuffers.codes`."""
    pairs = codes[::2] | codes[1::2].astype("<u4") << 12
    return np.ravel(pairs.view(np.uint8).reshape(-1, 4)[:, :3])


@kernel
def _encode_blocks(
    data: Array,
    children: Array,
    node_codes: Array,
    symbol_lengths: Array,
    codes: Array,
    block_offsets: Array,
) -> int:
    """Fill `codes` and `block_offsets` by greedy longest match. Return the number of codes."""
    code_count = 0
    for block in range(len(block_offsets)):
        position, block_offsets[block] = block * BLOCK_BYTES, code_count
        end = position + BLOCK_BYTES if position + BLOCK_BYTES < len(data) else len(data)
        while position < end:
            node = children[data[np.uint64(position)], 0]
            for lookahead in range(position + 1, end):
                child = children[data[np.uint64(lookahead)], node]
                if not child:
                    break
                node = child
            codes[np.uint64(code_count)] = node_codes[node]
            position, code_count = position + symbol_lengths[node_codes[node]], code_count + 1
    return code_count


@subkernel
def prefetch_range(buffers: FsstBuffers, start: int) -> None:
    """Prefetch the first bytes that `decompress_range` will read for `start`."""
    if len(buffers.codes):
        byte_offset = 3 * read_packed_uint(buffers.block_offsets, start // BLOCK_BYTES) // 2
        prefetch(buffers.codes, byte_offset)
        prefetch(buffers.codes, byte_offset + BLOCK_BYTES // 4)
    else:
        prefetch(buffers.uncompressed, start)


@subkernel
def decompress_range(
    buffers: FsstBuffers, start: int, end: int, output: Array, write_offset: int
) -> int:
    """Write the bytes from `start` to `end` at `write_offset`, and return the next write offset.

    Up to `MAX_SYMBOL_LENGTH` bytes of `output` after that offset may be overwritten.
    """
    uncompressed, codes, block_offsets, symbols, symbol_lengths = buffers
    if not len(codes) or start == end:
        for index in range(end - start):
            output[np.uint64(write_offset + index)] = uncompressed[np.uint64(start + index)]
        return write_offset + end - start
    position = start - start % BLOCK_BYTES
    code_index = read_packed_uint(block_offsets, start // BLOCK_BYTES)
    while position < end:
        byte_offset = np.uint64(code_index + (code_index >> 1))
        bits = np.int64(codes[byte_offset]) | np.int64(codes[byte_offset + np.uint64(1)]) << 8
        code = np.uint64(bits >> 4 * (code_index & 1) & (_CODE_COUNT - 1))
        source = code * np.uint64(MAX_SYMBOL_LENGTH)
        target = np.uint64(write_offset + position - start)
        if position >= start:  # A fixed-size copy is faster than one of the symbol's length.
            for index in range(MAX_SYMBOL_LENGTH):
                output[target + np.uint64(index)] = symbols[source + np.uint64(index)]
        else:
            for index in range(start - position, symbol_lengths[code]):
                output[target + np.uint64(index)] = symbols[source + np.uint64(index)]
        position, code_index = position + symbol_lengths[code], code_index + 1
    return write_offset + end - start


@kernel
def read_range(buffers_address: int, start: int, end: int, output: Array) -> None:
    decompress_range(_load_buffers(buffers_address), start, end, output, 0)
