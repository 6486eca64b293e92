"""Search support tickets, with filters, did-you-mean and an update."""

from pathlib import Path
from tempfile import TemporaryDirectory

import simindex


def print_hits(title: str, hits: simindex.Hits) -> None:
    print(title, f"(did you mean: {hits.corrected})" if hits.corrected else "")
    for hit in hits:
        print(f"  {hit.score:.2f}  {hit.id}  [{hit.metadata['team']}]  {hit.text}")


tickets = simindex.read(Path(__file__).with_name("tickets.csv"))
with TemporaryDirectory() as directory, simindex.build(f"{directory}/tickets.h5", tickets) as index:
    print_hits("Misspelled", index.search("printr ofline", topn=2))
    print_hits("One team", index.search("printer", topn=1, where={"team": "facilities"}))
    urgent = {"priority": {"gte": 3}, "opened": {"gte": "2024-04-01"}}
    print_hits("Urgent since April", index.search("invoice", topn=1, where=urgent))

    with index.writer() as writer:
        writer.upsert([{"id": "T-15", "team": "it", "text": "The projector flickers"}])
    print_hits("Just added", index.search("projector", topn=1))
