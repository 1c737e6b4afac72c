import csv
import html
import io
import itertools
import random
import re

import docutils.core
import docutils.nodes
import pytest
from markdown_it import MarkdownIt
from stored_runs import HOSTILE, store_run, verdict

STATES = {
    "passing": ["pass 0.5", "fixed 0.25", "inconclusive"],
    "partly unsupported": ["pass 0.125", "unsupported"],
    "partly failing": ["pass 1", "known value 7"],
    "failing": ["fail crash", "unsupported"],
    "unsupported": ["unsupported", "invalid"],
    "inconclusive": ["inconclusive"],
}


def line(dtype="f32", layout="row_major", shard="none", rank=2, more=""):
    return f"elu_bw shape={'x'.join('4' * rank)} dtype={dtype} layout={layout} shard={shard} {more}"


def combinations(row):
    return itertools.product(row["dtypes"], row["layouts"], row["sharding"], row["ranks"] or [None])


def test_merged_rows_hold_each_measured_combination_once_and_no_other(opsweep):
    chance = random.Random(7)
    axes = ["f32", "f16", "bf16"], ["row_major", "tile"], ["none", "height", "block"], [2, 3, 4]
    cells = chance.sample(list(itertools.product(*axes)), 36)
    states = {cell: chance.choice([*STATES, *["passing"] * 6]) for cell in cells}
    results = {
        line(*cell, f"seed={seed}"): words
        for cell, state in states.items()
        for seed, words in enumerate(STATES[state])
    }
    store_run(opsweep, results)
    status, rows = opsweep.json("support")
    claims = [(cell, row["support"]) for row in rows for cell in combinations(row)]
    assert (status, len(claims)) == (0, len(dict(claims)))
    assert {cell: state for cell, state in claims if state != "untested"} == states
    untested = {cell[:3] for cell, state in claims if state == "untested"}
    assert untested.isdisjoint(cell[:3] for cell in cells)
    assert {("bfp8", "tile", "width"), ("f32", "strided", "none")} <= untested
    assert ("bfp8", "row_major", "none") not in untested
    assert sum(row["cases"] for row in rows) == sum(w != "invalid" for w in results.values())
    assert {row["worst_error"] for row in rows if row["support"] == "partly failing"} == {7}


def test_equal_rows_merge_and_mixed_operands_speak_for_no_plain_value(opsweep):
    results = {
        line(dtype, "tile", rank=rank): f"pass 0.{rank}01"
        for dtype in ("f32", "bf16")
        for rank in (2, 3, 4)
    }
    results[line("f16", more="grad.dtype=f32 x.input=gone.npy")] = "pass 0"
    results[line(more="out.strides=transposed")] = "fail value inf"
    store_run(opsweep, results)
    rows = list(csv.reader(io.StringIO(opsweep.text("support", "--format=CSV").stdout)))
    assert [row[3:] for row in rows[1:] if row[7] != "untested"] == [
        ["f32, bf16", "tile", "2, 3, 4", "none", "passing", "6", "0.41", ""],
        ["mixed", "row_major", "2", "none", "passing", "1", "0", ""],
        ["f32", "strided", "2", "none", "failing", "1", "inf", "value"],
    ]
    assert {row["support"] for row in opsweep.json("support", "eigh")[1]} == {"untested"}


def test_runs_of_one_build_are_joined_and_the_latest_result_counts(opsweep):
    def measured(*arguments):
        rows = opsweep.json("support", *arguments)[1]
        return [(row["dtypes"], row["support"]) for row in rows if row["cases"]]

    store_run(opsweep, {line("bf16"): "pass"}, backend_version="older")
    store_run(opsweep, {line("f32"): "fail value", line("f16"): "pass"})
    store_run(opsweep, {line("f32"): "unsupported"}, backend="other")
    store_run(opsweep, {line("f32"): "pass"})
    assert measured() == [(["f32", "f16"], "passing")]
    assert measured("--run", 1, "--run", 4) == [(["f32", "bf16"], "passing")]
    assert measured("--backend", "other") == [(["f32"], "unsupported")]
    assert "Measured on Mine under" in opsweep.text("support", "--name=Mine").stdout
    assert "cannot share a table" in opsweep.text("support", "--run=3", "--run=4").stderr


@pytest.mark.parametrize(
    "text", [HOSTILE, ".. include:: x", "1. a::", "----", "\N{BULLET} a", "@a"]
)
def test_text_stays_text(opsweep, text):
    store_run(opsweep, {line(): verdict("unsupported", text.replace(" ", "\n"))}, backend=text)

    page = MarkdownIt("commonmark").enable("table").render(opsweep.text("support").stdout)
    assert set(re.findall(r"<(\w+)", page)) == {
        "p",
        "h2",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert f"<td>{text}</td>" in html.unescape(page)
    assert f"Measured on {text} under" in html.unescape(page)

    source = opsweep.text("support", "--format=rst").stdout
    tree = docutils.core.publish_doctree(source, settings_overrides={"halt_level": 1})
    paragraphs = list(tree.findall(docutils.nodes.paragraph))
    assert all(len(each.children) == 1 for each in paragraphs)
    assert text in [each.astext() for each in paragraphs]

    table = opsweep.text("support", "--format=csv").stdout
    for delimiter in ",;":
        for row in csv.reader(io.StringIO(table), delimiter=delimiter):
            assert not any(cell.strip().startswith(tuple("=+-@")) for cell in row)
    assert list(csv.reader(io.StringIO(table)))[1][1].replace("'", "") == text.replace("'", "")


@pytest.mark.parametrize("name", ["table.md", "table.rst", "table.csv", "table.json"])
def test_a_whole_file_is_checked_and_updated(opsweep, name):
    path = opsweep.folder / name
    store_run(opsweep, {line(): "pass 0.5"})
    printed = opsweep.text("support", "--format", path.suffix[1:]).stdout
    path.write_text(printed, encoding="utf-8-sig", newline="\r\n")
    assert opsweep.text("support", "--check", name).returncode == 0
    store_run(opsweep, {line(): "fail value 2"})
    stale = opsweep.text("support", "--check", name)
    assert (stale.returncode, stale.stdout) == (1, "")
    assert re.search(rf"{name}:\d+: out of date", stale.stderr)
    assert opsweep.text("support", "--update", name).returncode == 0
    assert "failing" in path.read_text()
    assert opsweep.text("support", "--check", name).returncode == 0


def test_regions_are_updated_and_all_else_keeps_its_bytes(opsweep):
    own = [
        b"\xef\xbb\xbf# Mine \xff \r\n```\r\n<!-- opsweep-support end -->\r\n```\r\n"
        b"<!--OpSweep-support  begin elu_bw-->\r\n",
        b"<!-- opsweep-support end -->\r\nbetween\r\n    .. opsweep-support begin *elu_bw\r\n",
        b"    .. opsweep-support end\r\nlast",
    ]
    path = opsweep.folder / "guide.txt"
    path.write_bytes(b"old\r\n".join(own))
    store_run(opsweep, {line(): "pass 0.5"})
    assert opsweep.text("support", "--check", path).returncode == 1
    assert opsweep.text("support", "--update", path, "--no-figures").returncode == 0
    pattern = b"(.*)".join(map(re.escape, own))
    markdown, rst = re.fullmatch(pattern, path.read_bytes(), re.DOTALL).groups()
    assert (b"| passing " in markdown, b"##" in markdown) == (True, False)
    assert b"\r\n    celu_bw\r\n    -------\r\n" in rst
    store_run(opsweep, {line(): "pass 0.75", line(more="seed=1"): "pass"})
    assert opsweep.text("support", "--check", path, "--no-figures").returncode == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("My own notes\n", "has no markers"),
        ("a\n<!-- opsweep-support begin -->\nmine\n", "mine.md:2: this region never ends"),
        ("<!-- opsweep-support end -->\n", "mine.md:1: no region has begun"),
        (".. opsweep-support begin elu_wb\n.. opsweep-support end\n", "did you mean 'elu_bw'"),
    ],
)
def test_a_document_with_bad_markers_is_left_alone(opsweep, text, message):
    store_run(opsweep, {line(): "pass"})
    (opsweep.folder / "mine.md").write_text(text)
    done = opsweep.text("support", "--update", "mine.md")
    assert (done.returncode, message in done.stderr) == (2, True)
    assert (opsweep.folder / "mine.md").read_text() == text


def test_an_unfinished_run_vouches_for_no_document(opsweep):
    store_run(opsweep, {line(): "pass"}, cases=2)
    done = opsweep.text("support", "--update", "table.md")
    assert (done.returncode, "has not finished" in done.stderr) == (2, True)


def test_contracts_of_operators_with_equal_tables_share_one(opsweep):
    verdicts = {"celu_bw": "pass", "elu_bw": "fail value", "gelu_bw": "pass"}
    store_run(opsweep, {line().replace("elu_bw", op): words for op, words in verdicts.items()})
    _, shared, alone = opsweep.text("support", "--contracts").stdout.split("## ")
    assert shared.startswith("celu_bw, gelu_bw\n\n`celu_bw(grad, x, *, alpha=1) -> dx`: gradient")
    assert "\n- approximate: one of none, tanh\n" in shared
    assert (shared.count("| passing "), alone.count("| failing ")) == (1, 1)
    assert opsweep.text("support").stdout.count("## ") == 3
