"""`compare`."""

from contextlib import suppress

import click

from simindex import Index
from simindex.cli.options import PATH, decode_argument, define_command, open_index
from simindex.cli.output import CommandResult
from simindex.errors import InputError, MissingFileError, NotFoundError

# Loading WordNet takes seconds, and it has hardly any longer phrases.
_MAX_WORDNET_PHRASE_WORDS = 3


@define_command
@click.argument("a", type=decode_argument)
@click.argument("b", type=decode_argument)
@click.option(
    "--index", type=PATH, callback=open_index, help="Add the measures on its word vectors."
)
@click.option("--wordnet", type=PATH, help="A WordNet directory, instead of the default ones.")
def compare(a: str, b: str, index: Index | None, wordnet: str | None) -> CommandResult:
    """Show every measure for two words or texts.

    Closer inputs have higher similarities and lower distances. WordNet's measures appear
    for words and short phrases, if it is installed.

    \b
    Examples:
      simindex compare restaurant resturant
      simindex compare "cannot log in" "login fails" --index tickets.h5
    """
    from simindex import measures

    similarities = {name: measure(a, b) for name, measure in measures.TEXT_SIMILARITIES.items()}
    distances: dict[str, float] = {}
    for name in "hamming", "levenshtein", "damerau_levenshtein", "manhattan", "euclidean":
        distances[name] = getattr(measures, name)(a, b)
    with suppress(InputError):  # A text without words has no distribution.
        distances["kl_divergence"] = measures.kl_divergence(a, b)
    if index is not None:
        similarities["text_similarity"] = index.text_similarity(a, b)
        similarities["vector_average"] = index.text_similarity(a, b, average=True)
        for name, idf in ("wmd", False), ("wmd_idf", True):
            distances[name] = index.wmdistance(a, b, idf=idf)
            similarities[name] = 1 / (1 + distances[name])
    note = ""
    if wordnet or all(0 < len(text.split()) <= _MAX_WORDNET_PHRASE_WORDS for text in (a, b)):
        try:
            similarities["wordnet_path"] = measures.path_similarity(a, b, folder=wordnet)
            similarities["wu_palmer"] = measures.wu_palmer_similarity(a, b, folder=wordnet)
        except (NotFoundError, MissingFileError) as error:
            if wordnet and isinstance(error, MissingFileError):
                raise
            note = f"No WordNet measures: {error}"
    return CommandResult(
        {"a": a, "b": b, "similarities": similarities, "distances": distances},
        ("measure", "similarity", "distance"),
        [(name, value, distances.get(name)) for name, value in similarities.items()],
        note,
    )
