"""Reads a YAML or JSON file into maps, lists and text."""

import gzip
import json
import zlib
from pathlib import Path

import yaml

from engine.errors import InputError

MAX_FILE_BYTES = 20_000_000
MAX_VALUES = 1_000_000
"""Counted after aliases are expanded, since a few lines can stand for billions of values."""


def read_document(path: Path) -> object:
    """Scalars keep their text, so that an arm named `no`, `007` or `1.10` keeps its name."""
    name = path.name.lower()
    try:
        with gzip.open(path) if name.endswith(".gz") else path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"larger than {MAX_FILE_BYTES:,} bytes; split it")
        if name.removesuffix(".gz").endswith(".json"):
            return json.loads(data, object_pairs_hook=_distinct, parse_float=str, parse_int=str)
        node = yaml.compose(data, yaml.BaseLoader)
        return None if node is None else _Expander().expand(node)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise InputError(f"{path}{line}: not valid YAML: {problem}") from None
    except (yaml.YAMLError, UnicodeDecodeError):
        raise InputError(f"{path}: not readable as text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply, or an alias refers to itself") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {error}") from None


def _distinct(pairs: list[tuple[str, object]]) -> dict[str, object]:
    entries: dict[str, object] = {}
    for key, value in pairs:
        if key in entries:
            raise ValueError(f"the key {key!r} is repeated; keep one")
        entries[key] = value
    return entries


class _Expander:
    def __init__(self) -> None:
        self._values = 0

    def expand(self, node: yaml.Node) -> object:
        self._values += 1
        if self._values > MAX_VALUES:
            raise ValueError(f"holds over {MAX_VALUES:,} values once its aliases are expanded")
        if isinstance(node, yaml.ScalarNode):
            return node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.expand(item) for item in node.value]
        inherited: dict[str, object] = {}
        own: dict[str, object] = {}
        for key, value in node.value:
            line = f"line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise ValueError(f"{line}: a key is a list or a map; put it in quotes")
            if key.value in own:
                raise ValueError(f"{line}: the key {key.value!r} is repeated; keep one")
            expanded = self.expand(value)
            if key.value != "<<" or key.style:
                own[key.value] = expanded
                continue
            for source in expanded if isinstance(expanded, list) else [expanded]:
                if not isinstance(source, dict):
                    raise ValueError(f"{line}: << merges maps only")
                inherited = source | inherited
        return inherited | own
