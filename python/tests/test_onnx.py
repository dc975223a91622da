"""The reduction cases of ONNX's own conformance suite, through an adapter for its conventions."""

import importlib.resources
import warnings

import numpy as np
import pytest
from onnx.backend.test.case import node
from onnx.helper import get_attribute_value

import warpfold

FUNCTIONS = {
    "ArgMax": warpfold.argmax,
    "ArgMin": warpfold.argmin,
    "ReduceL1": warpfold.l1,
    "ReduceL2": warpfold.l2,
    "ReduceLogSum": warpfold.logsum,
    "ReduceLogSumExp": warpfold.logsumexp,
    "ReduceMax": warpfold.max,
    "ReduceMean": warpfold.mean,
    "ReduceMin": warpfold.min,
    "ReduceProd": warpfold.prod,
    "ReduceSum": warpfold.sum,
    "ReduceSumSquare": warpfold.sumsq,
}


def collect():
    # Importing a module generates its cases. `collect_testcases` would generate every operator's.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in importlib.resources.files(node).iterdir():
            if module.name.startswith(("reduce", "argm")):
                importlib.import_module(f"{node.__name__}.{module.name.removesuffix('.py')}")
    graphs = ((case, case.model.graph.node) for case in node._NodeTestCases)
    return [
        case
        for case, nodes in graphs
        if len(nodes) == 1 and nodes[0].op_type in FUNCTIONS and "_expanded" not in case.name
    ]


CASES = collect()


def run(operator, x, axes=None):
    options = {option.name: get_attribute_value(option) for option in operator.attribute}
    function, keepdims = FUNCTIONS[operator.op_type], options.get("keepdims", 1)
    if operator.op_type.startswith("Arg"):
        last = options.get("select_last_index", 0)
        return function(x, options.get("axis", 0), keepdims=keepdims, last_index=last)
    axes = tuple(options.get("axes", ()) if axes is None else axes)
    if not axes and not options.get("noop_with_empty_axes"):
        axes = tuple(range(x.ndim))
    if function in (warpfold.min, warpfold.max) and any(x.shape[axis] == 0 for axis in axes):
        # ONNX gives the far end of the type's range where warpfold, like NumPy, gives an error.
        with pytest.raises(ValueError, match="no elements"):
            function(x, axes)
        shape = [1 if i in np.mod(axes, x.ndim) else extent for i, extent in enumerate(x.shape)]
        x = np.full(shape, limits(x.dtype)[function is warpfold.min], x.dtype)
    # ONNX keeps the input's type.
    return function(x, axes, keepdims=keepdims).astype(x.dtype)


def limits(dtype):
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


def test_every_case_was_found():
    assert len(CASES) == 124
    assert {case.model.graph.node[0].op_type for case in CASES} == set(FUNCTIONS)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    for inputs, (wanted,) in case.data_sets:
        result = run(case.model.graph.node[0], *inputs)
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(result, wanted, rtol=case.rtol, atol=case.atol)
