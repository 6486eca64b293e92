"""Random changes to a file tree: no document is lost unless its own file changed or vanished."""

import random
import shutil
from collections import Counter
from itertools import count
from pathlib import Path

import pytest

import simindex
from simindex.errors import InputError
from simindex.indexing.sync import add_source
from tests.indexing.projects import write_files

DIRECTORIES = ["a", "b", "c", "d"]
NAMES = ["README.md", "notes.txt", "sub/README.md", "sub/t.csv", "rows.csv"]


class FileTree:
    """The files on disk, and a model of the index: for each path, the texts stored from it."""

    def __init__(self, seed):
        self.rng, self.text_numbers = random.Random(seed), count()
        self.texts_on_disk, self.stored_texts = {}, {}
        self.index = simindex.build("../x.h5" if seed % 2 else "x.h5", auto_retrain=False)

    def generate_text(self):
        """Half of all texts are the same, so that unrelated files look alike."""
        return self.rng.choice(["boilerplate", f"text {next(self.text_numbers)}"])

    def write_file(self):
        path = f"{self.rng.choice(DIRECTORIES)}/{self.rng.choice(NAMES)}"
        is_table = path.endswith(".csv")
        texts = [self.generate_text() for _ in range(self.rng.randint(1, 3) if is_table else 1)]
        write_files({path: "\n".join(["text"] * is_table + texts)})
        self.texts_on_disk[path] = texts

    def delete_file(self):
        if self.texts_on_disk:
            path = self.rng.choice(sorted(self.texts_on_disk))
            Path(path).unlink()
            del self.texts_on_disk[path]

    def relocate_directory(self):
        old, new = self.rng.sample(DIRECTORIES, 2)
        if not Path(old).exists():
            return
        shutil.rmtree(new, ignore_errors=True)
        is_copy = self.rng.random() < 0.3
        (shutil.copytree if is_copy else shutil.move)(old, new)
        on_disk = self.texts_on_disk
        self.texts_on_disk = drop_paths(on_disk, new) | rename_paths(on_disk, old, new)
        if not is_copy:
            self.texts_on_disk = drop_paths(self.texts_on_disk, old)
            stored = self.stored_texts
            if (
                select_paths(stored, old)
                and not select_paths(stored, new)
                and self.rng.random() < 0.7
            ):
                self.index.move_source(old, new)
                self.stored_texts = drop_paths(stored, old) | rename_paths(stored, old, new)

    def choose_source(self):
        paths = [*DIRECTORIES * 3, *(f"{name}/sub" for name in DIRECTORIES), *self.texts_on_disk]
        return self.rng.choice([path for path in paths if Path(path).exists()] or ["."])

    def sync_source(self):
        source, force = self.choose_source(), self.rng.random() < 0.3
        if source == ".":
            return
        try:
            self.index.sync(source, force=force)
        except InputError:
            assert not force
            return
        current = select_paths(self.texts_on_disk, source)
        self.stored_texts = drop_paths(self.stored_texts, source) | current

    def add_source(self):
        if (source := self.choose_source()) == ".":
            return
        with self.index.writer() as writer:
            add_source(writer._transaction, simindex.read(source))
        for path, texts in select_paths(self.texts_on_disk, source).items():
            previous = Counter(self.stored_texts.get(path) if path.endswith(".csv") else ())
            self.stored_texts[path] = list((previous | Counter(texts)).elements())

    def check_index(self):
        expected = [(path, text) for path, texts in self.stored_texts.items() for text in texts]
        actual = [
            (Path(document.origin.path).relative_to(Path.cwd()).as_posix(), document.text)
            for document in self.index.documents.values()
        ]
        assert sorted(actual) == sorted(expected)


def select_paths(texts_by_path, source):
    return {
        path: texts for path, texts in texts_by_path.items() if Path(path).is_relative_to(source)
    }


def drop_paths(texts_by_path, source):
    return {
        path: texts
        for path, texts in texts_by_path.items()
        if not Path(path).is_relative_to(source)
    }


def rename_paths(texts_by_path, old, new):
    selected = select_paths(texts_by_path, old)
    return {new + path.removeprefix(old): texts for path, texts in selected.items()}


@pytest.mark.usefixtures("project_directory")
@pytest.mark.parametrize("seed", range(6))
def test_the_index_matches_the_model_after_every_step(seed):
    tree = FileTree(seed)
    weights = {
        tree.write_file: 8,
        tree.delete_file: 2,
        tree.relocate_directory: 2,
        tree.sync_source: 4,
        tree.add_source: 2,
    }
    for step in tree.rng.choices(list(weights), list(weights.values()), k=200):
        step()
        tree.check_index()
