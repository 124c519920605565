def test_the_sliders_move_the_marker_and_its_text(visit):
    slider = visit("notebooks/beyond_path.html").locator(".mtl-slider")
    before = slider.locator("circle").get_attribute("transform")
    slider.get_by_label("the strength of the correction").press("ArrowRight")
    slider.get_by_label("the shift").press("End")
    assert slider.locator("output").text_content().startswith("α = 0.1, β = 2: accuracy")
    assert slider.locator("circle").get_attribute("transform") != before
