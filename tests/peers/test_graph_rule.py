"""A part of benchmarks/graph_catch_rates.py: sound kernels pass, and planted faults fail."""

import pytest
from graph_set import GRAPHS
from graph_set.cases import Case, sound_kernels
from graph_set.graph import BF16, F32
from graph_set.peer_faults import PEER_FAULTS

import opsweep


def judge(case, result, **options):
    references = [case.graph.reference, *case.graph.alternatives]
    return opsweep.verify_result(result, references, case.args, raise_exception=False, **options)


@pytest.mark.parametrize("graph", GRAPHS, ids=lambda graph: graph.name)
@pytest.mark.parametrize(("dtype", "family"), [(F32, "row scales"), (BF16, "normal")])
def test_sound_kernels_pass(graph, dtype, family):
    case = Case.draw(graph, graph.sizes[0], family, dtype)
    faulty = {row[1] for row in PEER_FAULTS if row[0] == graph.name and dtype in row[2]}
    for kernel in sound_kernels(graph, dtype, compiled=False, jax_form=None):
        if kernel.name not in faulty:
            verdict = judge(case, kernel.function(*case.args), arithmetic=kernel.arithmetic)
            assert verdict.status != "fail" if kernel.arithmetic else verdict, (
                kernel.name,
                verdict,
            )


@pytest.mark.parametrize("graph", GRAPHS, ids=lambda graph: graph.name)
def test_every_fault_fails_in_f32(graph):
    missed = None
    for size in graph.sizes:
        for family in ("normal", "constant", "x30", "x0.001", "mean -12", "mean 1000", "spike"):
            case = Case.draw(graph, size, family, F32)
            results = case.faulty_results()
            tried = results if missed is None else missed
            missed = {
                x for x in tried if x not in results or judge(case, results[x]).status != "fail"
            }
            if not missed:
                return
    pytest.fail(f"these pass: {missed}")
