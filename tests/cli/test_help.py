"""What a new user meets first: help, the version, the bundled files, and colour."""

import os
import pty
import re
import shlex

import pytest


def test_the_version(opsweep):
    assert re.fullmatch(r"opsweep \d+\.\d+\.\d+\n", opsweep.text("--version").stdout)


def test_every_command_has_an_example_with_its_own_options(opsweep):
    listing = opsweep.text("--help").stdout.partition("Subcommands:")[2]
    commands = re.findall(r"^  ([a-z]+) ", listing, re.MULTILINE)
    assert len(commands) == 16
    for command in commands:
        options, _, example = opsweep.text(command, "--help").stdout.partition("Example:")
        words = shlex.split(example)
        assert words[:2] == ["opsweep", command]
        assert all(word in options for word in words if word.startswith("--"))


def test_the_list_of_operators_is_grouped_and_fits_a_terminal(opsweep):
    text = opsweep.text("ops").stdout
    assert max(map(len, text.splitlines())) <= 120
    families = {group.partition("\n")[0]: group for group in text.split("\n\n")}
    assert "\n  add(a, b|scalar) -> y " in families["Elementwise"]
    assert "\n  softmax(x, " in families["Layers"]
    listed = opsweep.json("ops")[1]
    assert sorted(re.findall(r"^  (\w+)\(", text, re.MULTILINE)) == [op["name"] for op in listed]
    words = " ".join(text.split())
    assert [op["name"] for op in listed if op["summary"] not in words] == []
    assert opsweep.json("ops", "add")[1][0]["scalars"] == ["b"]


def test_the_bundled_files_are_those_of_the_checkout(opsweep):
    files = [*opsweep.sweeps.glob("*.toml"), *opsweep.sweeps.with_name("known").glob("*.toml")]
    listed = {each["name"]: each["text"] for each in opsweep.json("bundled")[1]}
    assert listed == {f"bundled:{each.stem}": each.read_text() for each in files}
    assert opsweep.text("bundled", "eigh").stdout == listed["bundled:eigh"]


def test_a_bundled_sweep_is_run_by_name(opsweep):
    by_path = opsweep.json("run", opsweep.sweeps / "all_gather.toml", "--dry-run")
    assert opsweep.json("run", "bundled:all_gather", "--dry-run") == by_path
    assert "did you mean 'eigh'" in opsweep.text("run", "bundled:eihg").stderr
    assert "did you mean bundled:eigh?" in opsweep.text("run", "sweeps/eigh.toml").stderr


@pytest.mark.parametrize(
    ("variables", "is_coloured"),
    [({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)],
)
def test_colour_is_for_terminals_that_want_it(opsweep, variables, is_coloured):
    arguments = ("check", "celu_bw alpha=2", "--backend", opsweep.plugin("example_plugin"))
    screen, terminal = pty.openpty()
    opsweep.start(*arguments, "--junit=r.xml", stdout=terminal, env=variables).communicate()
    shown = os.read(screen, 1000)
    os.close(screen)
    os.close(terminal)
    assert (b"\x1b[31mfail" in shown) == is_coloured
    assert "[31m" not in (opsweep.folder / "r.xml").read_text() + opsweep.text(*arguments).stdout
