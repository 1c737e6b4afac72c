"""The native kernels, one function for each operator.

They take NumPy arrays, DLPack tensors and opsweep.Tensor without copying, and release the GIL.
A result has the kind, dtype and placement of the input that it is like: x for dx and y, scale for
saved statistics. `out=` gives the arrays to write to, and `outputs=` names the results to compute;
the others are None. Optional inputs go by keyword. A collective takes and returns a list with one
array for each rank of the mesh.
"""

from opsweep import _core, _kernels

__all__ = list(_core.signatures())
globals().update({name: _kernels.make_function(op) for name, op in _core.signatures().items()})
