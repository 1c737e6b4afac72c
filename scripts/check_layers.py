"""Checks that includes in src run one way, and that the engine knows no family of operators.

Usage: check_layers.py [ROOT]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A part may include itself and the layers before it. "ops/*" is any other family, so those cannot
# include each other. docs/internals/architecture.md says what each is for.
LAYERS = [
    "support",
    "tensor",
    "signatures",
    "judge",
    "ops",
    "case",
    "inputs",
    "ops/elementwise",
    "graph",
    "ops/graph",
    "ops/*",
    "built_in",
    "kernels",
    "backends",
    "evidence",
    "execute",
    "plan",
    "workers",
    "cluster",
    "bench",
    "replay",
    "store",
    "explain",
    "shrink",
    "known",
    "experiments",
    "report",
    "cli",
]
# Files of src/ops that are layers of their own.
SIGNATURES = {"attribute", "signature", "call", "problem"}
BUILT_IN = "built_in"

# Outside the engine: the operators themselves, and the code that runs them.
DEFINES_OPERATORS = re.compile(r"ops/\w+/|ops/built_in\.|graph/")
RUNS_OPERATORS = re.compile(r"kernels/|backends/\w+/")
# What the latter may see of a family, so that it shares no maths with the reference.
PLAIN_HEADER = re.compile(r"ops/\w+/signatures\.h|ops/collectives/collective\.h")

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
COMPARED = re.compile(r'(?:[=!]=|_with\()\s*"(\w+)"|"(\w+)"\s*[=!]=')
OPERATOR_NAME = re.compile(r"\bop_?\b|\boperator_of\b|\bsignature\w*(\(\))?(\.|->)name\b")


def part_of(path: str) -> str:
    folder, second, *rest = path.split("/")
    if folder != "ops":
        return folder
    if rest:
        return f"ops/{second}"
    stem = Path(second).stem
    return "signatures" if stem in SIGNATURES else BUILT_IN if stem == BUILT_IN else "ops"


def is_family(part: str) -> bool:
    return part.startswith("ops/")


def is_engine(path: str) -> bool:
    return not DEFINES_OPERATORS.match(path) and not RUNS_OPERATORS.match(path)


def layer_of(part: str) -> int:
    return LAYERS.index("ops/*" if is_family(part) and part not in LAYERS else part)


def check_include(path: str, header: str) -> Iterator[str]:
    own, other = part_of(path), part_of(header)
    if is_engine(path) and (is_family(other) or other == BUILT_IN):
        yield f"the engine includes {header}"
    elif RUNS_OPERATORS.match(path) and is_family(other) and not PLAIN_HEADER.fullmatch(header):
        yield f"a kernel includes {header}, which is more than a signature"
    elif own != other and layer_of(other) >= layer_of(own):
        yield f"{own} includes {header}, which is not in a layer below it"


def check_names(code: str, families: re.Pattern[str], operators: set[str]) -> Iterator[str]:
    for found in families.finditer(code):
        yield f"the engine names a family: {found[0]}"
    for name in map("".join, COMPARED.findall(code)):
        # A plain word such as "max" or "broadcast" has other meanings too.
        if name in operators and ("_" in name or OPERATOR_NAME.search(code)):
            yield f"the engine asks for the operator {name}"


def violations(root: Path) -> Iterator[str]:
    src = root / "src"
    folders = {each.relative_to(src).parts[0] for each in src.glob("*/**/*.*")}
    if unlisted := folders - set(LAYERS):
        yield from (f"src/{name}: has no place in LAYERS" for name in sorted(unlisted))
        return
    # A family shares its namespace with a folder of the same name.
    spaces = "|".join({each.name for each in (src / "ops").iterdir() if each.is_dir()} - folders)
    families = re.compile(
        rf"\bFamily::|\bfamily_of\b|\b({spaces})::|\bnamespace (opsweep::)?({spaces})\b"
    )
    stubs = (root / "python/opsweep/ops.pyi").read_text()
    operators = set(re.findall(r"^def (\w+)", stubs, re.MULTILINE))

    for file in sorted(src.glob("*/**/*")):
        if file.suffix not in {".h", ".c", ".cc", ".cu", ".cuh"}:
            continue
        path = file.relative_to(src).as_posix()
        for number, line in enumerate(file.read_text().splitlines(), 1):
            place = f"src/{path}:{number}"
            if include := INCLUDE.match(line):
                if include[1].partition("/")[0] in folders:
                    yield from (f"{place}: {each}" for each in check_include(path, include[1]))
            elif is_engine(path):
                code = line.partition("//")[0]
                yield from (f"{place}: {each}" for each in check_names(code, families, operators))


def main() -> int:
    found = list(violations(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]))
    for each in found:
        print(each)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
