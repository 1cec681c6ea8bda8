"""Reads flags out of a container's command line, however it is wrapped."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from kubevitals.core.objects import Container

_SHELL_COMMAND_FLAG = re.compile(r"-[a-z]*c[a-z]*")
_VARIABLE = re.compile(r"\$\((\w+)\)|\$\{(\w+)\}|\$(\w+)")
_COMMENT = re.compile(r"^[ \t]*#.*$", re.MULTILINE)
_OPERATORS = frozenset("();<>|&")
_DEEPEST_SHELL = 4
_LONGEST_SCRIPT = 128 * 1024  # the kernel's limit on one argument


class Flags:
    def __init__(self, values: Mapping[str, Sequence[str]]) -> None:
        self._values = values

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def every(self, name: str) -> Sequence[str]:
        """For a flag that may be repeated. Empty if any value hangs on a variable that cannot be seen."""
        values = self._values.get(name, ())
        return () if any("$" in value for value in values) else values

    def get(self, name: str, default: str = "") -> str:
        return next(reversed(self.every(name)), default)

    def number(self, name: str) -> int | None:
        value = self.get(name)
        return int(value) if value.isascii() and value.isdigit() and len(value) < 20 else None

    def is_false(self, name: str) -> bool:
        return self.get(name).lower() in ("false", "f", "0")


@lru_cache(maxsize=256)
def flags_of(container: Container) -> Flags:
    """Wrappers such as go-runner have flags too, but none by a name that is asked for here."""
    env = dict(container.env)

    def expand(match: re.Match[str]) -> str:
        return env.get(match[match.lastindex or 0], match[0])

    words = list(_words([_VARIABLE.sub(expand, word) for word in container.argv]))
    values: dict[str, list[str]] = {}
    for word, following in zip(words, [*words[1:], "-"], strict=False):
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            if not has_value:
                value = "true" if following.startswith("-") or set(following) <= _OPERATORS else following
            values.setdefault(name.replace("_", "-"), []).append(value)
    return Flags(values)


def _words(argv: Sequence[str], depth: int = 0) -> Iterator[str]:
    in_shell = False
    for word in argv:
        if in_shell and not word.startswith("-") and depth < _DEEPEST_SHELL:
            yield from _words(_split_script(word[:_LONGEST_SCRIPT]), depth + 1)
            in_shell = False
        else:
            yield word
            in_shell = bool(_SHELL_COMMAND_FLAG.fullmatch(word)) or (in_shell and word.startswith("-"))


def _split_script(script: str) -> list[str]:
    script = _COMMENT.sub("", script).replace("\\\n", " ")
    lexer = shlex.shlex(script, posix=True, punctuation_chars=True)
    # `#` starts no comment inside /events#https://...
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:  # an odd quote, as in a comment at the end of a line
        return [word.strip("'\"") for word in script.split()]
