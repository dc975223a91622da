"""Sets the checker beside NVIDIA's tools, as Markdown tables. It needs a GPU.

usage: python3 lab/compare.py LAB_BINARY LOG_FOLDER
"""

import csv
import re
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOOLS = ["memcheck", "racecheck", "synccheck", "initcheck"]
# In the order of the columns that `warpfold-lab totals` prints.
METRICS = {
    "load requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "load sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "store sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "load conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
    "store conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum",
}
# A planted fault may hang.
LIMIT_SECONDS = 20


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(row), "|", flush=True)
    print()


class Lab:
    def __init__(self, binary: str, logs: Path) -> None:
        self.binary, self.logs = binary, logs
        logs.mkdir(parents=True, exist_ok=True)
        self.listed = [line.split() for line in self.output("list", [binary, "list"]).splitlines()]

    def output(self, log: str, command: list[str]) -> str:
        """What `command` prints, which is also kept in a log."""
        path = self.logs / f"{log}.log"
        with path.open("w") as file:
            limited = [
                "timeout",
                "--verbose",
                "--kill-after=1",
                str(LIMIT_SECONDS),
                *command,
            ]
            subprocess.run(limited, stdout=file, stderr=file, check=False)
        return path.read_text()

    def names(self, *groups: str) -> list[str]:
        return [name for group, name in self.listed if group in groups]

    def verdict(self, label: str, names: list[str], tool: str | None) -> str:
        """The tool's summary or, with no tool, what a plain run gives."""
        watcher = ["compute-sanitizer", "--tool", tool] if tool else []
        text = self.output(f"{label}.{tool or 'plain'}", [*watcher, self.binary, "run", *names])
        is_right = text.count("right answer") == len(names)
        outcome = "right answer" if is_right else text.strip().splitlines()[-1]
        if summary := re.search(r"SUMMARY: (.*)", text):
            return summary[1] + ("" if is_right else ", no right answer")
        return outcome

    def sanitize(self, pool: ThreadPoolExecutor) -> None:
        subjects = {group: self.names(group) for group in ["production", "variant", "mended"]}
        subjects |= {name: [name] for name in self.names("faulty")}
        cells = {
            label: [pool.submit(self.verdict, label, names, tool) for tool in [None, *TOOLS]]
            for label, names in subjects.items()
        }
        rows = ([label, *(cell.result() for cell in row)] for label, row in cells.items())
        print_table(["kernels", "plain run", *TOOLS], rows)

    def profile(self, pool: ThreadPoolExecutor) -> None:
        names = self.names("production", "variant", "lesson")
        totals = [
            pool.submit(self.output, f"{name}.totals", [self.binary, "totals", name])
            for name in names
        ]
        table = self.logs / "ncu.csv"
        ncu = [
            "ncu",
            "--clock-control=none",
            "--csv",
            "--page=raw",
            "--print-units=base",
        ]
        ncu += ["--metrics", ",".join(METRICS.values()), "--log-file", str(table)]
        text = self.output("ncu", [*ncu, self.binary, "run", *names])
        launches = dict(re.findall(r"(\w+): right answer, in (\d+) launches", text))
        lines = (line for line in table.read_text().splitlines() if line.startswith('"'))
        kernels = (row for row in csv.DictReader(lines) if row["ID"])
        rows = []
        for name, total in zip(names, totals, strict=True):
            own = [next(kernels) for _ in range(int(launches[name]))]
            theirs = [
                sum(int(row[key].replace(",", "")) for row in own) for key in METRICS.values()
            ]
            ours = total.result().strip().split(",")[1:]
            rows.append([name, *(f"{a} / {b}" for a, b in zip(ours, theirs, strict=True))])
        print_table(["emulator / ncu", *METRICS], rows)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    lab = Lab(sys.argv[1], Path(sys.argv[2]))
    with ThreadPoolExecutor(12) as pool:
        # Counters first: a planted fault may leave the GPU busy.
        try:
            lab.profile(pool)
        finally:
            lab.sanitize(pool)


if __name__ == "__main__":
    main()
