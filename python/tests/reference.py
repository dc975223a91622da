"""What each function should give, from NumPy in extended precision."""

import numpy as np

import warpfold

NAMES = [name for name in warpfold.__all__ if name != "Stats"]
# Those with a float result, and so with derivatives.
FLOAT_NAMES = [name for name in NAMES if not any(map(name.count, ["arg", "any", "all", "count"]))]


def _stats(x, **axes):
    finite = np.where(np.isfinite(x), x, np.nan)
    ops = ["nanmin", "nanmax", "nanabsmax", "nanmean", "nanstd", "nanl2"]
    counts = [np.sum(mask, **axes) for mask in (np.isnan(x), np.isinf(x), x == 0)]
    return (*(expected(op, finite, **axes) for op in ops), *counts)


def expected(name, x, **options):
    x = np.asarray(x).astype(np.longdouble)
    if hasattr(np, name):
        return getattr(np, name)(x, **options)
    prefix = "nan" if name.startswith("nan") else ""

    def plain(op, values=x):
        return getattr(np, prefix + op)(values, **options)

    return {
        "l1": lambda: plain("sum", abs(x)),
        "l2": lambda: np.sqrt(plain("sum", x * x)),
        "sumsq": lambda: plain("sum", x * x),
        "absmax": lambda: plain("max", abs(x)),
        "logsum": lambda: np.log(plain("sum")),
        "logsumexp": lambda: np.log(plain("sum", np.exp(x))),
        "minmax": lambda: (plain("min"), plain("max")),
        "meanvar": lambda: (plain("mean"), plain("var")),
        "stats": lambda: _stats(x, **options),
    }[name.removeprefix(prefix)]()


def sample(name, shape=(6, 5, 7)):
    """Mixed signs with a positive sum, one zero, and a NaN for the functions that skip them."""
    x = np.random.default_rng(7).uniform(0.5, 1.5, shape).astype(np.float32)
    x.flat[::11] *= -0.5
    x.flat[3] = 0
    if name.startswith("nan") or name == "stats":
        x.flat[8] = np.nan
    return x


def fields(result):
    return result if isinstance(result, tuple) else (result,)


def assert_close(actual, wanted, to_numpy=np.asarray):
    for ours, theirs in zip(fields(actual), fields(wanted), strict=True):
        ours = to_numpy(ours)
        assert ours.shape == np.shape(theirs)
        np.testing.assert_allclose(ours, np.asarray(theirs, np.float64), rtol=2**-22)
