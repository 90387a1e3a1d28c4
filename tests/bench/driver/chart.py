"""The chart: two figures of each library in each of three cases, as bars from zero."""

from collections.abc import Sequence
from html import escape

from .model import Case, Client, key_of, number
from .results import Results

THROUGHPUT = (("rate", "Messages a second (more is better)"), ("cpu_us", "CPU µs a message (less is better)"))
PANELS = {
    "publish": THROUGHPUT,
    "consume": THROUGHPUT,
    "latency": (("p50_us", "Median µs (less is better)"), ("p99_us", "99th percentile µs (less is better)")),
}
WIDTH, BAR_LENGTH, ROW, LEFTS = 860, 240, 20, (240, 550)
OURS, OTHERS, INK = "#1f6fd0", "#aab2bb", "#1f2328"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(content)}</text>'


def bars(results: Results, case: Case, clients: Sequence[Client], figure: str, left: int, top: int) -> list[str]:
    spreads = [results.spread(key_of(case, client), figure) for client in clients]
    longest = max((spread.median for spread in spreads if spread), default=0)
    shapes = []
    for row, (client, spread) in enumerate(zip(clients, spreads)):
        if spread and longest > 0:
            y, length = top + row * ROW, spread.median / longest * BAR_LENGTH
            shapes += [
                f'<rect x="{left}" y="{y - 11}" width="{length:.1f}" height="14" fill="{OURS if client.ours else OTHERS}"/>',
                text(left + length + 6, y, number(spread.median)),
            ]
    return shapes


def chart(results: Results, cases: Sequence[Case]) -> str:
    shapes, y = [], 26
    for case in (case for name in PANELS for case in cases if case.name == name):
        clients = [client for client in case.clients if client.name in ("ours", "plain", "bare") or client.program == "peer"]
        shapes.append(text(12, y, case.title, 'font-weight="bold"'))
        shapes += [text(24, y + (row + 1) * ROW, client.label) for row, client in enumerate(clients)]
        for (figure, heading), left in zip(PANELS[case.name], LEFTS):
            shapes += [text(left, y, heading), *bars(results, case, clients, figure, left, y + ROW)]
        y += (len(clients) + 2) * ROW
    shapes.append(text(12, y, "Bars are medians, and each group has its own scale. The table says which gaps exceed the noise."))
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 14}" viewBox="0 0 {WIDTH} {y + 14}" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}">',
        f'<rect width="{WIDTH}" height="{y + 14}" fill="#fff"/>',
        *shapes,
        "</svg>\n",
    ])
