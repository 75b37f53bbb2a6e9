"""Runs the rows in interleaved rounds and prints a Markdown table. bench/run starts it."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from chart import draw_chart
from rows import RONDO, RONDO_EPOLL, all_rows


def quantity(value, unit="time"):
    if unit == "bytes":
        return f"{value:,.0f} B"
    if unit == "count":
        return f"{value:,.0f}"
    for scale, name in [(1e9, "s"), (1e6, "ms"), (1e3, "µs")]:
        if value >= scale * 0.9995:
            return f"{value / scale:.3g} {name}"
    return f"{value:.3g} ns"


def median(samples, figure="cost"):
    return statistics.median(getattr(sample, figure) for sample in samples)


def describe(samples, unit):
    """The median, with half the interquartile range."""
    text = quantity(median(samples), unit)
    if len(samples) > 2:
        low, _, high = statistics.quantiles((sample.cost for sample in samples), method="inclusive")
        text += f" ±{(high - low) / 2 / median(samples):.0%}"
    if samples[0].per_second:
        rate = median(samples, "per_second")
        text += f", {rate / 1e3:,.0f}k/s" if rate >= 1e4 else f", {rate:,.0f}/s"
    if samples[0].p99:
        text += f", p99 {quantity(median(samples, 'p99'))}"
    return text


def run_row(row, rounds):
    names = list(row.contenders)
    samples = {name: [] for name in names}
    for number in range(min(rounds, row.most_rounds)):
        first = number % len(names)  # so that nobody always follows the same contender
        for name in names[first:] + names[:first]:
            samples[name].append(row.sample(row.contenders[name]))
    return samples


def verdict(row, ratio, cost):
    if row.ceiling:
        return f"{quantity(row.ceiling, row.unit)}: {'met' if round(cost) <= row.ceiling else 'missed'}"
    if row.target:
        return f"{row.target:.3g}x: {'met' if ratio >= row.target else 'missed'}"
    return ""


def print_row(row, samples):
    """Gives how many times rondo's cost the best peer's is."""
    peers = [name for name in samples if name not in (RONDO, RONDO_EPOLL)]
    best = min(row.judged_against or peers, key=lambda name: median(samples[name]), default=None)
    cost = median(samples.get(RONDO) or samples[RONDO_EPOLL])
    ratio = median(samples[best]) / cost if best else None
    cells = [row.title,
             *(describe(samples[name], row.unit) if name in samples else ""
               for name in (RONDO, RONDO_EPOLL)),
             "; ".join(f"{name} {describe(samples[name], row.unit)}" for name in peers),
             f"{ratio:.2f}x ({best})" if best else "", verdict(row, ratio, cost)]
    print("| " + " | ".join(cells) + " |", flush=True)
    return row.title, best, ratio


def build_for(rows, build):
    programs = {program.command[0] for row in rows for program in row.contenders.values()}
    targets = [str(path.relative_to(build)) for path in programs if isinstance(path, Path)]
    subprocess.run(["ninja", "-C", build, "bench/echo_load", *targets], stdout=sys.stderr, check=True)


def main():
    parser = argparse.ArgumentParser(prog="bench/run")
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="all of them by default")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the ratios as SVG")
    parser.add_argument("--list", action="store_true", help="name the rows")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory(dir=options.build) as site:
        rows = {row.name: row for row in all_rows(options.build, Path(site))}
        if options.list:
            print("\n".join(f"{row.name:15} {row.title}" for row in rows.values()))
            return
        if options.rounds < 1 or not set(options.rows) <= set(rows):
            parser.error(f"give at least one round, and rows from: {', '.join(rows)}")
        chosen = [rows[name] for name in options.rows or rows]
        build_for(chosen, options.build)
        print("| work | rondo on io_uring | rondo on epoll | peers | peer / rondo | target |")
        print("| --- " * 6 + "|")
        ratios = [print_row(row, run_row(row, options.rounds)) for row in chosen]
    if options.chart:
        options.chart.write_text(draw_chart([each for each in ratios if each[1]]))


main()
