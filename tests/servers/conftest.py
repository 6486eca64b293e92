from pathlib import Path

import pytest

import simindex

PAGES = {
    "printers.md": "---\nteam: it\n---\n# Printers\n\n"
    + "The office has many machines.\n\n" * 150
    + "## Cartridges\n\nOpen the 🖨 lid. Replace the toner when the printer is offline.\n",
    "network.md": "---\nteam: it\n---\n# Network\n\nThe printer needs a static address.\n",
    "invoices.md": "---\nteam: sales\n---\n# Invoices\n\nSend the printer invoice by Friday.\n",
    "markup.txt": "Literal <img src=x onerror=\"document.title='changed'\"> stays text.\n",
}


@pytest.fixture(scope="session")
def create_site(tmp_path_factory):
    """Return a function that builds the index of a new directory, with its file inside."""

    def create_site():
        directory = Path(tmp_path_factory.mktemp("site"))
        for name, text in PAGES.items():
            (directory / name).write_text(text, "utf-8")
        return simindex.build(directory / "site.h5", simindex.read(directory))

    return create_site
