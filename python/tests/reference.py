"""What each function should give, from NumPy in extended precision."""

import warnings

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


def _of_nothing(name):
    op, nan, inf = name.removeprefix("nan"), np.nan, np.inf
    values = {"prod": 1, "all": 1, "logsum": -inf, "logsumexp": -inf, "argmin": -1, "argmax": -1}
    values |= dict.fromkeys(["mean", "var", "std", "min", "max"], nan)
    values |= {
        "minmax": (nan, nan),
        "meanvar": (nan, nan),
        "stats": (nan, nan, 0, nan, nan, 0, 0, 0, 0),
    }
    return fields(values.get(op, 0))


def expected_by(name, x, axis, ids, groups, fill=None, **options):
    """The fields for each group, from the plain reference on that group's rows."""
    outputs = []
    for group in range(groups):
        (rows,) = np.nonzero(np.asarray(ids) == group)
        if rows.size:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)
                result = expected(name, np.take(x, rows, axis), axis=axis, **options)
            outputs.append(fields(rows[result] if "arg" in name else result))
        else:
            shape = np.delete(x.shape, axis)
            outputs.append([np.full(shape, v if fill is None else fill) for v in _of_nothing(name)])
    return tuple(np.stack(field, axis) for field in zip(*outputs, strict=True))


# For an axis of 7 rows: the keywords of a call, and the ids that they come to. Each makes 4 groups,
# one of them empty, and leaves rows out.
CUTS = {
    "ids": ({"by": [3, 0, -1, 3, 0, 9, 1], "groups": 4}, [3, 0, -1, 3, 0, -1, 1]),
    "offsets": ({"offsets": [1, 3, 3, 4, 6]}, [-1, 0, 0, 2, 3, 3, -1]),
}


def smooth_sample(name, rows=7):
    """A matrix of two columns, where no function of a group has a kink or a pole."""
    return abs(sample(name, (rows, 2))) + 0.25


def placed(keywords, put):
    """`keywords`, with their ids or offsets as the array that `put` makes of a NumPy one."""
    return {k: put(np.int32(v)) if isinstance(v, list) else v for k, v in keywords.items()}
