"""YAML as people expect it to read: `1e-4` is a number, a name is text, and a repeated key is an error."""

import re
from pathlib import Path
from typing import Any

import yaml

from ..errors import TadkitError
from ..files import read_text

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 200_000  # with aliases written out

_TAG = "tag:yaml.org,2002:"
_GUESSED_TAGS = {_TAG + kind for kind in ("bool", "int", "float", "timestamp")}
# The values of these keys, in configs and in studies, are names. YAML would read 007 as 7, and `no` as false.
_NAME_KEYS = {
    *("classes", "train_split", "val_split", "json_file", "feat_folder", "file_prefix", "file_ext", "output_folder"),
    *("init_from", "ext_score_file", "root", "base", "config", "baseline", "title", "note", "table", "column"),
}


def _as_text(node: yaml.Node, *, null_too: bool = False) -> yaml.Node:
    """A scalar that is read as it is spelled. It is a copy, because an alias may use the node elsewhere."""
    if isinstance(node, yaml.ScalarNode) and (node.tag in _GUESSED_TAGS or (null_too and node.tag == _TAG + "null")):
        return yaml.ScalarNode(_TAG + "str", node.value, node.start_mark, node.end_mark)
    return node


def _value_of(key: str, node: yaml.Node) -> yaml.Node:
    """The node for the value of a key, which may be dotted."""
    key = key.rpartition(".")[2]
    if key not in _NAME_KEYS:
        return node
    if isinstance(node, yaml.SequenceNode):
        items = [_as_text(item, null_too=key == "classes") for item in node.value]
        return yaml.SequenceNode(node.tag, items, node.start_mark, node.end_mark)
    return _as_text(node)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key '{key.value}' is repeated", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        self.flatten_mapping(node)  # writes out `<<`
        node.value = [
            (_as_text(key, null_too=True), _value_of(key.value, value) if isinstance(key.value, str) else value)
            for key, value in node.value
        ]
        return super().construct_mapping(node, deep)

    def construct_document(self, node: yaml.Node) -> Any:
        level, count = [node], 0
        for _ in range(MAX_DEPTH):
            inner: list[yaml.Node] = []
            for parent in level:
                if isinstance(parent, yaml.CollectionNode):
                    inner += parent.value if isinstance(parent, yaml.SequenceNode) else [v for _, v in parent.value]
                if count + len(inner) > MAX_VALUES:
                    raise yaml.YAMLError(f"it holds over {MAX_VALUES} values")
            level, count = inner, count + len(inner)
        if level:
            raise RecursionError
        return super().construct_document(node)


class _Dumper(yaml.SafeDumper):
    pass


def _tuple_as_list(loader: _Loader, node: Any) -> list[Any]:
    return loader.construct_sequence(node, deep=True)


_Loader.add_constructor(_TAG + "python/tuple", _tuple_as_list)  # no other Python tag is read
yaml.add_implicit_resolver(
    _TAG + "float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789", _Loader, _Dumper
)


def dump_yaml(content: Any, **style: Any) -> str:
    """Text that `parse_yaml` reads back as `content`: a name such as 1e3 gets quotes."""
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, **style)


def parse_yaml(text: str, source: object, key: str = "") -> Any:
    """The content of a document, or with `key`, of a value that was given for that key."""
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        return None if node is None else loader.construct_document(_value_of(key, node))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise TadkitError(f"{source}{line}: invalid YAML: {error.problem}. Mend that line.") from None
    except RecursionError:
        raise TadkitError(f"{source}: nested deeper than {MAX_DEPTH} levels. Is it the right file?") from None
    except (yaml.YAMLError, ValueError, KeyError, TypeError, AttributeError) as error:  # the last: a misused `!!tag`
        raise TadkitError(f"{source}: invalid YAML: {str(error).splitlines()[0]}. Is it the right file?") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file that holds a mapping."""
    content = parse_yaml(read_text(path, MAX_BYTES), path)
    if not isinstance(content, dict):
        raise TadkitError(f"{path}: expected lines of `key: value`. Is it the right file?")
    return content
