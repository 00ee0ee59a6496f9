"""The one rule for what an object adds to a run's id: its settings, what they name, and its code if it is a user's."""

import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from dabexp.checkpoints import Checkpoint, digest

LEFT_OUT: Any = object()  # in `stands_for`, a setting that another entry covers
_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


class Fingerprinted:
    """For dataclasses. Every field counts, unless `stands_for` replaces it."""

    def stands_for(self) -> dict[str, Any]:
        """What its names resolve to, such as a model's checkpoint. Each entry replaces the setting of that name."""
        return {}

    def identity(self) -> dict[str, Any]:
        """All that decides the text, as JSON."""
        found: dict[str, Any] = {}
        for key, value in (_settings(self) | self.stands_for()).items():
            if value is not LEFT_OUT:
                # A `name` that is a model gives its object's own `source` and `revision`.
                found |= plain(value) if key == "name" and isinstance(value, Checkpoint) else plain({key: value})
        return found


def plain(value: Any) -> Any:
    """As JSON. Ids leave out the key `source`, a name for what a hash identifies, so a setting's own is escaped."""
    if isinstance(value, Checkpoint):
        return {"source": value.name, "revision": value.fingerprint}
    if isinstance(value, Fingerprinted):
        return value.identity() | ({"code": code} if (code := code_hash(type(value))) else {})
    if isinstance(value, Mapping):
        return {escaped(str(key)): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, type | FunctionType):
        return {"source": value.__qualname__, "revision": code_hash(value) or value.__qualname__}
    if is_dataclass(value) or (is_users(type(value)) and hasattr(value, "__dict__")):
        return plain(_settings(value)) | {"code": code_hash(type(value))}
    return repr(value)


def escaped(key: str) -> str:
    return f"{key}_" if key.rstrip("_") == "source" else key


def _settings(value: Any) -> dict[str, Any]:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return {key: entry for key, entry in vars(value).items() if not key.startswith("_")}


def is_users(kind: Any) -> bool:
    """Whether a class or a function is from outside this package and the standard library."""
    return kind.__module__.partition(".")[0] not in ("dabexp", *sys.stdlib_module_names)


def is_installed(path: str) -> bool:
    """Packages may lie outside this environment's own folder: in the user's, or in one that it inherits."""
    ours = [*_INSTALLED, Path(__file__).parent]
    return any(folder in ours or folder.name in ("site-packages", "dist-packages") for folder in Path(path).parents)


def code_hash(target: type | FunctionType) -> str | None:
    """Of a user's file and the user's files that it imports. Code with no file, as in a notebook, counts as compiled.

    None for this package's own, which count their versions.
    """
    parts = [part for part in getattr(target, "__mro__", [target]) if is_users(part)]
    parts = [part for part in parts if not part.__module__.startswith("evaluate.")]
    if not parts:
        return None
    modules = [module for part in parts if _file_of(module := sys.modules.get(part.__module__))]
    imported = [module for module in _with_imports(modules) if module not in modules]
    content = b"".join(Path(str(_file_of(module))).read_bytes() for module in [*modules, *imported])
    content += b"".join(_compiled(part, set()) for part in parts if sys.modules.get(part.__module__) not in modules)
    if _has_siblings(target):
        content += target.__qualname__.encode()
    return hashlib.sha256(content).hexdigest()[:8]


def _file_of(module: ModuleType | None) -> str | None:
    path = getattr(module, "__file__", None)
    return path if path and Path(path).is_file() else None


def _has_siblings(target: type | FunctionType) -> bool:
    """Whether its file alone leaves open which class or function is meant."""
    if not isinstance(target, type):
        return True
    root = [kind for kind in target.__mro__ if kind.__module__.startswith("dabexp.")][-1:]
    others = vars(sys.modules[target.__module__]).values() if target.__module__ in sys.modules else []
    return any(
        isinstance(other, type) and other is not target and is_users(other) and issubclass(other, tuple(root) or object)
        for other in others
    )


def _with_imports(modules: list[Any]) -> list[Any]:
    """The modules, and those of the user's that they import, directly or not."""
    found = list(modules)
    for module in found:
        for value in list(vars(module).values()):
            other = inspect.getmodule(value) if isinstance(value, ModuleType | type | FunctionType) else None
            if other not in found and (path := _file_of(other)) and not is_installed(path):
                found += [] if other and other.__name__.startswith("dabexp") else [other]
    return found


def _compiled(target: Any, seen: set[int]) -> bytes:
    """A class's or a function's instructions, with the plain values and the notebook's functions that they use."""
    if id(target) in seen:
        return b""
    seen.add(id(target))
    if isinstance(target, type):
        members = {name: getattr(member, "fget", member) for name, member in vars(target).items()}
        used = [
            getattr(member, "__func__", member)
            for name, member in members.items()
            if name[:1] != "_" or callable(member)
        ]
        body = target.__qualname__
    else:
        codes = list(_nested(target.__code__))
        used = [target.__globals__.get(name) for code in codes for name in code.co_names]
        used += [*(cell.cell_contents for cell in target.__closure__ or ()), *(target.__defaults__ or ())]
        body = digest([[code.co_code.hex(), code.co_names, [_constant(c) for c in code.co_consts]] for code in codes])
    local = [part for part in used if isinstance(part, type | FunctionType) and part.__module__ == target.__module__]
    return body.encode() + repr(list(map(_constant, used))).encode() + b"".join(_compiled(part, seen) for part in local)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _constant(value: Any) -> Any:
    """Whatever has no address in its repr, and so reads the same in another process."""
    if isinstance(value, set | frozenset):
        return sorted(map(repr, map(_constant, value)))
    if isinstance(value, list | tuple | dict):
        return [_constant(entry) for entry in (value.items() if isinstance(value, dict) else value)]
    return repr(value) if isinstance(value, str | bytes | int | float | None) else type(value).__name__
