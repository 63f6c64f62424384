"""Keeps tokens and passwords out of what is saved, since sessions and reports get shared."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpuwatch.records.results import Series

HIDDEN = "[hidden]"
_SHORTEST = 6  # a shorter value would turn up by chance, in text that has nothing to do with it
_PLAIN_VALUE = re.compile(r"true|false|none|null|(en|dis)abled|default|[-+0-9.e]{1,7}|", re.I)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ALWAYS_SECRET = re.compile(r"secret|passw(or)?d|passphrase|credential|apikey|(auth|access)token")
_SECRET_WORDS = {"token", "pass", "pat", "auth", "authorization", "cookie", "dsn"}
_KINDS_OF_KEY = {"api", "access", "private", "license", "account", "signing", "encryption", "app"}
# Language models have tokens of another kind.
_KINDS_OF_TEXT_TOKEN = {
    "eos", "bos", "pad", "unk", "sep", "cls", "mask", "stop", "start", "end", "first", "next",
    "last", "new", "per", "special", "image",
}  # fmt: skip
_NOT_THE_SECRET_ITSELF = {
    "file", "path", "dir", "sock", "url", "type", "name", "id", "ids", "user", "error", "warning",
}  # fmt: skip
_LOOKS_RANDOM = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[\w+/=-]{16,}")
_SHAPES = re.compile(
    r"\b(?:(?:hf|gh[pousr]|github_pat|[sr]k_live)_|(?:sk|glpat|xox[abprs]|pypi|nvapi)-)"
    r"(?=[\w-]{0,200}?[A-Z0-9])[\w-]{20,}"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bAIza[\w-]{35}|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
    r"|(?<=\b[Bb]earer )[\w.~+/=-]{12,}|(?<=: Basic )[\w+/=]{8,}"
    r"|(?<=://)(?:[^\s/:@]*:[^\s/]+|[\w-]{20,})(?=@)"
)
# The value is only looked at, so that one such as a URL is searched for more names.
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]+)["']?(?:=|: ?| = )(?=["']?([^\s"',;&)}]+))""")
_CODE = re.compile(r"[A-Za-z_.]+[(\[]|Bearer$")  # as in a traceback's `token = sample(logits)`
_PARAMETER = re.compile(r"(?s)(--param=|-p|)([^=]+)=(.*)")


class Redactor:
    """Hides what the environment or a parameter calls a secret, and whatever is shaped like one."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._known: list[str] = []
        self.learn(environment.items())

    def learn(self, named: Iterable[tuple[str, object]]) -> bool:
        """Remember the values that are secrets. True if there is a new one."""
        values = (str(value) for name, value in named if _is_secret(name, value))
        # Output is logged line by line, and a private key has many.
        lines = {line.strip() for value in values for line in value.splitlines()}
        new = {line for line in lines if len(line) >= _SHORTEST} - set(self._known)
        self._known = sorted([*self._known, *new], key=len, reverse=True)
        return bool(new)

    def text(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, HIDDEN)
        text = _SHAPES.sub(HIDDEN, text)
        for name, value in _ASSIGNMENT.findall(text):
            if len(value) >= _SHORTEST and not _CODE.match(value) and _is_secret(name, value):
                text = text.replace(value, HIDDEN)
        return text

    def everywhere(self, value: Any) -> Any:
        """In every text among plain values, however nested."""
        if isinstance(value, Mapping):
            return {name: self.everywhere(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.everywhere, value))
        return self.text(value) if isinstance(value, str) else value

    def command(self, arguments: Sequence[str]) -> tuple[str, ...]:
        found = [_PARAMETER.fullmatch(argument) for argument in arguments]
        self.learn((each[2], each[3]) for each in found if each)
        return tuple(
            f"{each[1]}{each[2]}={HIDDEN}"
            if each and _is_secret(each[2], each[3])
            else self.text(argument)
            for argument, each in zip(arguments, found, strict=True)
        )

    def series(self, series: Series) -> Series:
        self.learn((series.params or {}).items())
        params = series.params and {
            name: HIDDEN if _is_secret(name, value) else self.everywhere(value)
            for name, value in series.params.items()
        }
        limit = series.limit
        return replace(
            series,
            workload=self.everywhere(series.workload),
            background=self.everywhere(series.background),
            params=params,
            points=tuple(
                replace(point, error=self.text(point.error)) if point.error else point
                for point in series.points
            ),
            limit=limit
            and replace(limit, evidence=self.text(limit.evidence), advice=self.text(limit.advice)),
        )


def _is_secret(name: str, value: object) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or not isinstance(value, str) or words[-1] in _NOT_THE_SECRET_ITSELF:
        return False
    if _ALWAYS_SECRET.search("".join(words)):
        return value.lower() not in ("", "none", "true", "false")
    if _PLAIN_VALUE.fullmatch(value):
        return False
    if words[-1] in _SECRET_WORDS and not _KINDS_OF_TEXT_TOKEN.intersection(words):
        return True
    if words[-1] == "key" and _KINDS_OF_KEY.intersection(words):
        return True
    return bool({"key", "token", "sig"}.intersection(words) and _LOOKS_RANDOM.fullmatch(value))
