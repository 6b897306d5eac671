"""Prints times as the tables of the manual."""

import statistics
from collections.abc import Sequence

Times = dict[int, float]  # Microseconds by bytes.


def size_name(size: int) -> str:
    for shift, unit in ((20, "MiB"), (10, "KiB")):
        if size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size:,} B"


def number(time: float | None) -> str:
    return "fails" if time is None else f"{time:,.{0 if time >= 100 else 1 if time >= 5 else 2}f}"


def fastest(*all_times: Times) -> Times:
    sizes = sorted({size for times in all_times for size in times})
    return {size: min(times[size] for times in all_times if size in times) for size in sizes}


def line(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def columns(*names: str) -> None:
    print()
    line(*names)
    print("|---" * len(names) + "|")


def heading(title: str, sizes: Sequence[int]) -> None:
    columns(title, *map(size_name, sizes), "speed-up, mean", "least")


def row(name: str, times: Times, peer: Times | None = None) -> None:
    summary = ["", ""]
    if peer:
        ratios = [peer[size] / time for size, time in times.items()]
        summary = [f"**{statistics.geometric_mean(ratios):.2f}**", f"{min(ratios):.2f}"]
    line(name, *map(number, times.values()), *summary)
