"""The MkDocs hook. It adds the pages that are not in docs/: the README, and the reference."""

from pathlib import Path

import reference
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

README = Path(__file__).parent.parent / "README.md"


def on_config(config: MkDocsConfig) -> None:
    for section in config.nav or ():
        section.get("Reference", []).extend(map(reference.path_of, reference.TOPICS))


def on_files(files: Files, config: MkDocsConfig) -> None:
    overview = README.read_text("utf-8").replace("](docs/", "](")
    for path, text in {"index.md": overview, **reference.pages()}.items():
        files.append(File.generated(config, path, content=text))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    return f"{markdown}\n{reference.index()}" if page.file.src_uri == "reference.md" else markdown
