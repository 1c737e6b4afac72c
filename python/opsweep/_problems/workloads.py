"""The workloads of a definition: its axes' values, its scalars and the files of its tensors."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from opsweep._core import InvalidError
from opsweep._problems.files import Json

_SAFETENSORS_DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "I64": torch.int64,
    "I32": torch.int32,
    "I16": torch.int16,
    "I8": torch.int8,
    "BOOL": torch.bool,
}
_MOST_HEADER_BYTES = 100_000_000  # The format's own limit.


@dataclass(frozen=True)
class Stored:
    """A tensor in a safetensors file."""

    path: Path
    key: str
    roots: list[Path]

    def find(self) -> Path | None:
        """SOL-ExecBench also tries a path without its first folders."""
        parts = self.path.parts
        places = (root.joinpath(*parts[i:]) for i in range(len(parts)) for root in self.roots)
        return next((each for each in places if each.is_file()), None)

    def read(self, shape: tuple[int, ...], dtype: Any, needs_values: bool) -> Any:
        file = self.find()
        if file is None:
            raise InvalidError(f"the workload's file {self.path} is missing from {self.roots[0]}")
        with file.open("rb") as stream:
            start = stream.read(8)
            if start == b"version ":
                raise InvalidError(f"{file} is a Git LFS pointer; run `git lfs pull`")
            try:
                length = min(int.from_bytes(start, "little"), _MOST_HEADER_BYTES)
                entry = json.loads(stream.read(length)).get(self.key)
                if entry is None:
                    raise InvalidError(f"{file} has no tensor {self.key}")
                if (tuple(entry["shape"]), _SAFETENSORS_DTYPES.get(entry["dtype"])) != (
                    shape,
                    dtype,
                ):
                    raise InvalidError(
                        f"{self.key} in {file} is {entry['dtype']} {entry['shape']}, "
                        f"but the definition calls for {dtype} {list(shape)}"
                    )
                stream.seek(8 + length + entry["data_offsets"][0])
            except InvalidError:
                raise
            except (ValueError, LookupError, TypeError, AttributeError):
                raise InvalidError(f"{file} is not a safetensors file") from None
            if not needs_values:
                return torch.empty(shape, dtype=dtype, device="meta")
            data = torch.empty(math.prod(shape) * dtype.itemsize, dtype=torch.uint8)
            if stream.readinto(data.numpy().data) != len(data):
                raise InvalidError(f"{file} ends in the middle of {self.key}")
        return data.view(dtype).view(shape)


@dataclass(frozen=True)
class Workload:
    source: Json
    values: dict[str, Any]
    """Of the axes and the scalar inputs."""
    stored: dict[str, Stored]
    custom: set[str]
    random: set[str]


def expected_places(definition: Path) -> str:
    return f"workload.jsonl beside it, or {definition.stem}.jsonl in the data set's workloads/"


def read_workloads(definition: Path, name: str) -> list[Workload]:
    """SOL-ExecBench has a folder for each problem. FlashInfer-Bench has definitions/, workloads/
    and blob/ under one root."""
    folder = definition.absolute().parent
    root = next(
        (each.parent for each in (folder, *folder.parents) if each.name == "definitions"), None
    )
    files = [definition.with_suffix(".jsonl"), folder / "workload.jsonl"]
    if root is not None:
        wanted = {definition.stem, name}
        files += sorted(each for each in root.glob("workloads/**/*.jsonl") if each.stem in wanted)
    file = next((each for each in files if each.is_file()), None)
    if file is None:
        return []
    roots = [root or folder, folder, *folder.parents]
    # FlashInfer-Bench wraps each in a trace, which names its definition.
    lines = [x for x in Json.read_lines(file) if x.get("definition", name).as_a(str) == name]
    return [_workload(each, roots) for each in lines]


def _workload(source: Json, roots: list[Path]) -> Workload:
    if "workload" in source:
        source = source["workload"]
    values = {axis: each.as_extent() for axis, each in source["axes"].members().items()}
    workload = Workload(source, dict(values), {}, set(), set())
    for name, entry in source.get("inputs", {}).members().items():
        kind = entry.get("type", "random").as_a(str)
        if kind == "scalar":
            if not isinstance(entry["value"].value, int | float):
                entry["value"].refuse("must be a number, true or false")
            workload.values[name] = entry["value"].value
        elif kind == "safetensors":
            path, key = entry["path"].as_a(str), entry["tensor_key"].as_a(str)
            workload.stored[name] = Stored(Path(path), key, roots)
        elif kind in ("custom", "random"):
            (workload.custom if kind == "custom" else workload.random).add(name)
        else:
            entry["type"].refuse(f"must be random, scalar, safetensors or custom, not {kind}")
    return workload
