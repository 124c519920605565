import pandas as pd
import pytest

from mtlbook import figures, studies


def test_the_sliders_move_the_marker_and_its_text(visit):
    slider = visit("notebooks/beyond_path.html").locator(".mtl-slider")
    before = slider.locator("circle").get_attribute("transform")
    slider.get_by_label("the strength of the correction").press("ArrowRight")
    slider.get_by_label("the shift").press("End")
    assert slider.locator("output").text_content().startswith("α = 0.1, β = 2: accuracy")
    assert slider.locator("circle").get_attribute("transform") != before


@pytest.fixture(params=["served", "from disk"])
def locate(request, serve):
    return serve if request.param == "served" else lambda folder: f"{folder.as_uri()}/"


@pytest.fixture
def front(visit):
    return visit("notebooks/index.html")


def test_alpha_trades_the_commonest_group_for_the_rarest_on_a_phone(front):
    results = studies.load("waterbirds").results()
    correct = results.correct(results.recommend("bird").method, "bird").sum(axis=0)
    groups = (correct / results.scorer("bird").examples.sum(axis=0))[:, [0, 3, 1, 2]]
    mix = groups @ results.prior.ravel()[[0, 3, 1, 2]]
    slider = front.locator(".mtl-slider")
    alpha = slider.get_by_label("the strength of the correction")
    for key, step in [("Home", 0), ("ArrowRight", 1), ("End", -1)]:
        alpha.press(key)
        expected = [*groups[step], mix[step]]
        assert slider.locator("output").text_content() == f"α = {results.alphas[step]:g}"
        assert slider.locator("b").all_text_contents() == [f"{value:.1%}" for value in expected]
        assert f"{mix[step]:.0%}" in alpha.get_attribute("aria-valuetext")
        drawn = slider.locator("rect").evaluate_all(
            "bars => bars.map(bar => bar.getBBox().width / bar.parentNode.clientWidth)"
        )
        assert drawn == pytest.approx(expected, abs=0.01)
    assert slider.evaluate("node => node.scrollWidth <= node.clientWidth")
    assert slider.locator("svg").first.bounding_box()["width"] > 100


def test_the_group_slider_is_on_a_laptops_first_screen_and_follows_dark_mode(front):
    from playwright.sync_api import expect

    front.set_viewport_size({"width": 1366, "height": 650})
    slider = front.locator(".mtl-slider")
    expect(slider).to_be_in_viewport(ratio=1)
    front.emulate_media(color_scheme="dark")
    expect(front.locator("html")).to_have_attribute("data-theme", "dark")
    ink = front.locator("article").evaluate("node => getComputedStyle(node).color")
    expect(slider.locator("b").first).to_have_css("color", ink)
    expect(slider.locator("line").first).to_have_css("stroke", ink)


def test_a_groups_name_is_shown_as_it_is_written(page):
    written = """5'2" & <i>tall</i>"""
    page.set_content(figures.group_slider(pd.DataFrame({written: [0.5, 0.75]}, [0, 1])).html)
    alpha = page.get_by_label("the strength of the correction")
    assert alpha.get_attribute("aria-valuetext") == f"α = 0; {written}: 50%"
    alpha.press("End")
    assert page.locator("span, b").all_text_contents() == [written, "75.0%"]


@pytest.mark.parametrize("values", [[], [75.0], [float("nan")]])
def test_the_group_slider_refuses_what_is_no_accuracy(values):
    with pytest.raises(ValueError, match="accuracies from 0 to 1"):
        figures.group_slider(pd.DataFrame({"group": values}))
