"""explain names the triggers of planted faults."""

import pytest


def causes_of(opsweep, faults, *sweep):
    assert opsweep.json("run", *sweep, "--backend", opsweep.fault(faults))[0] == 1
    status, causes = opsweep.json("explain")
    assert status == 0
    return causes


def terms_of(when):
    return set(when.split(" and "))


CROSSED_GATHER = (
    "all_gather --suite dims --set layout=tile,row_major --set dim=0,1"
    " --set shape=32x64,32x31,5x32,5x40,33x96,64x7"
)
# A small sweep that crosses the trigger with other keys, and the trigger.
TRIGGERS = {
    "celu_ignores_alpha": ("celu_bw --suite attributes,special", "alpha != 1"),
    "input_strides_ignored": ("elu_bw --suite strides", "in.contiguous = no"),
    "stride_signs_dropped": ("elu_bw --suite strides", "in.least_stride < 0"),
    "address_aligned_down": ("elu_bw --suite strides", "x.offset != 0 and x.contiguous = yes"),
    "uneven_shard_dropped": ("elu_bw --suite shards", "padded_height % shard_height != 0"),
    "divides_by_size": ("elu_bw --suite shapes", "elements = 0"),
    "null_output_followed": ("addcmul_bw --suite outputs,constant", "da.present = no"),
    "sum_is_mean": ("where_bw --suite broadcast,shapes", "reduction != 1"),
    "bn_mode_ignored": ("batch_norm_train --suite options,dtypes", "mode = per_activation"),
    "bn_narrow_statistics": ("batch_norm_train --suite options,dtypes", "x.dtype in {bf16, f16}"),
    "bn_saved_unwritten": ("batch_norm_train --suite options", "saved = yes and running = no"),
    "bn_absent_saved_read": ("batch_norm_bw --suite options", "saved = no"),
    "bn_default_eps": ("batch_norm_bw --suite options", "saved = no and eps != 1e-05"),
    "eigh_real_parts_only": ("eigh --suite triangles", "dtype in {c128, c64}"),
    "eigh_single_precision": ("eigh --suite triangles", "dtype in {c128, f64}"),
    "eigh_nan_vanishes": ("eigh --suite non_finite", "non_finite = nan"),
    "all_gather_unaligned_zeros": (CROSSED_GATHER, "layout = tile and width % 32 != 0"),
    "all_gather_stale_rank": ("all_gather --suite state,dims --set later_calls=0", "warmups != 0"),
    "all_reduce_ninth_rank_dropped": (
        "all_reduce --suite dims --set mesh=2,5,8,9,12",
        "group_size > 8",
    ),
}


@pytest.mark.parametrize("fault", TRIGGERS)
def test_the_trigger_is_the_only_cause(opsweep, fault):
    sweep, trigger = TRIGGERS[fault]
    causes = causes_of(opsweep, fault, *sweep.split())
    assert [terms_of(cause["when"]) for cause in causes] == [terms_of(trigger)]
    assert causes[0]["others"]["failed"] == 0


@pytest.mark.parametrize(
    ("first", "second", "sweep"),
    [
        ("stride_signs_dropped", "address_aligned_down", "elu_bw --suite strides"),
        ("bn_mode_ignored", "bn_narrow_statistics", "batch_norm_train --suite options,dtypes"),
    ],
)
def test_two_faults_of_one_kind_in_one_kernel_are_two_causes(opsweep, first, second, sweep):
    causes = causes_of(opsweep, f"{first}+{second}", *sweep.split())
    assert {cause["when"] for cause in causes} == {TRIGGERS[first][1], TRIGGERS[second][1]}


def test_shards_sized_from_the_unpadded_height(opsweep):
    backend = opsweep.plugin("example_sharded")
    sweep = [opsweep.sweeps / "sharded_backward.toml", "--suite", "exponential"]
    ran = opsweep.text("run", *sweep, "--set", "dtype=bf16", "--backend", backend)
    _, [cause] = opsweep.json("explain")
    assert (cause["when"], cause["fit"]) == ("logical_height < padded_height", "exact")
    # The run's failures all have block shards, but experiments fail with others too.
    assert (cause["confirmed"], cause["shared"]) == (True, [])
    assert f"1. {cause['count']} failures (unwritten) when {cause['when']}\n" in ran.stdout
    _, [example] = opsweep.json("check", cause["example"], "--backend", backend)
    assert example["kind"] == "unwritten"


def test_a_hypothesis_and_commands_come_with_a_cause(opsweep):
    causes_of(opsweep, "celu_ignores_alpha", "celu_bw", "--suite", "attributes,special")
    lines = opsweep.text("explain").stdout.splitlines()
    assert lines[2].endswith("when alpha != 1")
    assert "alpha is ignored" in lines[4]
    assert [line.split()[2] for line in lines if "$ opsweep" in line] == ["check", "shrink"]


def test_a_run_without_failures_has_nothing_to_explain(opsweep):
    assert "opsweep.db does not exist" in opsweep.text("explain").stderr
    opsweep.text("run", "floor_bw shape=3")
    assert opsweep.json("explain") == (0, [])
    assert "nothing to explain" in opsweep.text("explain").stdout
