"""Graphs, sound kernels and planted faults that measure `verify_result`.

A set is a package with a list `GRAPHS`. It may also have the modules `jax_forms` and `peer_faults`,
laid out as they are here. benchmarks/graph_catch_rates.py runs one.
"""

from . import attention, convolution, indexing, norms, pointwise, pooling, products, softmax

GRAPHS = [
    graph
    for module in (products, softmax, norms, pointwise, attention, convolution, pooling, indexing)
    for graph in module.GRAPHS
]
