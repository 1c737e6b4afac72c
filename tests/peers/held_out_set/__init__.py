"""Graphs written without sight of the rule of `verify_result` or of its results.

Tuning the rule on them would end their use as a test. The layout is that of graph_set.
"""

from . import inference, training

GRAPHS = [*inference.GRAPHS, *training.GRAPHS]
