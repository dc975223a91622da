"""Save the files under fixtures/. Needs numpy, pandas, ml_dtypes and safetensors."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pandas as pd
from safetensors.numpy import save_file

FOLDER = Path(__file__).parent / "fixtures"
ROWS = np.array([[1, 9, 5], [2, 4, 6]])


def save(name, array, version=None):
    with open(FOLDER / f"{name}.npy", "wb") as file:
        np.lib.format.write_array(file, np.asanyarray(array), version)


def inputs():
    for version in (1, 2, 3):
        save(f"f32_v{version}", ROWS.astype("<f4"), (version, 0))
    for code in ("f2", "f8", "i4"):
        save(f"big_{code}", ROWS.astype(f">{code}"))
    save("fortran", np.asfortranarray(ROWS, "<i4"))
    save("bf16", ROWS.astype(ml_dtypes.bfloat16))
    save("f8e4m3", np.array([-448, 0.5, 3], ml_dtypes.float8_e4m3fn))
    save("f8e5m2", np.array([-448, 0.5, 3], ml_dtypes.float8_e5m2))
    save("bool", ROWS > 1)
    save("bool_255", np.where(ROWS > 1, 255, 0).astype("u1").view(bool))
    save("scalar", np.float32(0.1))
    save("empty", np.zeros((3, 0), "<f4"))
    save("special", np.array([2, np.nan, 7, np.inf, -np.inf, 7], "<f4"))
    save("complex", ROWS.astype("<c8"))
    save("object", ROWS.astype(object))
    save("structured", np.zeros(2, [("a", "<f4"), ("b", "<i4")]))


def archives():
    members = {
        "a": ROWS.astype("<f4"),
        "b": np.asfortranarray(ROWS, ">i4"),
        "labels": np.array(["x", "y"]),
    }
    np.savez(FOLDER / "stored.npz", **members)
    np.savez_compressed(FOLDER / "deflated.npz", **members)
    np.savez_compressed(FOLDER / "single.npz", ROWS)
    z = ROWS + 1j * np.array([[2, -2, 0], [0, 3, -6]])
    members = {"c64": z.astype("<c8"), "c128": np.asfortranarray(z, ">c16"), "scalar": 3 - 4j}
    np.savez_compressed(FOLDER / "complex.npz", **members, empty=np.zeros((2, 0), "<c8"))


def tables():
    """The folder of each file says what it holds: the whole matrix, or its first column."""
    matrix = np.array([[np.nan, -2], [1.5, 3], [np.nan, np.nan], [4, 5000]])
    frame = pd.DataFrame(matrix, columns=["a", "b"])
    whole, column, asks = (FOLDER / "tables" / name for name in ("whole", "column", "asks"))
    for folder in (whole, column, asks):
        folder.mkdir(parents=True, exist_ok=True)

    np.savetxt(whole / "savetxt.txt", matrix)
    np.savetxt(whole / "savetxt_aligned.dat", matrix, "%16.7e", "", "\r\n")
    np.savetxt(whole / "savetxt_comments.out", matrix, header="Run 7, by 'x'\na b", footer="end")
    np.savetxt(whole / "savetxt_commas.csv", matrix, "%g", ",", header="a,b", footer="4 rows")
    np.savetxt(whole / "savetxt_bare_header.txt", matrix, "%g", header="a b", comments="")
    np.savetxt(column / "savetxt.txt", matrix[:, 0], header="a")

    gzip = {"method": "gzip", "mtime": 0}
    frame.to_csv(whole / "plain.csv", index=False)
    frame.to_csv(whole / "headless.csv", index=False, header=False)
    frame.to_csv(whole / "index.csv")
    frame.to_csv(whole / "index.csv.gz", compression=gzip)
    frame.to_csv(whole / "index.tsv.gz", sep="\t", compression=gzip)
    frame.to_csv(whole / "german.csv", sep=";", decimal=",", encoding="utf-8-sig")
    frame.to_csv(whole / "utf16.txt", sep="\t", encoding="utf-16", index=False)
    frame.set_axis(list("pqrs")).to_csv(whole / "labels.csv", index_label=False)
    frame.set_axis(pd.date_range("2024-01-01", periods=4)).to_csv(whole / "dates.csv")
    frame.set_axis([2020, 2021], axis=1).to_csv(whole / "years.csv")
    pd.DataFrame(matrix).to_csv(whole / "default.csv")
    pd.read_csv(whole / "index.csv").to_csv(whole / "saved_twice.csv")
    frame.to_string(whole / "to_string.txt")
    levels = pd.MultiIndex.from_product([["p", "q"], [1, 2]])
    frame.set_axis(levels).to_csv(whole / "row_levels.csv")
    nested = frame.set_axis(pd.MultiIndex.from_product([["x"], ["a", "b"]]), axis=1)
    nested.to_csv(whole / "column_levels.csv")
    nested.set_axis(list("pqrs")).rename_axis("id").to_csv(whole / "column_levels_named.csv")
    frame["a"].to_csv(column / "plain.csv", index=False)
    frame["a"].to_csv(column / "headless.csv", index=False, header=False)
    pd.Series(matrix[:, 0]).to_csv(column / "default.csv")

    pd.DataFrame(matrix).to_csv(asks / "default.csv", index=False)
    frame.set_axis([2020, 2021], axis=1).to_csv(asks / "years.csv", index=False)
    frame.set_axis([0.5, 0.75], axis=1).to_csv(asks / "quantiles.csv")
    mixed = frame.assign(day=pd.date_range("2024-01-01", periods=4), ok=True, who="A, B")
    mixed[["day", "a", "ok", "b", "who"]].to_csv(FOLDER / "tables" / "mixed.csv", index=False)


def checkpoint():
    """Saves a sharded checkpoint, and returns its statistics in float64."""
    noise = np.random.default_rng(0).normal(size=(5, 7))
    shards = {
        "model-1.safetensors": {
            "a.weight": noise.astype("<f4") + 1000,
            "a.bias": np.array([60000, 60000, 0, -3], "<f2"),
            "steps": np.array(7, "<i8"),
            "mask": ROWS > 1,
        },
        "model-2.safetensors": {
            "b.weight": noise.astype(ml_dtypes.bfloat16),
            "b.bias": np.array([np.nan, 2, -np.inf, 0, 7], "<f8"),
            "lost": np.full(3, np.nan, "<f4"),
            "empty": np.zeros((2, 0), "<f4"),
        },
    }
    folder = FOLDER / "sharded"
    folder.mkdir(exist_ok=True)
    for file, tensors in shards.items():
        save_file(tensors, folder / file, {"format": "pt"})
    index = {"weight_map": {name: file for file in shards for name in shards[file]}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index) + "\n")
    tensors = {name: x.astype("f8") for s in shards.values() for name, x in s.items()}
    floats = [x.ravel() for name, x in tensors.items() if name not in ("steps", "mask")]
    tensors["total"] = np.concatenate(floats)
    return {name: statistics(x) for name, x in tensors.items()}


def statistics(x):
    finite = x[np.isfinite(x)]
    names = ["min", "max", "mean", "std"]
    return {name: getattr(finite, name)() if finite.size else None for name in names} | {
        "absmax": np.abs(finite).max(initial=0),
        "l2": np.linalg.norm(finite),
        "nan": int(np.isnan(x).sum()),
        "inf": int(np.isinf(x).sum()),
        "zero": int((x == 0).sum()),
    }


def results():
    """What someone might bring to --check."""
    off = ROWS.astype("<f4")
    off.view("<i4")[0, 1] -= 1
    off.view("<i4")[1, 2] += 3
    save("off_by_3_ulp", off)
    save("with_nan", np.where(ROWS == 4, np.nan, off))
    norms = np.sqrt((ROWS**2).sum(axis=0))
    save("l2_f64", norms)
    save("l2_f16", norms.astype("<f2"))
    save("argmax_wrong", np.array([1, 1], "<i4"))


def random(name, count, seed):
    """The data of --random, from its definition in docs/cli.md."""
    z = np.arange(1, count + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15 + seed
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    z ^= z >> 31
    floats = {"f8e5m2": 3, "f8e4m3": 4, "bf16": 8, "f16": 11, "f32": 24, "f64": 53}
    if name in floats:
        return (z >> (64 - floats[name])) / 2 ** floats[name]
    if name == "bool":
        return (z >> 63).astype(bool)
    bits = int(name[1:])
    return (z >> (64 - bits)).astype(f"{name[0]}{bits // 8}")


def expectations():
    names = [
        "bool",
        "u8",
        "u16",
        "u32",
        "u64",
        "i8",
        "i16",
        "i32",
        "i64",
        "f8e4m3",
        "f8e5m2",
        "f16",
        "bf16",
        "f32",
        "f64",
    ]
    expected = {
        "checkpoint": checkpoint(),
        "random_seed_7": {name: random(name, 4, 7).tolist() for name in names},
        "random_u32_sum": int(random("u32", 200_000, 0).sum()),
        "printed_i16": {
            "x".join(map(str, shape)): str(random("i16", np.prod(shape), 0).reshape(shape))
            for shape in [(30,), (1001,), (2, 2, 12), (7, 2, 100), (40, 40)]
        },
    }
    (FOLDER / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    inputs()
    archives()
    tables()
    results()
    expectations()
