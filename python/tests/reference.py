"""What each function should give, from NumPy in extended precision."""

import warnings

import numpy as np

import warpfold

PAIR_NAMES = [form + op for op in ("dot", "cosine", "distance") for form in ("", "nan")]
WEIGHTED_NAMES = [
    form + op for op in ("sum", "mean", "var", "std", "logsumexp") for form in ("", "nan")
]
RANK_NAMES = [form + op for op in ("median", "quantile") for form in ("", "nan")]
# The functions that fold one input.
NAMES = [name for name in warpfold.__all__ if name not in ("Stats", *PAIR_NAMES, *RANK_NAMES)]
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


def expected_where(name, x, axis, mask, fill=None, **options):
    """The fields along one `axis`, from the plain reference on what `mask` shows of each row."""
    rows, masks = (np.moveaxis(np.broadcast_to(a, x.shape), axis, -1) for a in (x, mask))
    outputs = [
        expected_by(name, rows[index], 0, np.where(masks[index], 0, -1), 1, fill, **options)
        for index in np.ndindex(rows.shape[:-1])
    ]
    return tuple(np.reshape(field, rows.shape[:-1]) for field in zip(*outputs, strict=True))


def expected_of_pair(name, x, y, axis=None, ddof=0, ord=2):
    """For a function of two inputs, or one with the weights `y`."""
    x, y = np.broadcast_arrays(*(np.asarray(a).astype(np.longdouble) for a in (x, y)))
    hidden = np.isnan(x) & name.startswith("nan")
    hidden = hidden | (np.isnan(y) & name.startswith("nan") if name in PAIR_NAMES else y == 0)
    x, y = np.where(hidden, 0, x), np.where(hidden, 0, y)

    def total(values):
        return values.sum(axis, keepdims=True)

    def variance():
        return total(y * (x - total(y * x) / total(y)) ** 2) / (total(y) - ddof)

    def distance():
        gaps = abs(x - y)
        return gaps.max(axis, keepdims=True) if ord == np.inf else total(gaps**ord) ** (1 / ord)

    return {
        "sum": lambda: total(x * y),
        "dot": lambda: total(x * y),
        "mean": lambda: total(x * y) / total(y),
        "var": variance,
        "std": lambda: np.sqrt(variance()),
        "logsumexp": lambda: np.log(total(y * np.exp(x))),
        "cosine": lambda: total(x * y) / np.sqrt(total(x * x) * total(y * y)),
        "distance": distance,
    }[name.removeprefix("nan")]().squeeze(axis)


def of_pair(name, x, y, *args, module=warpfold, **options):
    """Calls a function with `y` for its second input, or for its weights."""
    if name in PAIR_NAMES:
        return getattr(module, name)(x, y, *args, **options)
    return getattr(module, name)(x, *args, weights=y, **options)


def second_sample(shape):
    """Positive, and unlike `sample`."""
    return np.random.default_rng(8).uniform(0.25, 2, shape).astype(np.float32)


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
