"""Times the reports of a large run on a faulty backend, and the page in headless Chromium.

It needs the build of `make test`. Commands are timed once; the page's times are medians of five.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

BUILD = Path(__file__).parents[1] / "build"
ROUNDS = 5
SWEEP = Path(__file__).with_name("sharded_seeds.toml")
CASES_A_SEED = 400

# Until the frame that shows the result has been drawn.
TIME_A_SEARCH = """async (text) => {
  const start = performance.now();
  const search = document.querySelector("input");
  search.value = text;
  search.dispatchEvent(new Event("input", { bubbles: true }));
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return (performance.now() - start) / 1000;
}"""


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def opsweep(folder: Path, *arguments: str) -> str:
    done = subprocess.run([BUILD / "opsweep", *arguments], cwd=folder, capture_output=True)
    if done.returncode > 1:
        raise SystemExit(done.stderr.decode())
    return done.stdout.decode()


def time_page(path: Path) -> None:
    with sync_playwright() as playwright:
        program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        page = playwright.chromium.launch(executable_path=program).new_page(offline=True)

        def load() -> None:
            page.goto(path.as_uri())
            page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")

        loads = [seconds(load) for _ in range(ROUNDS)]
        print(f"loading the page: {statistics.median(loads):.2f} s")
        searches = ["shard=block", "-dtype=f32 seed=1", "written", "alpha=2 grid", "e"]
        times = [page.evaluate(TIME_A_SEARCH, text) for text in searches]
        print(f"a search: {statistics.median(times):.3f} s, at most {max(times):.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--folder", type=Path, help="keep the run here, and reuse it")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.folder or Path(temporary)).resolve()
        seeds = list(range(arguments.cases // CASES_A_SEED))
        (folder / "sweep.toml").write_text(f"{SWEEP.read_text()}seed = {seeds}")
        if not (folder / "opsweep.db").exists():
            backend = f"{BUILD}/faults.so:sharded_before_padding"
            opsweep(folder, "run", "sweep.toml", "--backend", backend)
        run = json.loads(opsweep(folder, "runs", "--format=json"))
        print(f"{run['finished']} cases, of which {run['failed']} fail")
        for command in (
            "report --html r.html",
            "report --junit r.xml",
            "support",
            "diff 1 1",
        ):
            print(f"{command}: {seconds(partial(opsweep, folder, *command.split())):.2f} s")
        print(f"the page: {(folder / 'r.html').stat().st_size / 1e6:.1f} MB")
        time_page(folder / "r.html")


if __name__ == "__main__":
    main()
