"""Find tickets that were filed twice, and check a new one before filing it."""

from pathlib import Path
from tempfile import TemporaryDirectory

import simindex

tickets = simindex.read(Path(__file__).with_name("tickets.csv"))
with TemporaryDirectory() as directory, simindex.build(f"{directory}/tickets.h5", tickets) as index:
    for group in index.duplicates(threshold=0.75):
        print("Duplicates:", ", ".join(hit.id for hit in group))
        for hit in group:
            print(" ", hit.text)

    new_ticket = "No heating in the meeting room"
    for hit in index.search(new_ticket, topn=1, min_score=0.4):
        print(f"{new_ticket!r} may repeat {hit.id}: {hit.text}")
