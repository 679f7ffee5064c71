"""The general page: whole, self-contained, and users' text stays text."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from report_reading import Parsed, drawn_texts

from caveat.report.drawing import as_svg, new_axis, plain
from caveat.report.page import Page

AWKWARD = [
    "<script>alert(1)</script>",
    "$x_$",
    "=1+1",
    r"\$a\$",
    "_hidden",
    '"><img src=x>',
    "温度",
    "{{ 7*7 }}",
]


def test_every_block_keeps_text_as_text(tmp_path):
    page = Page(AWKWARD[0], AWKWARD[0])
    page.lead(AWKWARD[0], *AWKWARD)
    for text in AWKWARD:
        with page.folded(text):
            page.paragraph(text)
        page.heading(text)
        page.notice(text, text)
        page.facts({text: text})
        page.code(text)
        page.table(pd.DataFrame({text: [text]}), text)
    with matplotlib.rc_context({"text.usetex": True}), page.axis(AWKWARD[5]) as axis:
        for text in AWKWARD:
            axis.plot([0, 1], label=plain(text))
        axis.legend()
    page.save(tmp_path / "page.html")
    parsed = Parsed((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert all(parsed.texts.count(text) >= 13 for text in AWKWARD)
    assert "script" not in dict(parsed.tags)
    links = [found[key] for _, found in parsed.tags for key in ("src", "href") if key in found]
    assert all(link.startswith(("data:", "#")) for link in links)
    (plot,) = parsed.plots()
    assert set(AWKWARD) <= set(drawn_texts(plot))


@pytest.mark.parametrize(
    ("text", "drawn"), [("a\x00b\nc", "a b c"), ("ab" * 500, "ab" * 9 + "…b" + "ab" * 8)]
)
def test_a_label_fits_on_one_line(text, drawn):
    axis = new_axis()
    axis.set_xlabel(plain(text))
    assert drawn in drawn_texts(as_svg(axis.figure))


def test_cells_are_formatted():
    page = Page("Cells")
    columns = {"n": [12345], "x": [np.pi], "share": [0.905], "none": [np.nan], "met": [np.True_]}
    page.table(pd.DataFrame(columns), formats={"share": ".1%", "none": ".1%"})
    assert {"12,345", "3.142", "90.5 %", "–", "yes"} <= set(Parsed(page.html()).texts)


def test_a_page_takes_in_another():
    part, whole = Page("Part"), Page("Whole")
    part.lead("The part's answer")
    part.heading("Detail")
    whole.lead("The whole answer")
    whole.include(part)
    assert [tag for tag, _ in Parsed(whole.html()).tags if tag in ("h1", "h2", "h3")] == ["h1", "h2", "h3"]
    assert whole.answer == "The whole answer"
    assert part.answer in Parsed(whole.html()).texts
    whole.include(part, merge=True)
    assert whole.answer == part.answer
