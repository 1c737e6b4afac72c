"""When a run on a C plug-in, which does not list its operators, is green."""


def test_a_plugin_that_leaks_its_memory_fails(opsweep):
    status, results = opsweep.json(*opsweep.on_lengths("leaky", 8))
    assert status == 1
    assert (results[0]["status"], results[-1]["kind"]) == ("pass", "error")
    assert "ran out of memory on operands of 96 bytes" in results[-1]["reason"]


def test_a_pattern_may_match_what_it_lacks_but_a_name_may_not(opsweep):
    def run(*targets):
        backend = opsweep.plugin("example_plugin")
        return opsweep.text("run", *targets, "--suite=shapes", "--backend", backend)

    (opsweep.folder / "pattern.toml").write_text('op = "*elu_bw"\n[suite.shapes]\nalpha = 1')
    (opsweep.folder / "names.toml").write_text(
        'op = ["elu_bw", "relu_bw"]\n[suite.shapes]\nseed = 1'
    )
    assert run("[er]*lu_bw").returncode == run("pattern.toml").returncode == 0
    for done in (run("elu_bw", "relu_bw"), run("names.toml")):
        assert done.returncode == 2
        assert done.stderr == "opsweep: no case of relu_bw was judged: no such kernel\n"
        assert done.stdout.count("100.00%") == 1


def test_an_operator_in_a_log_is_named(opsweep):
    backend = opsweep.plugin("example_plugin")
    done = opsweep.text("replay", "-", "--backend", backend, given="elu_bw shape=3\nneg shape=3")
    assert (done.returncode, "no case of neg was judged" in done.stderr) == (2, True)


def test_backends_finds_its_operators(opsweep):
    [found] = opsweep.json("backends", opsweep.plugin("example_plugin"))[1]
    assert found["operators"] == ["celu_bw", "elu_bw"]
