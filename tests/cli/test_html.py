"""The report in headless Chromium, on files that these tests make."""

import shlex
import shutil
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright
from stored_runs import HOSTILE, store_run, timed, verdict


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    assert program, "Chromium is missing; `scripts/install-packages test` installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_report(opsweep, browser):
    """Writes and opens a report. The test fails if the page logs an error or loads anything."""
    page = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"])
    path = opsweep.folder / "report.html"
    complaints = []
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request))

    def open_it(*arguments):
        done = opsweep.text("report", "--html", path, *arguments)
        assert done.returncode == 0, done.stderr
        page.goto(path.as_uri())
        return page

    yield open_it
    page.close()
    assert complaints == []


def listed(page):
    return page.locator("#case-list code").all_text_contents()


@pytest.mark.parametrize(
    ("spec", "shown"),
    [("mine.py", "--backend mine.py --ops "), ("", 'opsweep.verify(..., cases="')],
)
def test_a_traced_operator_gets_pictures_and_a_command(opsweep, open_report, spec, shown):
    stored = opsweep.sweeps.with_name("tests") / "compatibility/0.2/traced.sqlite"
    with closing(sqlite3.connect(shutil.copy(stored, opsweep.folder / "opsweep.db"))) as database:
        database.execute("UPDATE runs SET backend_spec = ?", [spec])
        database.commit()
    cause = open_report().locator(".cause")
    expect(cause).to_contain_text("N % 8 != 0")
    expect(cause).to_contain_text("Wrong elements of y")
    expect(cause).to_contain_text(shown)


def test_a_real_fault_is_explained_and_drawn_and_its_command_fails_again(opsweep, open_report):
    backend = opsweep.fault("sharded_before_padding")
    sweep = ["elu_bw layout=tile grid=3x2", "--set", "shape=2x70x90,2x64x96,3x33x65,4x32x64"]
    sweep += ["--set", "shard=height,width,block", "--set", "dtype=f32,bf16"]
    opsweep.text("run", *sweep)
    failures = [
        result["case"]
        for result in opsweep.json("run", *sweep, "--backend", backend)[1]
        if result["status"] == "fail"
    ]
    (cause,) = opsweep.json("explain")[1]
    page = open_report()

    assert page.locator("section > h2:visible").all_text_contents() == [
        "Causes",
        "Operators",
        "Cases",
    ]
    expect(page.locator(".cause h3")).to_contain_text(cause["when"])
    for drawn in ("rect.wrong", "rect.right", "path.tile", "path.shard", "path.bound"):
        assert page.locator(f".cause {drawn}").first.evaluate("shape => shape.getBBox().width") > 0
    headings = page.locator("#matrix thead th").all_text_contents()
    assert headings == ["faults:sharded_before_padding", "cpu", "f32", "bf16", "f32", "bf16"]
    page.get_by_role("button", name=f"List {len(failures)} failures").click()
    assert sorted(listed(page)) == sorted(failures)

    page.locator(".cause").get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    program, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    status, (again,) = opsweep.json(*arguments)
    assert (program, status, again["case"]) == ("opsweep", 1, cause["example"])


def test_markup_stays_text(opsweep, open_report):
    line = 'elu_bw shape=3 dtype=f32 x.input="<b> $(it\'s).npy"'
    failure = verdict("fail error", HOSTILE) | {"output": HOSTILE + "<!--<script>"}
    fields = dict.fromkeys(["backend", "backend_version", "title", "machine"], HOSTILE)
    store_run(opsweep, {"elu_bw shape=2 dtype=f32": failure, line: "unsupported"}, **fields)
    page = open_report()

    for place in (".run h2", "#matrix thead", "#detail .reason", "#detail pre", ".cause code"):
        expect(page.locator(place)).to_contain_text(HOSTILE.partition("'")[0])
    page.locator("#case-list button").last.click()
    words = shlex.split(page.locator("#detail .command code").text_content())
    assert words[2:5] == [line, "--backend", HOSTILE]
    assert (page.locator("img, b").count(), page.locator("script").count()) == (0, 2)
    assert page.title().startswith("=1+1 </script>")


def test_filters_pages_and_the_matrix_work_by_keyboard(opsweep, open_report):
    results = {
        f"{op} shape={size} dtype={dtype}": f"pass {size / 100}"
        for op, dtype in [("celu_bw", "f32"), ("elu_bw", "f32"), ("elu_bw", "bf16")]
        for size in range(1, 41)
    }
    results["elu_bw shape=3 dtype=bf16"] = verdict("known range 9", "Too Steep")
    store_run(opsweep, {"floor_bw shape=1 dtype=f32": "pass"})
    store_run(opsweep, results, cases=125)
    page = open_report()
    keys = page.keyboard

    expect(page.locator("#cause-list")).to_have_text("No failures, apart from 1 that is known.")
    expect(page.locator(".run")).to_contain_text("unfinished: 5 not run")
    assert listed(page)[0] == "elu_bw shape=3 dtype=bf16"
    for _ in range(3):
        page.get_by_role("button", name="Next").press("Enter")
    expect(page.get_by_role("status")).to_have_text("101 to 120 of 120 cases")

    keys.press("/")
    for search, count in [("shape=3", 3), ("elu_bw -bf16", 40), ("steep", 1), ("nothing", 0)]:
        page.locator(":focus").fill(search)
        assert len(listed(page)) == count
    page.get_by_role("button", name="Clear").press("Enter")
    page.get_by_label("Status").select_option("pass")
    page.get_by_label("Order").select_option("error")
    assert listed(page)[0] == "celu_bw shape=40 dtype=f32"

    page.get_by_role("button", name="1 known").first.focus()
    for key in ("Tab", "Tab", "ArrowDown", "ArrowUp", "ArrowRight", "Enter", "ArrowDown"):
        keys.press(key)
    expect(page.get_by_role("status")).to_have_text("40 cases")
    expect(page.locator("#detail h3")).to_have_text("elu_bw shape=1 dtype=bf16")
    assert page.locator("#matrix tbody th").all_text_contents() == ["elu_bw", "celu_bw"]
    expect(page.locator("#matrix tbody tr").last.get_by_title("untested")).to_have_count(1)


def test_only_a_sample_of_like_failures_is_kept_in_full(opsweep, open_report):
    reason = "it broke " * 40
    crash = verdict("fail crash", reason) | {"output": "last words"}
    store_run(opsweep, {f"elu_bw shape={size} dtype=f32": crash for size in range(1, 53)})
    store_run(opsweep, {"elu_bw shape=1 dtype=f32": "pass"}, backend="other")
    page = open_report("--backend", "cpu")

    expect(page.locator(".run h2")).to_have_text("cpu")
    expect(page.locator(".cause pre")).to_have_text(reason)
    page.locator("#case-list button").last.click()
    expect(page.locator("#detail pre")).to_have_text("last words")
    page.get_by_role("button", name="Next").click()
    page.locator("#case-list button").last.click()
    expect(page.locator("#detail .reason")).to_have_text(reason[:240] + "...")
    expect(page.locator("#detail pre")).to_have_count(0)


def test_stored_times_stand_side_by_side(opsweep, open_report):
    lines = ["elu_bw shape=1 dtype=f32", "elu_bw shape=1 dtype=bf16"]
    store_run(opsweep, dict.fromkeys(lines, timed(1e-3)))
    wrong = timed(2.5e-5) | verdict("fail value 3")
    store_run(opsweep, dict(zip(lines, [wrong, "unsupported"], strict=True)), backend="other")
    page = open_report()

    cells = page.locator("#timings tbody td")
    assert sorted(cells.all_text_contents()) == [
        *["1 ms50% of ceiling"] * 2,
        "25 µs2000% of ceilingwrong",
        "unsupported",
    ]
    expect(page.locator("#detail")).to_contain_text("25 µs a call, spread 1%, 40 GB/s")
    page.get_by_label("Search the timings").fill("bf16")
    expect(cells).to_have_count(2)


def test_an_unjudged_operator_and_the_share_of_judged_cases_are_shown(opsweep, open_report):
    cases = ["elu_bw shape=3", "elu_bw layout=tile", "relu_bw shape=3"]
    opsweep.text("run", *cases, "--backend", opsweep.plugin("example_plugin"))
    page = open_report()
    assert page.locator(".coverage li").all_text_contents() == [
        "1 of 3 cases were judged.",
        "1 need features that the backend does not declare: tiles (1)",
        "1 unsupported: no such kernel",
    ]
    expect(page.locator("#cause-list li")).to_have_text(
        "no case of relu_bw was judged: no such kernel"
    )
    expect(page.locator("#cause-list")).not_to_contain_text("No failures")
    expect(page.locator("#matrix-table tbody th").first).to_have_text("relu_bwnot fully judged")
