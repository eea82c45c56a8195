import html
import re

import pytest

import gridstan as gs
from gridstan.report.page import Section


@pytest.fixture
def render_text(tmp_path, monkeypatch):
    """Fit a model by its fastest method, and return its report's text. No figure is rendered."""
    monkeypatch.setattr(Section, "png", b"")

    def render(model, **options):
        fit = gs.fit_exact(model) if "exact" in model.methods else gs.fit_grid(model)
        page = gs.write_report(tmp_path / "a.html", fit, **options).read_text(encoding="utf-8")
        body = page[page.index("<body>") :]
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())

    return render


@pytest.fixture(scope="session")
def pooled_fit():
    """Groups that differ widely, which are the fastest to pool. Three labels need escaping."""
    labels = ["$5 or $\\bad{", "<script>alert(1)</script>", "=SUM(A1)", *"ABCDEF"]
    return gs.fit_grid(gs.pooled_gamma_poisson([0, 1, 1, 2, 3, 5, 8, 20, 60], groups=labels))
