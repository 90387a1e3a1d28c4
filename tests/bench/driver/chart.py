"""The chart: rate and CPU of each client, as bars from zero with the range as a line."""

from collections.abc import Sequence
from html import escape

from .model import Case, Results, key_of, number

CHARTED = ("consume", "publish", "send-and-wait", "stand-in-consume", "stand-in-publish")
PANELS = (("rate", "Messages a second (more is better)", 290), ("cpu_us", "Client CPU, µs a message (less is better)", 600))
WIDTH, BAR_LENGTH, ROW = 910, 220, 20
OURS, OTHERS, INK = "#1f6fd0", "#aab2bb", "#1f2328"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(content)}</text>'


def bars(results: Results, case: Case, figure: str, left: int, top: int) -> list[str]:
    spreads = [results.spread(key_of(case, client), figure) for client in case.clients]
    longest = max((spread.high for spread in spreads if spread), default=0)
    shapes = []
    for row, (client, spread) in enumerate(zip(case.clients, spreads)):
        if spread and longest > 0:
            y = top + row * ROW
            median, low, high = (value / longest * BAR_LENGTH for value in spread)
            shapes += [
                f'<rect x="{left}" y="{y - 11}" width="{median:.1f}" height="14" fill="{OURS if client.ours else OTHERS}"/>',
                f'<path d="M{left + low:.1f} {y - 4}H{left + high:.1f}" stroke="{INK}"/>',
                text(left + high + 6, y, number(spread.median)),
            ]
    return shapes


def chart(results: Results, cases: Sequence[Case]) -> str:
    shapes = [text(left, 24, heading, 'font-weight="bold"') for _, heading, left in PANELS]
    y = 52
    for case in (case for case in cases if case.name in CHARTED):
        shapes.append(text(12, y, case.title, 'font-weight="bold"'))
        y += ROW
        shapes += [text(24, y + row * ROW, client.label) for row, client in enumerate(case.clients)]
        for figure, _, left in PANELS:
            shapes += bars(results, case, figure, left, y)
        y += len(case.clients) * ROW + 12
    shapes.append(text(12, y, "256-byte messages. Bars are medians, lines are ranges. Each group has its own scale."))
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 14}" viewBox="0 0 {WIDTH} {y + 14}" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}">',
        f'<rect width="{WIDTH}" height="{y + 14}" fill="#fff"/>',
        *shapes,
        "</svg>\n",
    ])
