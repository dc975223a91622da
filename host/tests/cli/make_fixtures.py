"""Save the files under fixtures/. Needs numpy and ml_dtypes."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np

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
        "random_seed_7": {name: random(name, 4, 7).tolist() for name in names},
        "random_u32_sum": int(random("u32", 200_000, 0).sum()),
        "printed_i16": {
            "x".join(map(str, shape)): str(
                random("i16", np.prod(shape), 0).reshape(shape)
            )
            for shape in [(30,), (1001,), (2, 2, 12), (7, 2, 100), (40, 40)]
        },
    }
    (FOLDER / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    inputs()
    results()
    expectations()
