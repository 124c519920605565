"""A Sphinx extension: the search index keeps "A.6" and "Theorem 3" whole, as book.js does."""

import re

from sphinx.application import Sphinx
from sphinx.search.en import SearchEnglish


class _Language(SearchEnglish):
    def split(self, text: str) -> list[str]:
        names = r"(?i)\b(?:[a-z]\.|(?:algorithm|equation|figure|lemma|problem|table|theorem) )\d+"
        return super().split(text) + re.findall(names, text.replace("(", ""))


def setup(app: Sphinx) -> None:
    app.add_search_language(_Language)
