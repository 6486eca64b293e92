import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from simindex.embeddings.vector_files import read_vectors, write_vectors
from simindex.errors import InputError, MissingFileError, StorageError

WORDS = ["Toner", "größe", "#", "42"]
VECTORS = np.array([[1, 0], [0.8, 0.6], [0, 1], [-30, 4e-5]], np.float32)
GLOVE = "Toner 1 0\ngröße 0.8 0.6\n# 0 1\n42 -30 4e-05\n".encode()
TEXT = b"4 2\n" + GLOVE


def serialize_vectors(words, vectors, binary):
    file = io.BytesIO()
    write_vectors(file, words, vectors, binary)
    return file.getvalue()


BINARY = serialize_vectors(WORDS, VECTORS, binary=True)


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "vectors"

    def read_content(content):
        path.write_bytes(content)
        return read_vectors(path)

    return read_content


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        TEXT,
        BINARY,
        BINARY.removesuffix(b"\n"),
        TEXT.removesuffix(b"\n"),
        TEXT.replace(b"\n", b" \n"),
        TEXT.replace(b" ", b"\t"),
        b"\n" + TEXT.replace(b"\n", b"\n\n"),
        b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + GLOVE.replace(b"\n", b" \r\n"),
    ],
)
def test_every_format_variant_gives_the_same_vectors(read_content, content, compress):
    words, vectors = read_content(compress(content))
    assert words == WORDS
    np.testing.assert_array_equal(vectors, VECTORS, strict=True)


def test_glove_words_may_contain_spaces(read_content):
    words, vectors = read_content(". . . 1 2\nat a@b.org 3 4\n1\xa01/2 5 6\n".encode())
    assert words == [". . .", "at a@b.org", "1\xa01/2"]
    assert vectors.tolist() == [[1, 2], [3, 4], [5, 6]]


def test_gloves_header_does_not_count_its_last_row(read_content):
    assert read_content(TEXT + b"<unk> 3 4\n")[0] == [*WORDS, "<unk>"]
    assert read_content(b"5 2\n" + GLOVE + b"<unk> 3 4\n")[0] == [*WORDS, "<unk>"]


@pytest.mark.parametrize("ending", [b"\n", b" \n\n"])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    "word",
    ["größ".encode()[:-1], "日".encode()[:-1], b"\f", b"\fpage", b"a\v1", b"end\f", b"\x1b"],
)
def test_words_are_read_as_word2vec_writes_them(read_content, word, binary, ending):
    row = VECTORS[1].tobytes() + b"\n" if binary else b"0.8 0.6" + ending
    words, vectors = read_content(b"3 2\n%b %bink %b%b %b" % (word, row, row, word, row))
    assert words == [word.decode(errors="replace"), "ink", word.decode(errors="replace")]
    np.testing.assert_array_equal(vectors, VECTORS[[1, 1, 1]])


@pytest.mark.parametrize("binary", [False, True])
def test_files_are_compatible_with_gensim_in_both_directions(tmp_path, monkeypatch, gensim, binary):
    monkeypatch.setattr("simindex.embeddings.vector_files._BLOCK_BYTES", 1000)
    words = [f"wört{index}" for index in range(500)]
    vectors = np.random.default_rng(0).normal(size=(500, 20)).astype(np.float32)
    (tmp_path / "simindex").write_bytes(serialize_vectors(words, vectors, binary))
    loaded = gensim.models.KeyedVectors.load_word2vec_format(tmp_path / "simindex", binary=binary)
    loaded.save_word2vec_format(str(tmp_path / "gensim"), binary=binary)
    for actual_words, rows in [
        (loaded.index_to_key, loaded.vectors),
        read_vectors(tmp_path / "gensim"),
    ]:
        assert actual_words == words
        np.testing.assert_array_equal(rows, vectors)


@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters=" \t\n\r\v\f"), min_size=1),
        min_size=3,
        max_size=3,
    ),
    arrays(np.float32, (3, 4), elements=st.floats(width=32, allow_nan=False, allow_infinity=False)),
    st.booleans(),
)
def test_vectors_round_trip(read_content, words, vectors, binary):
    vectors[-1, -1] = 0  # Floats whose bytes are all printable would pass for malformed text.
    actual_words, rows = read_content(serialize_vectors(words, vectors, binary))
    assert actual_words == words
    np.testing.assert_array_equal(rows, vectors)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"5 2\n" + GLOVE, "5 rows, but the file has 4"),
        (b"3 2\n" + GLOVE, "3 rows, but the file has 4"),
        (b"99999999999999" + BINARY[1:], "99999999999999 rows, but the file has 4"),
        (b"4 3\n" + GLOVE, "line 2 has 2 values.* 3"),
        (TEXT + b"ink 1\n", "line 6 has 1 values"),
        (GLOVE + b"ink 1 2 3\n", "line 5 has 3 values"),
        (GLOVE + b"ink 1 2,5\n", "line 5 has '2,5'"),
        (GLOVE + b"ink nan 2\n", "line 5 has 'nan'"),
        (GLOVE + b"ink 1 1e39\n", "line 5 has '1e39'"),
        (GLOVE * 30_000 + b"\nink\n", "line 120002 "),
        (TEXT.decode().encode("latin-1"), "line 3 is not UTF-8"),
        (TEXT.decode().encode("utf-16"), "line 1 is not UTF-8"),
        (BINARY[:-3], "row 4 ends"),
        (BINARY + b"ink " + np.array([1, np.inf], "<f4").tobytes(), r"row 5 \('ink'\)"),
        (gzip.compress(TEXT)[:-12], "gzip"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", "fastText model"),
        (b"just some words\n", "line 1 is neither"),
        (b"", "line 1 is neither"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_is_reported_with_its_line_or_row(read_content, content, message):
    with pytest.raises(InputError, match=f"vectors: .*{message}"):
        read_content(content)


def test_a_missing_file_and_a_directory_are_reported(tmp_path):
    with pytest.raises(MissingFileError, match="absent"):
        read_vectors(tmp_path / "absent")
    with pytest.raises(StorageError):
        read_vectors(tmp_path)


@pytest.mark.parametrize("word", ["new york", "a\nb", "", "\ud800"])
def test_an_unwritable_word_is_rejected_before_writing(word):
    file = io.BytesIO()
    with pytest.raises(InputError) as caught:
        write_vectors(file, ["ink", word], VECTORS[:2], binary=True)
    assert repr(word) in str(caught.value)
    assert not file.getvalue()
