"""Paths into JSON: `a.b`, `racks.0.ret`, and a list's item by its id, as `values[id=ret].v`.

A query library cannot tell an absent field from a null one, which is bad quality; searches a list
anew for each item; and cannot build a payload from a path, as the simulator must.
"""

import re
from functools import lru_cache
from typing import Any

#: A key or an index; or the key by which a list's item is found, and the value that it has there.
Step = str | tuple[str, str]
ABSENT: Any = object()
#: What a list's items are known by, where a path gives only the value.
ID_KEYS = ("id", "name", "tag", "key")

_STEP = re.compile(r"\[(-?\d+)\]|\[\??\s*([^\]=]+?)\s*==?\s*['\"`]?(.*?)['\"`]?\s*\]|([^.\[]+)")


@lru_cache(maxsize=65_536)
def steps(path: str) -> tuple[Step, ...]:
    found = _STEP.findall(path.removeprefix("$."))
    return tuple((key, value) if key else index or name for index, key, value, name in found)


class Document:
    """One parsed payload. Each list is indexed once, however many points are read from it."""

    __slots__ = ("_indices", "root")

    def __init__(self, root: Any) -> None:
        self.root = root
        self._indices: dict[tuple[int, str], dict[str, Any]] = {}

    def get(self, path: str) -> Any:
        return self.find(path)[1]

    def find(self, path: str) -> tuple[Any, Any]:
        """What holds the value, and the value or ABSENT."""
        parent = node = self.root
        if type(node) is dict and path in node:
            return node, node[path]
        for step in steps(path):
            parent = node
            if type(node) is dict:
                node = node.get(step, ABSENT)
            else:
                node = self._item(node, step) if type(node) is list else ABSENT
        return parent, node

    def _item(self, items: list[Any], step: Step) -> Any:
        if isinstance(step, tuple):
            return self._by(items, step[0]).get(step[1], ABSENT)
        if _is_index(step):
            return items[int(step)] if -len(items) <= int(step) < len(items) else ABSENT
        return next((by[step] for key in ID_KEYS if step in (by := self._by(items, key))), ABSENT)

    def _by(self, items: list[Any], key: str) -> dict[str, Any]:
        if (index := self._indices.get((id(items), key))) is None:
            named = ((item[key], item) for item in items if type(item) is dict and key in item)
            index = self._indices[id(items), key] = {id_text(name): item for name, item in named}
        return index


def id_text(name: Any) -> str:
    return f"{name:.15g}" if type(name) is float else str(name)


def put(node: Any, path: tuple[Step, ...], value: Any) -> Any:
    """`node`, or a new one for None, with the value at that path."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(step, tuple):
        node = node or []
        item = next((item for item in node if item and item.get(step[0]) == step[1]), None)
        if item is None:
            node.append(item := {step[0]: step[1]})
        put(item, rest, value)
    elif _is_index(step) and not isinstance(node, dict):
        node = node or []
        node += [None] * (max(int(step) + 1, -int(step)) - len(node))
        node[int(step)] = put(node[int(step)], rest, value)
    else:
        node = {} if node is None else node
        node[step] = put(node.get(step), rest, value)
    return node


def _is_index(step: str) -> bool:
    return len(step) < 5 and step.isascii() and step.removeprefix("-").isdigit()
