"""Draws the variants from the table that `cargo bench` prints on a GPU.

usage: python3 lab/chart.py BENCH_OUTPUT CHART.svg
"""

import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

TITLES = {"sum": "Sum of 1 GiB of u32", "warp": "The warp step alone, on registers"}


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    text = Path(sys.argv[1]).read_text()
    card = re.search(r"(.+): a kernel that only loads reads (\d+) GB/s", text)
    if card is None:
        sys.exit(f"{sys.argv[1]} holds no table of GPU times")
    rows = re.findall(r"^\| (\w+)/(\w+) +\| +[\d.]+ \| +(\d+) \|", text, re.MULTILINE)

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "lab", "font.size": 10})
    figure, panels = plt.subplots(2, figsize=(7.5, 5.2), height_ratios=[9, 4], layout="constrained")
    for panel, (group, title) in zip(panels, TITLES.items(), strict=True):
        rates = {name: int(rate) for own, name, rate in rows if own == group}
        colours = ["#d95f02" if name == "production" else "#4c78a8" for name in rates]
        bars = panel.barh(list(rates), list(rates.values()), color=colours)
        panel.bar_label(bars, padding=-34, color="white")
        panel.invert_yaxis()
        panel.set_title(title, loc="left")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].axvline(int(card[2]), color="grey", linestyle="--", label="read rate")
    panels[0].legend(frameon=False, loc="upper right", bbox_to_anchor=(0.95, 1))
    panels[1].set_xlabel(f"GB/s on an {card[1]}")
    figure.savefig(sys.argv[2], metadata={"Date": None})


if __name__ == "__main__":
    main()
