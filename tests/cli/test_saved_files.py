"""Files as people save and type them give the results of clean ones, or a clear message."""

import shutil

import pytest

SWEEP = """op = "elu_bw"
dtype = ["bf16", "f32"]
alpha = { uniform = [0.5, 2] }

[suite.quick]
shape = "3x5"
"""
RULES = """[[rule]]
backend = "example"
when = "op = celu_bw and alpha != 1"
kind = "value"
max_error = 1e9
reason = "alpha is ignored"
"""
LOG = """step 1: allreduce time=0.3ms, squared error=0.1
MIOpenDriver bnorm -n 2 -c 3 -H 4 -W 4 -m 1 --forw 1
elu_bw shape=3 alpha=2
relu shape=4
"""
HABITS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "no last line end": str.rstrip,
    "blank lines and spaces": lambda text: text.replace("\n", " \t\n\n  "),
    "capitals": lambda text: "".join(
        line if "Driver" in line else line.upper() for line in text.splitlines(keepends=True)
    ),
}
LOG_HABITS = {
    "lone carriage returns": lambda text: text.replace("\n", "\r"),
    "no-break spaces": lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
    "colours": lambda text: text.replace("\n", "\x1b[0m\n\x1b[1;32m12:00:01 INFO\x1b[0m "),
}


def outcomes(opsweep, text, *arguments):
    (opsweep.folder / "file.toml").write_bytes(text.encode())
    status, results = opsweep.json(*arguments, "file.toml")
    assert status == 0
    return sorted((each["case"], each["status"]) for each in results)


@pytest.mark.parametrize("habit", [*HABITS.values(), lambda text: text.replace("bf16", "bfloat16")])
def test_a_sweep_file(opsweep, habit):
    arguments = ("run", "--suite=quick")
    assert outcomes(opsweep, habit(SWEEP), *arguments) == outcomes(opsweep, SWEEP, *arguments)


@pytest.mark.parametrize(
    "habit",
    [
        *HABITS.values(),
        lambda text: text.replace("1e9", '"1e9"'),
        lambda text: text.replace('"alpha is ignored"', f'"""pytest says\n{"." * 70}"""'),
    ],
)
def test_a_file_of_rules(opsweep, habit):
    backend = f"--backend={opsweep.plugin('example_plugin')}"
    [(_, status)] = outcomes(opsweep, habit(RULES), "check", "celu_bw alpha=2", backend, "--known")
    assert status == "known"


@pytest.mark.parametrize("habit", (HABITS | LOG_HABITS).values(), ids=HABITS | LOG_HABITS)
def test_a_log(opsweep, habit):
    clean = outcomes(opsweep, LOG, "replay")
    assert len(clean) == 3
    assert outcomes(opsweep, habit(LOG), "replay") == clean


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (SWEEP + "shpae = 3", ["run"], "f.toml:7: unknown key 'shpae'; did you mean 'shape'?"),
        (RULES + "knid = 3", ["check", "neg", "--known"], "f.toml:7: unknown key 'knid'"),
        ("softplux shape=3\n", ["replay"], "f.toml:1: unknown operator 'softplux'"),
    ],
)
def test_a_mistyped_word_is_never_ignored(opsweep, text, arguments, message):
    (opsweep.folder / "f.toml").write_text(text)
    done = opsweep.text(*arguments, "f.toml")
    assert done.returncode == 2
    assert message in done.stderr


def test_utf_16_is_named(opsweep):
    (opsweep.folder / "f.toml").write_text(SWEEP, "utf-16")
    assert "save it as UTF-8" in opsweep.text("run", "f.toml").stderr


def test_all_commands_on_a_line_are_replayed(opsweep):
    text = "opsweep check 'neg seed=2' --db a && MIOpenDriver bnorm -n 2; check 'abs seed=3'"
    operators = [case.split()[0] for case, _ in outcomes(opsweep, text, "replay")]
    assert operators == ["abs", "batch_norm_train", "neg"]


def test_paths_in_case_lines_start_at_the_sweep_file(opsweep):
    opsweep.text("check", "neg shape=3", "--save=my data")
    (opsweep.folder / "my data/s.toml").write_text('cases = ["abs input=x.npy"]')
    assert opsweep.text("run", "my data/s.toml").returncode == 0


def test_brackets_nest_in_an_override(opsweep):
    pairs = "--set=source_target_pairs=[[0,1],[1,0]],[[0,0]]"
    status, results = opsweep.json("run", "collective_permute mesh=2", pairs)
    assert (status, len(results)) == (0, 2)


def test_a_rule_names_a_backend_file_in_any_folder(opsweep):
    (opsweep.folder / ".pyenv").mkdir()
    shutil.copy(opsweep.plugin("example_plugin"), opsweep.folder / ".pyenv/mine.so")
    arguments = ("check", "celu_bw alpha=2", "--backend=.pyenv/mine.so", "--known")
    assert outcomes(opsweep, RULES.replace("example", "mine.so"), *arguments)[0][1] == "known"


def test_rules_that_are_all_for_another_backend_give_a_warning(opsweep):
    done = opsweep.text("check", "neg", "--known=bundled:torch")
    assert "warning: no rule in bundled:torch is for cpu" in done.stderr


def test_support_reads_a_run_with_a_slice(opsweep):
    opsweep.text("check", "neg dtype=f32 input=exhaustive slice=3/65536 shape=65536", "--db=s.db")
    done = opsweep.text("support", "neg", "--db=s.db")
    assert (done.returncode, "passing" in done.stdout) == (0, True)
