"""Markdown, with the extensions of MyST, MkDocs and MDX."""

from __future__ import annotations

from doccheck.formats.page import Page, PageFormat


class Markdown(PageFormat):
    comment = "<!-- %s -->"
    suffixes: tuple[str, ...] = (".md", ".markdown")
    listed_suffixes: tuple[str, ...] = (".mdown", ".mkd", ".myst", ".qmd", ".rmd")
    has_directives = False
    has_indented_code = True

    def parse(self, page: Page) -> None:
        from doccheck.formats.markdown_reader import read_markdown  # It is slow to import.

        read_markdown(page, has_indented_code=self.has_indented_code)


class Mdx(Markdown):
    """In MDX, indentation lays out components and marks no code."""

    comment = "{/* %s */}"
    suffixes = (".mdx",)
    listed_suffixes = ()
    has_indented_code = False


FORMATS = (Markdown(), Mdx())
