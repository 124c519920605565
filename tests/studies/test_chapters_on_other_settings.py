"""Chapters' sentences under parameters that the book's own build does not try."""

import pytest

from mtlbook import InputError, publish, studies


def page(tmp_path, notebook, **parameters):
    return publish.write_report(notebook, parameters, tmp_path / "page.html").read_text("utf-8")


def test_a_grid_with_no_large_alpha_refutes_nothing(tmp_path):
    said = page(tmp_path, "gmtl_sweeps", alphas=[0.2, 0.5], summary=[])
    assert "stops short of a large α cannot say" in said and "oracle's α, it is true" not in said


def test_a_recorded_study_is_held_to_the_top_of_its_own_grid(shop_folder, tmp_path):
    settings = {"study": str(shop_folder), "alphas": [1, 50], "summary": ["waterbirds"]}
    said = page(tmp_path, "gmtl_optimal_alpha", **settings)
    assert "the top of its grid, 1 or 50" in said and "a recorded study keeps its own" in said


def test_a_prior_with_an_empty_group_is_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match="'prior_cells' must be in"):
        page(tmp_path, "gmtl_derivation", prior_cells=[0.5, 0, 0, 0.5])


def test_a_later_pair_s_report_advises_commands_for_that_pair(shop, shop_table, tmp_path):
    table = shop_table(400, 0).assign(coat=["yes", "no", "no", "no"] * 100)
    settings = {"pairs": [["hat", "size"], ["hat", "coat"]], "methods": ["stn"], "seeds": 1}
    studies.run(shop, tmp_path / "study", jobs=1, data=table, **settings)
    said = page(tmp_path, "report", study=str(tmp_path / "study"), pair=["hat", "coat"])
    assert "--tasks" in said and "pair: hat coat" in said and "their own: hat × size" in said


def test_a_report_warns_of_a_leak_before_its_scores(shop, shop_table, tmp_path):
    table = shop_table(300, 0).assign(year=lambda rows: 2000 + rows.index % 9)
    studies.run(shop, tmp_path / "leaky", jobs=1, data=table, methods=["stn"], seeds=1)
    said, leak = page(tmp_path, "report", study=str(tmp_path / "leaky")), "The split is random"
    assert said.count(leak[1:]) == 1 and said.index(leak) < said.index("AUROC is the chance")
