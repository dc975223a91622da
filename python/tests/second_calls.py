"""Calls with a second input, for a framework to trace."""

from reference import NAMES, PAIR_NAMES, WEIGHTED_NAMES, fields, of_pair

import warpfold


def everything(x, y, integers):
    """Every function, and every kind of argument. `x` and `integers` are matrices, and `y` a row."""
    mask = y > 0.7
    return [
        *(f for name in NAMES for f in fields(getattr(warpfold, name)(x, 1, where=mask))),
        *(of_pair(name, x, y, 1) for name in WEIGHTED_NAMES + PAIR_NAMES),
        *warpfold.meanvar(x, dim=0, keepdim=True, ddof=1, where=mask, fill=-0.5),
        warpfold.distance(y, x[:, None], -1, float("inf")),
        warpfold.distance(y[:, None], y, 0, ord=1),
        warpfold.max(x, 0, where=mask, initial=0.75),
        warpfold.sum(x, 1, where=mask, initial=3),
        warpfold.sum(x, where=True),
        warpfold.mean(x[:2], 0, weights=[[0.1], [3]]),
        warpfold.argmax(integers, 0, where=mask, fill=99),
        warpfold.min(integers, 0, where=mask, initial=40),
        warpfold.sum(integers, 0, "int16", where=mask, fill=-1),
        warpfold.dot(integers, integers[0], 1, "int16"),
        warpfold.mean(integers, 1, "float32", weights=y),
    ]


def loss(x, y):
    """It needs each rule of two operands, and some with a mask."""
    results = [of_pair(name, x, y, 1) for name in WEIGHTED_NAMES[::2] + PAIR_NAMES[::2]]
    results += [warpfold.nandistance(y, x, 0, float("inf")), warpfold.sum(x, 0, where=y > 0.7)]
    results += warpfold.stats(x, 0, where=y > 0.7, fill=0)[:6]
    return sum(result.sum() for result in results)
