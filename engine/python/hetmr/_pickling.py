"""Pickles a function and its arguments, and notes which modules they use.

The engine's cache goes by the bytes of its inputs. So with `cache`, what differs between two
interpreters that run the same code is left out: file names, line numbers, the order of sets, the
identity of equal strings, and cloudpickle's random ids for classes.
"""

from __future__ import annotations

import enum
import functools
import io
import linecache
import pickle
import pkgutil
import re
import sys
import types
from pathlib import PurePath
from typing import IO, Any

import cloudpickle

_PLAIN = (str, bytes, int, float, bool, type(None))
_CACHED: Any = type(functools.lru_cache(abs))
_CLASS_ID = re.compile("[0-9a-f]{32}")
#: The classes of random generators, each with the one behind its module's functions, if any.
_GENERATORS = {
    "random.Random": "random:_inst",
    "numpy.random.mtrand.RandomState": "numpy.random.mtrand:_rand",
    "numpy.random._generator.Generator": None,
    "torch._C.Generator": None,
}


def _is_plain(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return isinstance(value, (*_PLAIN, enum.Enum, PurePath))


class Context:
    """What the pickles of one `map` share."""

    def __init__(self, is_canonical: bool) -> None:
        self.is_canonical = is_canonical
        #: Of the modules that are referred to or imported.
        self.modules: set[str] = set()
        #: The position among the shared values, by id.
        self.shared: dict[int, int] = {}
        #: The steady id of each class, by cloudpickle's random one.
        self.class_ids: dict[str, str] = {}
        #: Those that were pickled by value, by id.
        self.classes: dict[int, type] = {}
        #: The kinds of random generator whose state has been pickled.
        self.generators: set[str] = set()
        #: Where each piece of code is from, by the file name that it was given.
        self.origins: dict[str, tuple[str, int]] = {}

    def dumps(self, value: Any) -> bytes:
        file = io.BytesIO()
        kind = ReplacingPickler if self.is_canonical or self.shared else Pickler
        kind(file, self).dump(value)
        return file.getvalue()

    def load(self, file: IO[bytes]) -> Any:
        return Unpickler(file, self).load()

    def restore_sources(self, traceback: str) -> str:
        """Puts back the places and the lines that a node could not know."""

        def restore(found: re.Match[str]) -> str:
            file, first = self.origins.get(found[1], (found[1], 1))
            number = int(found[2]) + first - 1
            source = linecache.getline(file, number).strip()
            line = f"    {source}\n" if source else ""
            return f'  File "{file}", line {number}{found[3]}\n{line}'

        return re.sub(r'  File "(.*)", line (\d+)(.*)\n(?!    )', restore, traceback)


class Unpickler(pickle.Unpickler):
    """Lets cloudpickle find the caller's own classes, by their random ids, and keeps it from replacing
    their methods with a worker's copies."""

    def __init__(self, file: IO[bytes], context: Context) -> None:
        super().__init__(file)
        self.ids = {steady: random for random, steady in context.class_ids.items()}
        self.own = context.classes

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if module.startswith("cloudpickle") and name.startswith("_make_skeleton_"):
            return lambda *it: found(*it[:-2], self.ids.get(it[-2], it[-2]), it[-1])
        if module.startswith("cloudpickle") and name == "_class_setstate":
            return lambda kind, state: kind if id(kind) in self.own else found(kind, state)
        return found


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, context: Context) -> None:
        super().__init__(file, protocol=5)
        self.context = context
        self.sets: dict[int, tuple[int, Any]] = {}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.ModuleType):
            self.context.modules.add(obj.__name__)
        elif isinstance(obj, _CACHED) and obj.__module__ == "__main__":
            # It would go by its name, which means nothing on a node.
            return functools.lru_cache(**obj.cache_parameters()), (obj.__wrapped__,)
        elif callable(obj):
            self.context.modules.add(str(getattr(obj, "__module__", "")))
        elif isinstance(obj, types.CodeType):
            return self.reduce_code(obj)
        elif (kind := f"{type(obj).__module__}.{type(obj).__name__}") in _GENERATORS:
            # After `from random import random`, each worker must draw from its own.
            if (usual := _GENERATORS[kind]) and obj is pkgutil.resolve_name(usual):
                return pkgutil.resolve_name, (usual,)
            self.context.generators.add(type(obj).__name__)
        reduced = super().reducer_override(obj)
        if isinstance(obj, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            return self.adapt_class(obj, reduced)
        return reduced

    def reduce_code(self, code: types.CodeType) -> Any:
        import dis

        names = (it.argval for it in dis.get_instructions(code) if it.opname == "IMPORT_NAME")
        self.context.modules.update(names)
        if self.context.is_canonical:
            origin, origins = (code.co_filename, code.co_firstlineno), self.context.origins
            known = (name for name, other in origins.items() if other == origin)
            name = next(known, f"<function {len(origins)}>")
            origins[name] = origin
            code = code.replace(co_filename=name, co_firstlineno=1)
        build, parts = self.dispatch_table[types.CodeType](code)
        # Recent cloudpickle drops the file's name, without which a traceback says little.
        return build, tuple(code.co_filename if it == "<dynamic-code>" else it for it in parts)

    def adapt_class(self, kind: type, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
        """`reduced` builds a class that cannot be imported, and then fills it."""
        build, arguments, (members, slots), *rest = reduced
        self.context.classes[id(kind)] = kind
        found: Any = sys.modules["__main__"]
        for name in kind.__qualname__.split("."):
            found = getattr(found, name, None)
        if found is kind:
            members = {**members, "__hetmr_name__": kind.__qualname__}
        if self.context.is_canonical:
            members = {key: it for key, it in members.items() if key != "__firstlineno__"}
            ids, random = self.context.class_ids, arguments[-2]
            if isinstance(random, str) and _CLASS_ID.fullmatch(random):
                steady = ids.setdefault(random, f"{kind.__qualname__} {len(ids)}")
                arguments = (*arguments[:-2], steady, arguments[-1])
        return (build, arguments, (members, slots), *rest)


class ReplacingPickler(Pickler):
    """This is called for every object, so it is used only where it is needed."""

    def persistent_id(self, obj: Any) -> Any:
        if (at := self.context.shared.get(id(obj))) is not None:
            return ("shared", at)
        if not self.context.is_canonical:
            return None
        if type(obj) is str and len(obj) < 1000:
            return sys.intern(obj)
        if type(obj) in (set, frozenset) and all(map(_is_plain, obj)):
            number, _ = self.sets.setdefault(id(obj), (len(self.sets), obj))
            return (type(obj).__name__, number, sorted(obj, key=repr))
        return None
