"""Splits MAD-X files into statements, with the files that they call read in, so that MAD-X needs no files."""

import re
from collections.abc import Generator, Iterable
from pathlib import Path

from caveat.aperture.study.error_tables import read_text

QUOTED = r""""[^"\n]*"|'[^'\n]*'"""
COMMENT = re.compile(rf"({QUOTED})|/\*.*?\*/|(?:!|//)[^\n]*", re.DOTALL)
PIECE = re.compile(rf"((?:{QUOTED}|[^;{{}}])*+)([;{{}}]|\Z)")
COMMAND = re.compile(r"(?:[\w.]+ ?: ?)?([\w.]++)(?! ?(?::|=|\())")
FILE = re.compile(rf", ?file ?= ?({QUOTED}|[^, ]+)", re.IGNORECASE)
CALL = re.compile(r"call[\s,/!]", re.IGNORECASE)
CALLED = re.compile(rf"call[, ]+(?:file ?= ?)?({QUOTED}|[^, ]+)", re.IGNORECASE)
LINE = re.compile(r"(?:^|[;{}])([\w.]+) ?: ?line ?=", re.IGNORECASE)
ENDINGS = ("return", "stop", "exit", "quit")
OUTSIDE = ("system", "chdir", "removefile", "renamefile", "copyfile")


class Script:
    """A statement that is not allowed sets a variable in its place, so it matters only if it is reached."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.called: list[Path] = []
        self.refusals: dict[str, str] = {}
        """The message for each such variable."""
        self.statements = [each for path in files for each in self._read([path])]
        """Each is the name of its file and its text. A block in braces stays whole."""

    @property
    def lines(self) -> list[str]:
        """The names that LINE statements define."""
        found = (name.lower() for _, text in self.statements for name in LINE.findall(text))
        return list(dict.fromkeys(found))

    def reads(self, name: str) -> bool:
        """Whether the name stands anywhere in an expression."""
        used = re.compile(rf"=[^;]*?(?<![\w.>]){re.escape(name)}(?![\w.]| ?[:=(])", re.IGNORECASE)
        valid = re.fullmatch(r"[\w.]+", name)
        return bool(valid) and any(name in text.lower() and used.search(text) for _, text in self.statements)

    def _read(self, chain: list[Path], in_block: bool = False) -> Generator[tuple[str, str], None, bool]:
        """Reads the last of `chain`, which the others have called. Gives whether it stops them too."""
        path, held, depth = chain[-1], "", 0
        for text, end in PIECE.findall(COMMENT.sub(lambda found: found[1] or " ", read_text(path))):
            text = " ".join(text.split())
            command = found[1].lower() if (found := COMMAND.match(text)) else ""
            if not depth and held and command in ("call", *ENDINGS):
                yield path.name, held
                held = ""
            if not depth and (command == "return" or (command in ENDINGS and not in_block)):
                return command != "return"
            if command == "call" and (called := _called(text, chain)):
                self.called.append(called)
                inner = self._read([*chain, called], in_block or depth > 0)
                if depth:
                    held += "".join(each for _, each in inner) + end.strip(";")
                elif (yield from inner):
                    return True
            elif reason := _objection(command, text):
                flag = f"caveat.refused.{len(self.refusals)}"
                self.refusals[flag] = f"{reason}; got `{text:.80}` in {path.name}."
                held += f"{flag} = 1{end}"
            elif command in ("twiss", "survey"):
                held += FILE.sub("", text) + end
            else:
                # `assign` would only send MAD-X's messages elsewhere.
                held += ("" if command == "assign" else text) + end
            depth += (end == "{") - (end == "}")
            if not end or (end == ";" and not depth):
                if held.strip(";"):
                    yield path.name, held.removesuffix(";") + ";"
                held = ""
        return False


def is_json(path: Path) -> bool:
    return read_text(path).lstrip().startswith("{")


def called_files(files: list[Path]) -> list[Path]:
    calls = not any(map(is_json, files)) and any(CALL.search(read_text(path)) for path in files)
    return Script(files).called if calls else []


def _called(text: str, chain: list[Path]) -> Path | None:
    """As if MAD-X ran in the folder of the file that the study names."""
    if not (found := CALLED.match(text)):
        return None
    path = (chain[0].parent / found[1].strip("\"'")).resolve()
    return path if path.is_file() and path not in chain else None


def _objection(command: str, text: str) -> str:
    if command == "call":
        return "A called file must exist, as seen from the folder of lattice.files, and must not call itself"
    if command in OUTSIDE or (FILE.search(text) and command not in ("twiss", "survey")):
        return "A lattice file must not run programs, or use files other than by `call`"
    if command == "return":
        return "`return` must stand outside any block in braces"
    if command in ENDINGS:
        return "A lattice file must not stop MAD-X from inside a block in braces"
    if command == "use" and re.search(r", ?range ?=(?! ?#s/#e)", text, re.IGNORECASE):
        return "The ring must be a whole sequence"
    return ""
