"""Draws each row's ratio as a bar on a logarithmic scale."""

from html import escape
from math import log2

WIDTH, LINE, TOP, PARITY, PER_DOUBLING = 820, 22, 44, 440, 56


def text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def draw_chart(ratios):
    bottom = TOP + LINE * len(ratios)
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}" '
             'font-family="sans-serif" font-size="13">',
             '<rect width="100%" height="100%" fill="white"/>',
             text(WIDTH / 2, 24, "The peer's cost over rondo's, on io_uring. "
                  "Right of 1x, rondo is ahead.", "middle")]
    for doublings in range(-2, 6):
        x = PARITY + doublings * PER_DOUBLING
        parts.append(f'<path d="M{x} {TOP}V{bottom}" stroke="{"#ddd" if doublings else "#333"}"/>')
        parts.append(text(x, bottom + 16, f"{2 ** doublings:g}x", "middle"))
    for number, (title, peer, ratio) in enumerate(ratios):
        y = TOP + LINE * number
        length = max(log2(ratio), -2.5) * PER_DOUBLING
        parts.append(text(10, y + 15, title.replace("`", "")))
        parts.append(f'<rect x="{PARITY + min(length, 0):.0f}" y="{y + 4}" width="{abs(length):.0f}" '
                     f'height="14" fill="{"#2b7bba" if ratio >= 1 else "#d9822b"}"/>')
        parts.append(text(PARITY + max(length, 0) + 6, y + 15, f"{ratio:.2f}x {peer}"))
    return "\n".join([*parts, "</svg>\n"])
