"""One self-contained HTML page: no scripts, nothing fetched, and every text escaped."""

import base64
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal

import jinja2
import matplotlib.style
import pandas as pd
from markupsafe import escape
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from caveat.io.files import PathLike, whole_file
from caveat.report.drawing import PANEL, as_svg, new_axis

Tone = Literal["good", "caution", "bad", "neutral"]
Block = dict[str, Any]

PIXELS_PER_INCH = 88

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("caveat.report", "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(repr=False)
class Page:
    """Blocks appear in the order in which they are added, after the lead and a list of the headings."""

    title: str
    subtitle: str = ""
    _lead: Block | None = field(default=None, init=False)
    _blocks: list[Block] = field(default_factory=list, init=False)

    def lead(self, answer: str, *details: str, tone: Tone = "neutral") -> None:
        """The plain answer that opens the page, whenever it is given."""
        self._lead = {"answer": answer, "details": details, "tone": tone}

    @property
    def answer(self) -> str:
        """The lead's first line, for a terminal."""
        return "" if self._lead is None else self._lead["answer"]

    def heading(self, text: str, level: Literal[2, 3] = 2) -> None:
        self._add("heading", text=text, level=level)

    def paragraph(self, text: str) -> None:
        self._add("paragraph", text=text)

    def notice(self, answer: str, *details: str, tone: Tone = "caution") -> None:
        """A box like the lead's, in its place."""
        self._add("notice", answer=answer, details=details, tone=tone)

    def facts(self, facts: Mapping[str, object]) -> None:
        self._add("facts", facts={name: _cell(value) for name, value in facts.items()})

    def code(self, text: str) -> None:
        self._add("code", text=text)

    def table(self, frame: pd.DataFrame, caption: str = "", formats: Mapping[str, str] | None = None) -> None:
        """The columns of `frame`, without its index. `formats` holds specifications such as ".1%"."""
        specs = [(formats or {}).get(name) for name in frame.columns]
        rows = [list(map(_cell, row, specs, strict=True)) for row in frame.itertuples(index=False)]
        numeric = [pd.api.types.is_any_real_numeric_dtype(dtype) for dtype in frame.dtypes]
        self._add("table", header=list(frame.columns), rows=rows, numeric=numeric, caption=caption)

    def figure(self, figure: Figure, caption: str = "") -> None:
        """Figures in a row stand side by side, as far as the window allows."""
        if not self._blocks or self._blocks[-1]["kind"] != "figures":
            self._add("figures", figures=[])
        width, height = (round(PIXELS_PER_INCH * inches) for inches in figure.get_size_inches())
        svg = base64.b64encode(as_svg(figure)).decode()
        self._blocks[-1]["figures"].append({"svg": svg, "caption": caption, "width": width, "height": height})

    @contextmanager
    def axis(self, caption: str = "", size: tuple[float, float] = PANEL) -> Iterator[Axes]:
        """An axis to draw on. Its figure joins the page at the end of the block."""
        # The user's own settings, such as LaTeX for all text or a dark theme, do not suit the page.
        with matplotlib.style.context("default"):
            axis = new_axis(size)
            yield axis
            assert isinstance(axis.figure, Figure)
            self.figure(axis.figure, caption)

    @contextmanager
    def folded(self, label: str) -> Iterator[None]:
        """What is added within the block stays hidden until the reader clicks `label`."""
        outer, self._blocks = self._blocks, []
        try:
            yield
        finally:
            inner, self._blocks = self._blocks, outer
        self._add("folded", label=label, blocks=inner)

    def include(self, other: Page, merge: bool = False) -> None:
        """Adds another page as a section under its title; with `merge`, its lead and sections become ours."""
        if merge:
            self._lead = other._lead
            self._blocks += other._blocks
            return
        self.heading(other.title)
        if other._lead is not None:
            self._add("notice", **other._lead)
        self._blocks += [
            {**block, "level": block["level"] + 1} if block["kind"] == "heading" else block
            for block in other._blocks
        ]

    def html(self) -> str:
        template = _TEMPLATES.get_template("page.html")
        return template.render(title=self.title, subtitle=self.subtitle, lead=self._lead, blocks=self._blocks)

    def save(self, path: PathLike) -> None:
        with whole_file(path) as temporary:
            temporary.write_text(self.html(), encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook.
        frame = '<iframe sandbox srcdoc="{}" style="width: 100%; height: 80vh; border: 0"></iframe>'
        return frame.format(escape(self.html()))

    def _add(self, kind: str, **content: object) -> None:
        self._blocks.append({"kind": kind, **content})


def _cell(value: object, spec: str | None = None) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return format(value, spec or ("," if isinstance(value, Integral) else ".4g")).replace("%", " %")
    return str(value)
