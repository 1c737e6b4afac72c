"""The README, the tutorial and the example of CI do what they say."""

import re
import textwrap

import pytest
from manual import ROOT, assert_shows, blocks, follow, needs_a_peer, shell


def test_the_readme(tmp_path):
    """tests/peers runs the commands for peers, and scripts/check-installs those that install."""
    assert (
        follow(
            "README.md",
            tmp_path,
            lambda c: "opsweep " in c.partition("#")[0] and not needs_a_peer(c),
        )
        >= 4
    )


@pytest.mark.long
def test_the_readme_shows_what_the_demo_prints(tmp_path):
    recipe = shell(
        f"make -C {ROOT} --dry-run --no-print-directory --old-file=command demo-operators", tmp_path
    )
    (tmp_path / "build").mkdir()
    for name in ("examples", "include", "build/opsweep"):
        (tmp_path / name).symlink_to(ROOT / name)
    # The long first sweep is cut to a part; it has a test of its own.
    demo = shell(
        recipe.stdout.replace("--profile strict", "--profile strict --part 1/50"), tmp_path
    )
    assert demo.returncode == 0, demo.stdout
    [(_, shown)] = blocks("README.md", "text")
    assert_shows(demo.stdout, shown)


def test_the_tutorial(tmp_path):
    assert follow("docs/guides/port-a-backend.md", tmp_path) >= 6


def test_the_guide_to_debugging(tmp_path):
    """tests/cli/test_known.py goes on from the rule, for which the reader edits files."""
    for name in ("examples", "include"):
        (tmp_path / name).symlink_to(ROOT / name)
    assert follow("docs/guides/debug-a-failure.md", tmp_path, lambda c: "--known" not in c) == 3


def test_the_example_of_ci(tmp_path):
    workflow = (ROOT / "examples/github-actions.yml").read_text()
    steps = re.findall(r"^( +)run: \|\n((?:\1 .*\n)+)", workflow, re.MULTILINE)
    sweep, report = (textwrap.dedent(text) for _, text in steps if "--db" in text)
    (tmp_path / "kernels.py").write_text(blocks("README.md", "python")[1][1])
    for part in range(1, 5):
        done = shell(f"PART={part}\n{sweep}", tmp_path)
        assert done.returncode == 0, done.stdout
    done = shell(f"GITHUB_STEP_SUMMARY=summary.md\n{report}", tmp_path)
    assert done.returncode == 0, done.stdout
    assert "elu_bw" in (tmp_path / "summary.md").read_text()
    assert (tmp_path / "report.html").exists()


def test_the_operator_in_the_architecture_is_the_one_that_is_tested():
    [(_, shown)] = blocks("docs/internals/architecture.md", "cpp")
    assert shown in (ROOT / "tests/workers/added_operator_test.cc").read_text()


def test_every_link_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles}

    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors(target), (page, path, anchor)
