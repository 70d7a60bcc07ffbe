"""Draws a comparison as SVG: a bar for each engine's mean, and below it a dot for each engine on each query."""

import math
import statistics
from xml.etree.ElementTree import Element, SubElement, tostring

from .results import Comparison

WIDTH, MARGIN, ROW, CHARACTER = 860, 24, 22, 7
INK, FAINT, LINE = "#1f2328", "#59636e", "#e1e4e8"
# Told apart with any kind of colour blindness.
COLOURS = {"evenkeel": "#0072b2", "DuckDB": "#e69f00", "Polars": "#009e73", "Hyper": "#cc79a7", "DataFusion": "#666666"}


class Chart:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif"})
        self.add("rect", width="100%", height="100%", fill="white")
        self.left = MARGIN + CHARACTER * min(40, max(map(len, [*comparison.queries, *comparison.results]))) + 12
        self.y = MARGIN

    def add(self, tag: str, **attributes: object) -> Element:
        shown = {name: f"{it:.1f}" if isinstance(it, float) else str(it) for name, it in attributes.items()}
        return SubElement(self.root, tag, {name.replace("_", "-"): value for name, value in shown.items()})

    def text(self, words: str, x: float, **style: object) -> None:
        self.add("text", x=x, y=self.y + 4, **({"font_size": 12, "fill": INK} | style)).text = words

    def line_of_text(self, words: str, **style: object) -> None:
        self.text(words, MARGIN, **style)
        self.y += ROW

    def bars(self) -> None:
        ratios = {engine: it for engine in self.comparison.results if (it := self.comparison.ratios(engine))}
        means = {engine: statistics.geometric_mean(it.values()) for engine, it in ratios.items()}
        self.line_of_text("Time as a multiple of evenkeel's, geometric mean; shorter is better", font_weight="bold")
        for engine, mean in means.items():
            length = mean / max(means.values()) * (WIDTH - self.left - 220)
            self.text(engine, self.left - 12, text_anchor="end")
            self.add("rect", x=self.left, y=self.y - 8, width=length, height=16, rx=2, fill=COLOURS[engine])
            count, total = len(ratios[engine]), len(self.comparison.queries)
            note = f" on {count} of {total} queries" if count < total else ""
            self.text(f"{mean:.2f}x{note}", self.left + length + 8)
            self.y += ROW

    def dots(self) -> None:
        medians = {engine: self.comparison.medians(engine) for engine in self.comparison.results}
        times = [seconds for by_query in medians.values() for seconds in by_query.values()]
        if not times:
            return
        low, high = math.log10(min(times)) - 0.1, math.log10(max(times)) + 0.1

        def place(seconds: float) -> float:
            return self.left + (math.log10(seconds) - low) / (high - low) * (WIDTH - MARGIN - self.left)

        self.line_of_text("Seconds for each query, on a logarithmic scale", font_weight="bold")
        bottom = self.y + ROW * len(self.comparison.queries) + 8
        for tick in (step * 10.0**power for power in range(math.floor(low), math.ceil(high)) for step in (1, 2, 5)):
            if low <= math.log10(tick) <= high:
                self.text(f"{tick:g}", place(tick), text_anchor="middle", fill=FAINT)
                self.add("line", x1=place(tick), x2=place(tick), y1=self.y + 10, y2=bottom, stroke=LINE)
        for name in self.comparison.queries:
            self.y += ROW
            self.text(name, self.left - 12, text_anchor="end")
            self.add("line", x1=self.left, x2=WIDTH - MARGIN, y1=self.y, y2=self.y, stroke=LINE)
            for engine in reversed(medians):
                if seconds := medians[engine].get(name):
                    dot = self.add("circle", cx=place(seconds), cy=self.y, r=5, fill=COLOURS[engine], stroke="white")
                    SubElement(dot, "title").text = f"{engine}: {seconds:.4f} s"
        self.y += ROW


def svg(comparison: Comparison) -> str:
    chart = Chart(comparison)
    chart.line_of_text(comparison.title, font_size=18, font_weight="bold")
    chart.line_of_text(f"{comparison.method}. {comparison.machine}", fill=FAINT)
    for part in (chart.bars, chart.dots):
        chart.y += ROW // 2
        part()
    chart.y += ROW // 2
    for note in (", ".join(f"{engine} {it}" for engine, it in comparison.versions.items()), comparison.notice):
        chart.line_of_text(note, fill=FAINT)
    chart.root.attrib |= {"width": str(WIDTH), "height": str(chart.y), "viewBox": f"0 0 {WIDTH} {chart.y}"}
    return tostring(chart.root, encoding="unicode") + "\n"
