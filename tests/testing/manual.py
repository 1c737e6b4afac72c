"""Follows a page of the manual as a reader would, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def shell(command, folder):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-e", "-c", command],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def assert_shows(output, shown):
    """In what a page shows, "..." stands for any text."""
    pattern = ".*?".join(re.escape(part.strip()) for part in shown.split("..."))
    assert re.search(pattern, output, re.DOTALL), f"the page has\n{shown}\nbut it prints\n{output}"


def follow(page, folder, wanted=lambda command: True):
    """Saves each block that starts with its file's name. Returns how many commands it ran."""
    count = 0
    for language, text in blocks(page, "python", "toml", "sh", "console"):
        if name := re.match(r"# (\w+\.\w+)\n", text):
            (folder / name[1]).write_text(text)
            continue
        steps = (
            text.splitlines()
            if language == "sh"
            else re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]
        )
        for command, _, shown in (step.partition("\n") for step in steps):
            if wanted(command):
                done = shell(command, folder)
                assert done.returncode in (0, 1), f"{command}\n{done.stdout}"
                assert_shows(done.stdout, shown)
                count += 1
    return count


def needs_a_peer(command):
    return "torch" in command or "jax" in command
