"""Reads a YAML file into a typed record: the one way in for settings, kubeconfigs and web settings."""

import codecs
import difflib
from pathlib import Path
from typing import TypeVar

import msgspec
import yaml
from msgspec import inspect as schema

from kubevitals.config.durations import Duration
from kubevitals.config.errors import ConfigError
from kubevitals.model import limits
from kubevitals.model.text import clean

T = TypeVar("T")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SLIPS = {
    "\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "replace the no-break space with a plain one",
    "```": "remove the Markdown fence",
}
_YES, _NO = ("true", "yes", "on"), ("false", "no", "off")


def read_document(path: Path, kind: type[T], limit: int = limits.CONFIG_BYTES) -> T:
    """Relative paths in the file start from its folder."""

    def decode(wanted: type, value: object) -> object:
        if not isinstance(value, str):
            raise TypeError("Expected a single value")
        return Duration.parse(value) if wanted is Duration else path.absolute().parent / value

    try:
        text = _decode(read_limited(path, limit))
        root = _compose(text)
        plain = _Reader().read(root, schema.type_info(kind), "") if root else None
        return msgspec.convert(plain or {}, kind, strict=False, dec_hook=decode)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # The parser's own text quotes the line, which can hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = _hint(text, line)
        raise ConfigError(f"{path}: line {line}: not valid YAML: {error.problem}{hint}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path}: not valid YAML: it holds control characters") from None
    except (ValueError, msgspec.ValidationError) as error:
        cause, _, key = str(error).partition(" - at `$")
        place = f"{key.strip('.`')}: " if key else ""
        raise ConfigError(f"{path}: {clean(place + cause)}") from None


def _hint(text: str, line: int) -> str:
    """For what cannot be seen in an editor. The parser often trips one line after the cause."""
    near = "".join(text.splitlines()[max(line - 2, 0) : line])
    return next((f"; {advice}" for sign, advice in _SLIPS.items() if sign in near), "")


def read_limited(path: Path, limit: int) -> bytes:
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise ValueError(f"the file is larger than the limit of {limit // limits.MIB} MiB")
    return data


def _decode(data: bytes) -> str:
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: not UTF-8 text; save the file as UTF-8") from None


def _compose(text: str) -> yaml.Node | None:
    # The C parser recurses without a limit, so depth is measured on the flat events first.
    depth = 0
    for count, event in enumerate(yaml.parse(text, _Loader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        _check_size(depth, count // 2)
    documents = [each for each in yaml.compose_all(text, _Loader) if not _is_null(each)]
    if len(documents) > 1:
        raise ValueError("it holds several YAML documents; remove the `---` between them")
    return documents[0] if documents else None


def _check_size(depth: int, values: int) -> None:
    if depth > limits.DOCUMENT_DEPTH:
        raise ValueError(f"it is nested deeper than the limit of {limits.DOCUMENT_DEPTH}")
    if values > limits.DOCUMENT_VALUES:
        raise ValueError(f"it has more values than the limit of {limits.DOCUMENT_VALUES}")


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _fold(key: str) -> str:
    return key.strip().lower().replace("-", "").replace("_", "")


class _Reader:
    """Leaves scalars as text until the schema says what they are, so `off` and `1.10` survive."""

    def __init__(self) -> None:
        self._values = 0

    def read(self, node: yaml.Node, wanted: schema.Type, where: str, depth: int = 0) -> object:
        self._values += 1
        _check_size(depth, self._values)
        wanted = _plain(wanted)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, wanted, where, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            item = wanted.item_type if isinstance(wanted, schema.CollectionType) else schema.AnyType()
            return [self.read(each, item, f"{where}[{n}]", depth + 1) for n, each in enumerate(node.value)]
        return None if _is_null(node) else _scalar(node.value, wanted, where)

    def _mapping(self, node: yaml.MappingNode, wanted: schema.Type, where: str, depth: int) -> object:
        is_record = isinstance(wanted, schema.StructType)
        fields = {_fold(each.encode_name): each for each in getattr(wanted, "fields", ())}
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        for key_node, value in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise ValueError(f"line {line}: a key must be plain text")
            if key == "<<":
                for part in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    inherited = self.read(part, wanted, where, depth)
                    merged = {**inherited, **merged} if isinstance(inherited, dict) else merged
                continue
            field, place = fields.get(_fold(key)), f"{where}.{key}".lstrip(".")
            if is_record and not field:
                if getattr(wanted, "forbid_unknown_fields", False):
                    known = [each.encode_name for each in fields.values()]
                    raise ValueError(f"line {line}: {place}: unknown key; {_suggest(key, known)}")
                continue
            name = field.encode_name if field else key
            if name in own:
                raise ValueError(f"line {line}: {place}: this key is given twice; keep one")
            own[name] = self.read(value, field.type if field else schema.AnyType(), place, depth)
        # A key left empty means its default. In a mapping of users, dropping it could drop the last password.
        given = {**merged, **own}.items()
        return {
            name: "" if value is None else value
            for name, value in given
            if value is not None or not is_record
        }


def _plain(wanted: schema.Type) -> schema.Type:
    """Without its documentation and its `| None`."""
    if isinstance(wanted, schema.Metadata):
        return _plain(wanted.type)
    if isinstance(wanted, schema.UnionType):
        return _plain(next(each for each in wanted.types if not isinstance(each, schema.NoneType)))
    return wanted


def _scalar(text: str, wanted: schema.Type, where: str) -> object:
    word = _fold(text)
    if isinstance(wanted, schema.BoolType) and word in _YES + _NO:
        return word in _YES
    if isinstance(wanted, schema.LiteralType):
        # Tools that rewrite YAML turn bare on and off into true and false.
        word = "on" if word in _YES else "off" if word in _NO else word
        choices = [str(each) for each in wanted.values]
        for choice in choices:
            if _fold(choice) == word:
                return choice
        raise ValueError(f"{where}: {text!r} is not supported; use one of {', '.join(choices)}")
    return text


def _suggest(key: str, known: list[str]) -> str:
    close = difflib.get_close_matches(key.lower(), known, 1)
    return f"did you mean {close[0]}?" if close else f"the supported keys here are {', '.join(known)}"
