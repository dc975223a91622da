"""The table and the chart of a comparison."""

import statistics
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

Row = dict[str, Any]

LABELS = {
    "warpfold": "warpfold",
    "torch": "PyTorch",
    "compile": "torch.compile",
    "jax": "JAX",
    "cupy": "CuPy",
    "cub": "CUB",
}
# Smaller inputs fit in L2, and measure latency.
LARGE_BYTES = 100_000_000


def best_peer(row: Row) -> float:
    return min(float(micros) for name, micros in row["us"].items() if name != "warpfold")


def share(row: Row, micros: float, limit: float) -> float:
    return float(row["read"] + row["written"]) / micros / limit


def table(rows: list[Row], large: list[Row], limit: float) -> list[str]:
    lines = [
        f"| case | {' | '.join(LABELS.values())} | share of limit | over best peer |",
        "|---|" + "---:|" * (len(LABELS) + 2),
    ]
    for row in rows:
        ours = row["us"]["warpfold"]
        cells = [
            f"{row['us'][name]:.1f}{' †' * (name in row['wrong'])}" if name in row["us"] else ""
            for name in LABELS
        ]
        reached = f"{share(row, ours, limit):.0%}" if row in large else ""
        lines.append(
            f"| {row['name']} | {' | '.join(cells)} | {reached} | {ours / best_peer(row):.2f} |"
        )

    lines += [
        "",
        "| share of limit | large cases | geometric mean | worst |",
        "|---|---:|---:|---:|",
    ]
    shares = {
        label: [share(row, row["us"][name], limit) for row in large if name in row["us"]]
        for name, label in LABELS.items()
    }
    shares["best peer for each case"] = [share(row, best_peer(row), limit) for row in large]
    for label, values in shares.items():
        if values:
            mean = statistics.geometric_mean(values)
            lines.append(f"| {label} | {len(values)} | {mean:.1%} | {min(values):.1%} |")
    return lines


def chart(large: list[Row], limit: float, card: str, path: Path) -> None:
    figure, panel = plt.subplots(figsize=(9, 1.5 + 0.26 * len(large)), layout="constrained")
    ours = [100 * share(row, row["us"]["warpfold"], limit) for row in large]
    panel.barh([row["name"] for row in large], ours, color="lightskyblue", label="warpfold")
    for (name, label), marker in zip(list(LABELS.items())[1:], "os^xD", strict=False):
        places = [place for place, row in enumerate(large) if name in row["us"]]
        shares = [100 * share(large[place], large[place]["us"][name], limit) for place in places]
        panel.scatter(shares, places, marker=marker, s=22, label=label, zorder=2)
    panel.set(title=card, xlabel=f"share of {limit / 1e3:.0f} GB/s, %", ylim=(len(large), -1))
    figure.legend(loc="outside lower center", ncols=len(LABELS))
    figure.savefig(path, dpi=90)


def write(results: dict[str, Any], folder: Path) -> None:
    rows = results["rows"]
    large = [row for row in rows if row["read"] >= LARGE_BYTES] or rows
    limit = max(row["read"] / micros for row in large for micros in row["us"].values())
    heading = (
        f"{results['card']}: microseconds, against {limit / 1e3:.0f} GB/s. † is a wrong result."
    )
    (folder / "peers.md").write_text("\n".join([heading, "", *table(rows, large, limit), ""]))
    chart(large, limit, results["card"], folder / "peers.png")
