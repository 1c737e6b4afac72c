"""Writes down, as Python source, the calls that a backend makes into its framework."""

from __future__ import annotations

import operator
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from itertools import count
from types import ModuleType
from typing import Any

from opsweep._script.dialects import Dialect

Function = Callable[..., Any]

# The body of a compiled function is recorded by running it as it is.
_COMPILERS = ("jax.jit", "torch.compile")
_ANSWERS = {"torch.compiler.is_compiling": True, "torch.compiler.reset": None}
# Left out of the script where they change nothing.
_CONVERSIONS = ("astype", "bool", "reshape", "to")
_TEMPORARY = re.compile(r"\bt\d+\b")
_LONGEST_LINE = 100


def _operator(symbol: str, function: Function, is_reflected: bool = False) -> Function:
    def method(self: Traced, other: Any) -> Any:
        operands = (other, self) if is_reflected else (self, other)
        return self._recorder.operate(symbol, function, operands)

    return method


class Traced:
    """A module, function or array of the framework, with the source text that stands for it."""

    def __init__(self, recorder: Recorder, value: Any, source: str, owner: Any = None) -> None:
        self._recorder, self._value, self._source, self._owner = recorder, value, source, owner

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that the backend's isinstance tests hold."""
        return type(self._value)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._value, name)
        is_code = isinstance(value, ModuleType) or (callable(value) and not isinstance(value, type))
        if name.startswith("__") or not is_code:
            return value
        return Traced(self._recorder, value, f"{self._source}.{name}", self)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._recorder.call(self, arguments, keywords)

    __add__, __radd__ = _operator("+", operator.add), _operator("+", operator.add, True)
    __sub__, __rsub__ = _operator("-", operator.sub), _operator("-", operator.sub, True)
    __mul__, __rmul__ = _operator("*", operator.mul), _operator("*", operator.mul, True)
    __pow__, __rpow__ = _operator("**", operator.pow), _operator("**", operator.pow, True)
    __gt__, __le__ = _operator(">", operator.gt), _operator("<=", operator.le)
    __truediv__ = _operator("/", operator.truediv)
    __rtruediv__ = _operator("/", operator.truediv, True)


def _is_traced(value: object) -> bool:
    return type(value) is Traced


def _is_backend_function(value: object) -> bool:
    """A dtype such as jnp.float32 is callable too."""
    return callable(value) and not _is_traced(value) and not isinstance(value, type)


def _map(function: Function, value: Any) -> Any:
    """Applies the function to the leaves of nested lists, tuples and dicts."""
    if _is_traced(value) or not isinstance(value, list | tuple | dict):
        return function(value)
    if isinstance(value, dict):
        return {key: _map(function, each) for key, each in value.items()}
    return (list if isinstance(value, list) else tuple)(_map(function, each) for each in value)


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    _map(found.append, value)
    return found


def _unwrap(value: Any) -> Any:
    return _map(lambda leaf: leaf._value if _is_traced(leaf) else leaf, value)


def _name_of(function: Any) -> str:
    name: str = getattr(function, "func", function).__name__.strip("_")
    return "forward" if name in ("traced", "function", "<lambda>") else name


class Recorder:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._lines: list[str] = []
        self._indent = ""
        self._numbers: Iterator[int] = count()

    def traced(self, value: Any, source: str) -> Any:
        return Traced(self, value, source)

    def watch_backend(self) -> None:
        """From now on the backends' modules reach their framework through this recorder, whether
        by a module's name or by a table of its functions."""
        prefix = f"opsweep._backends.{next(iter(self._dialect.aliases))}_"
        import_module(f"{prefix}backend")
        framework = {sys.modules[name]: alias for name, alias in self._dialect.aliases.items()}
        known = {
            id(member): f"{alias}.{name}"
            for module, alias in framework.items()
            for name, member in sorted(vars(module).items(), key=lambda item: -len(item[0]))
        }
        for module_name, module in list(sys.modules.items()):
            if not module_name.startswith(prefix) or module_name.endswith("_arrays"):
                continue
            for name, value in list(vars(module).items()):
                if isinstance(value, ModuleType) and value in framework:
                    setattr(module, name, self.traced(value, framework[value]))
                elif isinstance(value, dict) and not name.startswith("__"):
                    for key, member in value.items():
                        if callable(member) and id(member) in known:
                            value[key] = self.traced(member, known[id(member)])

    def call(self, callee: Traced, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        source = callee._source
        if source in _ANSWERS:
            return _ANSWERS[source]
        if source in _COMPILERS:
            return partial(self._call_compiled, source, arguments[0], keywords)
        text = f"{source}({self._render_arguments(arguments, keywords)})"
        passed = _unwrap(list(arguments))
        if arguments and _is_backend_function(arguments[0]):
            passed[0] = partial(self._differentiated, arguments[0], arguments[1:])
        result = self._evaluate(text, partial(callee._value, *passed, **_unwrap(dict(keywords))))
        owner, method = callee._owner, source.rpartition(".")[2]
        if owner is not None and self._is_array(owner._value):
            if method.endswith("_"):
                self._lines.append(self._indent + text)
                return owner
            if method in _CONVERSIONS and (result.dtype, result.shape) == (
                owner.dtype,
                owner.shape,
            ):
                return owner
        return self._assign(text, result)

    def operate(self, symbol: str, function: Function, operands: Sequence[Any]) -> Any:
        text = f" {symbol} ".join(map(self._render, operands))
        return self._assign(
            f"({text})", self._evaluate(text, partial(function, *_unwrap(operands)))
        )

    def finish(self, outputs: Mapping[str, Traced]) -> list[str]:
        """The lines, with these names for the results."""
        lines = list(self._lines)
        for name, output in outputs.items():
            if _TEMPORARY.fullmatch(output._source):
                lines = [re.sub(rf"\b{output._source}\b", name, line) for line in lines]
            else:
                lines.append(f"{name} = {output._source}")
        text = "\n".join(_fold_temporaries(lines))
        names = {name: f"t{i}" for i, name in enumerate(dict.fromkeys(_TEMPORARY.findall(text)), 1)}
        return _TEMPORARY.sub(lambda match: names[match[0]], text).splitlines()

    def _is_array(self, value: object) -> bool:
        return isinstance(value, self._dialect.array_type)

    def _evaluate(self, text: str, compute: Callable[[], Any]) -> Any:
        try:
            return compute()
        except Exception:
            self._lines.append(self._indent + text)
            raise

    def _assign(self, text: str, result: Any) -> Any:
        """A result without arrays is a fact about types or shapes, and needs no line."""
        if not any(map(self._is_array, _leaves(result))):
            return result

        def name(leaf: Any) -> Any:
            is_function = callable(leaf) and not self._is_array(leaf)
            return self.traced(leaf, "pull_back" if is_function else f"t{next(self._numbers)}")

        named = _map(name, result)
        targets = self._render(named)
        if isinstance(named, tuple) and len(named) > 1:
            targets = targets[1:-1]
        self._lines.append(f"{self._indent}{targets} = {text}")
        return _map(lambda leaf: None if leaf._value is None else leaf, named)

    def _define(self, function: Function, parameters: Sequence[Any], run: Callable[[], Any]) -> Any:
        names = ", ".join(each._source for each in parameters)
        self._lines.append(f"{self._indent}def {_name_of(function)}({names}):")
        outer, self._indent = self._indent, self._indent + "    "
        try:
            result = run()
            arrays = [each._source for each in _leaves(result) if each is not None]
            self._lines += [f"{self._indent}return {', '.join(arrays)}", ""]
            return result
        finally:
            self._indent = outer

    def _differentiated(self, function: Function, primals: Sequence[Any], *tracers: Any) -> Any:
        inner = [self.traced(t, p._source) for t, p in zip(tracers, primals, strict=True)]
        return _unwrap(self._define(function, inner, lambda: function(*inner)))

    def _call_compiled(
        self,
        compiler: str,
        function: Function,
        options: Mapping[str, Any],
        /,
        *given: Any,
        **named: Any,
    ) -> Any:
        arrays = list({a._source: a for a in _leaves([given, named]) if _is_traced(a)}.values())
        text = f"{compiler}({self._render_arguments([function], options)})"
        text += f"({self._render_arguments(arrays, {})})"
        run = partial(function, *given, **named)
        result = self._evaluate(text, lambda: self._define(function, arrays, run))
        returned = tuple(each._value for each in _leaves(result) if each is not None)
        outside = iter(_leaves(self._assign(text, returned if len(returned) > 1 else returned[0])))
        return _map(lambda leaf: None if leaf is None else next(outside), result)

    def _render_arguments(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> str:
        named = [f"{name}={self._render(value)}" for name, value in keywords.items()]
        return ", ".join([*map(self._render, arguments), *named])

    def _render(self, value: Any) -> str:
        if _is_traced(value):
            return str(value._source)
        if isinstance(value, list):
            return f"[{', '.join(map(self._render, value))}]"
        if isinstance(value, tuple):
            return f"({', '.join(map(self._render, value))}{',' if len(value) == 1 else ''})"
        if isinstance(value, str):
            return f'"{value}"'
        if value is None or isinstance(value, int | float):
            return repr(value)
        if _is_backend_function(value):
            return _name_of(value)
        return self._dialect.constant(value)


def _fold_temporaries(lines: list[str]) -> list[str]:
    """Moves a value that is used once, on the very next line, into that line."""
    folded: list[str] = []
    uses = _TEMPORARY.findall("\n".join(lines))
    for line in lines:
        while folded and (match := re.fullmatch(r"( *)(t\d+) = (.*)", folded[-1])):
            indent, name, expression = match.groups()
            pieces = re.split(rf"\b{name}\b", line)
            is_in_block = line.startswith(indent) and not line[len(indent) :].startswith(
                (" ", "def ")
            )
            if not (len(pieces) == 2 and is_in_block and uses.count(name) == 2):
                break
            if len(expression.join(pieces)) > _LONGEST_LINE:
                break
            line = expression.join(pieces)
            folded.pop()
        folded.append(line)
    return [_without_outer_brackets(line) for line in folded]


def _without_outer_brackets(line: str) -> str:
    match = re.fullmatch(r"(.*?(?: = |return ))\((.*)\)", line)
    if match is None:
        return line
    depth = 0
    for character in match[2]:
        depth += {"(": 1, ")": -1}.get(character, 0)
        if depth < 0:
            return line
    return match[1] + match[2]
