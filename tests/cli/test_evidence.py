"""What `check` says of planted faults, in each family of operators."""

import pytest

# The fault, a case, and the label and subject of each finding.
FINDINGS = [
    ("elu_doubled", "elu_bw shape=500", "factor everywhere"),
    ("elu_truncated", "elu_bw shape=9000 dtype=bf16", "truncation"),
    ("celu_ignores_alpha", "celu_bw shape=500 alpha=1.5", "ignored-attribute:alpha negative:x"),
    ("outputs_swapped", "addcmul_bw shape=500", "exchanged:db+dc outputs:db+dc"),
    ("faces_transposed", "elu_bw shape=64x64 layout=tile", "permuted faces"),
    ("hardtanh_closed", "hardtanh_bw shape=500 input=special", "copy:grad kink:x"),
    ("nan_differs_in_tail", "elu_bw shape=67 input=1 x.input=nan", "vector-tail"),
    (
        "sharded_before_padding",
        "elu_bw shape=2x112x64 layout=tile shard=height grid=4x2",
        "last-shards",
    ),
    (
        "bn_default_eps",
        "batch_norm_bw shape=8x4x5 eps=0.1 outputs=dx",
        "ignored-attribute:eps everywhere",
    ),
    ("eigh_transposed", "eigh shape=8x8", "transposed:v outputs:v"),
    ("eigh_descending", "eigh shape=8x8", "permuted"),
    ("eigh_batch_tail_skipped", "eigh shape=19x4x4", "vector-tail"),
    ("all_gather_rank_zeroed", "all_gather shape=8x8 mesh=1x4", "zeros one-rank"),
    (
        "all_gather_wrong_axis",
        "all_gather shape=8x8 mesh=2x2 cluster_axis=0",
        "other-attribute:cluster_axis=1 everywhere",
    ),
    ("broadcast_root_ignored", "broadcast shape=8x8 root=1", "ignored-attribute:root everywhere"),
]


def check(opsweep, fault, case):
    arguments = ("check", case, "--profile", "strict", "--backend", opsweep.fault(fault))
    status, (result,) = opsweep.json(*arguments)
    assert status == 1
    return result["evidence"]["findings"]


@pytest.mark.parametrize(("fault", "case", "expected"), FINDINGS, ids=[f[0] for f in FINDINGS])
def test_the_findings_describe_the_fault(opsweep, fault, case, expected):
    said = [
        ":".join(each[key] for key in ("label", "subject") if key in each)
        for each in check(opsweep, fault, case)
    ]
    assert said == expected.split()


@pytest.mark.parametrize(
    ("fault", "case"),
    [
        ("hardswish_rough_third", "hardswish_bw shape=9000 dtype=f16 low=-3 high=3"),
        ("bn_eps_outside", "batch_norm_train shape=8x20x5 eps=0.1 input=channels"),
        ("eigh_both_triangles", "eigh shape=8x8 unread=poison"),
        ("collective_permute_keeps_own", "collective_permute shape=1 source_target_pairs=0:1"),
    ],
)
def test_a_fault_that_no_hypothesis_describes_gets_none(opsweep, fault, case):
    assert [each for each in check(opsweep, fault, case) if each["topic"] == "hypothesis"] == []


def test_text_shows_the_counts_and_the_map(opsweep):
    case = "elu_bw shape=32x32 layout=tile"
    done = opsweep.text("check", case, "--backend", opsweep.fault("faces_transposed"))
    assert "in some faces of the tiles (of the four, 1-2)" in done.stdout
    assert "and 0 of 512 elsewhere" in done.stdout
    rows = [line for line in done.stdout.splitlines() if line.startswith("  |")]
    assert rows[0].startswith("  |" + "." * 16)
    assert rows[-1].endswith("." * 16 + "|")
    assert "#" in rows[0]
