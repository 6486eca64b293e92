"""Route tickets to teams, with `embed` as the first step of a scikit-learn pipeline."""

import pickle
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import simindex

tickets = list(simindex.read(Path(__file__).with_name("tickets.csv")))
with TemporaryDirectory() as directory, simindex.build(f"{directory}/tickets.h5", tickets) as index:
    router = make_pipeline(FunctionTransformer(index.embed), LogisticRegression(alpha=0.01))
    router.fit([ticket.text for ticket in tickets], [ticket.metadata["team"] for ticket in tickets])

    # A pickle holds the index's path, so a saved pipeline opens the same file again.
    router = pickle.loads(pickle.dumps(router))
    new_tickets = ["Where is my refund?", "I need a new password", "The meeting room is cold"]
    for text, team in zip(new_tickets, router.predict(new_tickets), strict=True):
        print(f"{text} -> {team}")
