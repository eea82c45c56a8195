import warnings

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from helpers import start_python, wait_for_success

import gridstan as gs

PRIVATE_USE_CHARACTER = "\U0010fff0"  # No installed font has a glyph for it.


def write_font(path):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((500, 0))
    pen.lineTo((250, 700))
    pen.closePath()
    glyph = pen.glyph()
    names = [".notdef", "rare"]
    font = FontBuilder(1000)
    font.setupGlyphOrder(names)
    font.setupCharacterMap({ord(PRIVATE_USE_CHARACTER): "rare"})
    font.setupGlyf(dict.fromkeys(names, glyph))
    font.setupHorizontalMetrics(dict.fromkeys(names, (600, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Rare", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    font.save(path)


@pytest.mark.slow
def test_label_falls_back_to_a_font_that_has_its_glyph(tmp_path):
    (tmp_path / "fonts").mkdir()
    write_font(tmp_path / "fonts" / "rare.ttf")
    code = f"""
import sys, warnings, gridstan as gs
from matplotlib import pyplot
warnings.filterwarnings("error", "Glyph")
fit = gs.fit_exact(gs.beta_binomial([1, 2], 9, groups=[{PRIVATE_USE_CHARACTER!a}, "b"]))
gs.write_report(sys.argv[1], fit)
gs.plots.density(fit, ax=pyplot.subplot()).canvas.draw()
figure = gs.plots.intervals(fit)
figure.render_png()
labels = figure.axes[0].get_yticklabels()
assert any({PRIVATE_USE_CHARACTER!a} in label.get_text() for label in labels)
"""
    wait_for_success(
        start_python(code, tmp_path / "a.html", XDG_DATA_HOME=str(tmp_path), MPLBACKEND="agg")
    )
    assert "<img" in (tmp_path / "a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("plot", [gs.plots.intervals, gs.plots.update])
@pytest.mark.slow
def test_missing_glyph_is_replaced_by_its_code_point(plot):
    fit = gs.fit_exact(gs.beta_binomial([1, 2], 9, groups=[PRIVATE_USE_CHARACTER, "b"]))
    with warnings.catch_warnings(action="error"):
        figure = plot(fit)
        figure.render_png()
    texts = figure.findobj(lambda artist: hasattr(artist, "get_text"))
    assert any("<10FFF0>" in text.get_text() for text in texts)
