"""Chapters on held-out rows that do not follow the training mix, and on a single run."""

import pytest

from mtlbook import publish, studies


def page(tmp_path, notebook, **parameters):
    return publish.write_report(notebook, parameters, tmp_path / "page.html").read_text("utf-8")


@pytest.fixture(scope="module")
def balanced(shop, shop_table, tmp_path_factory):
    """One run, trained on the shop's own mix and tested on equally many rows of each group."""
    table = shop_table(6000, 0).assign(split="train")
    place = table[600:].groupby(["hat", "size"]).cumcount()
    table.loc[place.index[place < 100], "split"] = "test"
    table.loc[place.index[place < 50], "split"] = "val"
    table = table.drop(place.index[place >= 100])
    folder = tmp_path_factory.mktemp("balanced")
    studies.run(shop, folder, jobs=1, data=table, methods=["stn"], seeds=1)
    return folder


def test_the_grid_s_dots_are_weighted_as_the_path_is(balanced, tmp_path):
    assert studies.load(balanced).results().scorer("hat", "validation").mix is not None
    said = page(tmp_path, "beyond_path", study=str(balanced))
    assert "dots lie on the path" in said and "validation rows, weighted to the training" in said
    assert "points (one run gives no interval)" in said and "± nan" not in said


def test_the_dots_lie_on_the_path_for_waterbirds(tmp_path):
    assert "dots lie on the path" in page(tmp_path, "beyond_path", study="waterbirds")
