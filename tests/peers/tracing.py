"""Evaluates a traced graph, for comparison with PyTorch itself."""

import json

import torch

from opsweep._arrays import as_numpy
from opsweep._graph.reference import Reference
from opsweep._graph.tensors import to_native
from opsweep._graph.tracer import trace


def evaluate(traced, tensors):
    inputs = [to_native(tensor) for tensor in (*tensors, *traced.captured)]
    return [torch.from_numpy(as_numpy(each).copy()) for each in traced.graph.evaluate(inputs)]


def assert_agrees(function, tensors, tolerance=1e-9):
    """Results and mutated inputs. Returns PyTorch's results."""
    traced = trace(function, tensors)
    copies = [x.detach().clone().requires_grad_(x.requires_grad) for x in tensors]
    results = function(copies)
    expected = [*results, *(copies[index] for index in traced.mutated)]
    assert [(y.shape, y.torch_dtype) for y in traced.outputs] == [
        (y.shape, y.dtype) for y in expected
    ]
    for got, wanted in zip(evaluate(traced, tensors), expected, strict=True):
        wanted = wanted.detach().double()
        torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)
    for index in set(range(len(tensors))) - set(traced.mutated):
        torch.testing.assert_close(copies[index], tensors[index], rtol=0, atol=0, equal_nan=True)
    return results


def assert_both_ways_agree(function, args, kwargs=None, tolerance=1e-9):
    reference = Reference(function, args, kwargs)
    results = assert_agrees(reference.forward(), reference.tensors, tolerance)
    wanted = [
        index
        for index, x in enumerate(reference.tensors)
        if x.is_floating_point() and (index < reference.argument_count or x.requires_grad)
    ]
    grads = [torch.randn_like(y) for y in results if y.is_floating_point()]
    if wanted and grads:
        assert_agrees(reference.backward(wanted), [*grads, *reference.tensors], tolerance)


def nodes_of(function, *args):
    return json.loads(Reference(function, args).trace().graph.to_json())["nodes"]
