"""Records a peer's call of each given operator as `shrink --script` does, and runs the lines.

The recorder takes over the backend's modules, so this has a process of its own.
"""

import sys

import numpy as np

from opsweep import _core, ops
from opsweep._backends import open_backend
from opsweep._backends.adapter import Request
from opsweep._script.dialects import Jax, Torch
from opsweep._script.recorder import Recorder

peer, *operators = sys.argv[1:]
dialect = {"jax": Jax, "torch": Torch}[peer]("")
recorder = Recorder(dialect)
recorder.watch_backend()
kernels = open_backend(peer, "").kernels

for op in operators:
    signature = _core.signatures()[op]
    arrays = {
        each.name: np.float32([0.3, 0.6]) + i / 16 + 4 * ("acosh" in op or "gammaln" in op)
        for i, each in enumerate(signature.inputs)
    }
    attributes = {
        each.name: int(each.default) if each.is_integer else each.default
        for each in signature.attributes
        if each.default is not None
    }
    namespace = {}
    exec("\n".join(dialect.imports("F.")), namespace)
    for each in signature.inputs:
        dtype = "bool" if each.is_condition else "f32"
        namespace[each.name] = eval(dialect.array(arrays[each.name].tolist(), dtype), namespace)

    def split(values, inputs=signature.inputs):
        optional = {each.name: values[each.name] for each in inputs if each.option}
        return [values[each.name] for each in inputs if not each.option], optional

    traced = {name: recorder.traced(namespace[name], name) for name in arrays}
    names = [each.name for each in signature.outputs]
    request = Request(signature, *split(traced), attributes, (True,) * len(names), None)
    recorder._lines.clear()
    returned = kernels[op].run(request)
    results = returned if isinstance(returned, list) else [returned]
    exec("\n".join(recorder.finish(dict(zip(names, results, strict=True)))), namespace)

    required, optional = split(arrays)
    expected = getattr(ops, op)(*required, **optional)
    found = [eval(dialect.to_numpy(name, False), namespace) for name in names]
    np.testing.assert_allclose(np.squeeze(found), expected, 1e-4, 1e-6, err_msg=op)
