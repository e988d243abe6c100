"""``Names``: the map from each original word to its pseudonym, and the file that keeps it.

A name is renamed word by word, so ``node1.example.org`` still begins with ``node1``. One word has
one pseudonym, whatever it names, since a hook's ``"alice"`` does not say what it is.
"""

import ast
import os
import random
import re
import string
from collections.abc import Callable
from pathlib import Path

from ptl.lib.formats.text import decode
from ptl.utils.snapshot.folder import create_private
from ptl.utils.snapshot.obfuscation.vocabulary import FIXED, is_pbs_word

# The first letter of a pseudonym says where its word was first met.
USER, GROUP, HOST, PROJECT, ACCOUNT, JOB, QUEUE, RESOURCE, OTHER = "ughpajqrx"

_LETTER = r"[^\x00-\x2f:-@\[-^`{-\x7f]"
#: All but ASCII's blanks and punctuation; with ``_``, and with ``-`` inside.
WORD = re.compile(rf"{_LETTER}+(?:-+{_LETTER}+)*")
IPV4 = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
_HEADING = "Attributes Obfuscated:\n"
_RANDOM = random.SystemRandom()
#: No word can be spelt with these between digits.
_CONSONANTS = "bcdfghjkmnpqrstvwxz"


class Names:
    """Gives pseudonyms. They are random, so that only the map leads back."""

    def __init__(self) -> None:
        self._map: dict[str, str] = {}
        self._taken: set[str] = set()
        #: The words that have been met as a name, other than a job's or one in a hook.
        self.named: set[str] = set()
        #: Those among them that are part of a host's name, in lower case.
        self.hosts: set[str] = set()
        #: Those that have been met in a job's name.
        self.jobs: set[str] = set()

    def _get(self, word: str, invent: Callable[[], str]) -> str:
        while word not in self._map:
            if (made := invent()) not in self._taken and made not in self._map:
                self._map[word] = made
                self._taken.add(made)
        return self._map[word]

    def pseudonym(self, word: str, first: str = OTHER) -> str:
        """Return what stands for a word. A new one begins with ``first``."""

        def invent() -> str:
            return first + "".join(map(_RANDOM.choice, (string.digits, _CONSONANTS) * 3))

        return self._map.get(word) or self._get(word, invent)

    def word(self, word: str, kind: str) -> str:
        """Rename one word of a name."""
        if word in FIXED:
            return word
        (self.jobs if kind == JOB else self.named).add(word)
        return self.pseudonym(word, kind)

    def name(self, text: str, kind: str) -> str:
        """Rename every word, even one that is a number or that PBS also uses."""
        return WORD.sub(lambda found: self.word(found[0], kind), text)

    def label(self, text: str, kind: str = OTHER) -> str:
        """Rename every word but PBS's own: for queues, resources, hooks and the like."""
        return WORD.sub(lambda f: f[0] if is_pbs_word(f[0]) else self.word(f[0], kind), text)

    def address(self, text: str) -> str:
        """Return an IPv4 address that no network uses, in place of this one."""
        if text == "127.0.0.1":
            return text
        return self._get(text, lambda: ".".join(map(str, [240, *_RANDOM.randbytes(3)])))

    def host(self, text: str) -> str:
        """Rename a host or a vnode, in any letter case. A port or an index stays."""
        name, rest = re.fullmatch(r"(?s)(.*?)((?:\[\d+\])*(?::\d+)?)", text).groups()  # type: ignore[union-attr]
        if IPV4.fullmatch(name):
            return self.address(name) + rest
        if ":" in name:  # An IPv6 address has no port.
            name, rest = text, ""
        self.hosts.update(WORD.findall(name.lower()))
        return self.name(name.lower(), HOST) + rest

    def load(self, path: Path) -> None:
        """Go on with the pseudonyms in a map, if there is one. Raises ``ValueError``."""
        text = decode(path.read_bytes()).removeprefix("\ufeff") if path.exists() else ""
        if not text.strip():
            return
        try:
            pairs = ast.literal_eval(text[text.index("{") : text.rindex("}") + 1])
            sound = all(isinstance(old, str) and isinstance(new, str) for old, new in pairs.items())
        except (ValueError, SyntaxError, AttributeError, TypeError):
            sound = False
        if not sound or not text.startswith(_HEADING.strip()):
            raise ValueError(f"{path} exists, and is not a map of names: name another with --map")
        if len(set(pairs.values())) < len(pairs):
            raise ValueError(f"{path} gives two names the same pseudonym")
        self._map |= pairs
        self._taken.update(pairs.values())

    def save(self, path: Path) -> None:
        """Write the map, so that only its owner can read it."""
        pairs = ",\n ".join(f"{old!r}: {new!r}" for old, new in sorted(self._map.items()))
        draft = path.with_name(f"{path.name}.{os.getpid()}")
        with open(create_private(draft), "w", encoding="utf-8") as file:
            file.write(f"{_HEADING}{{{pairs}}}\n")
        draft.replace(path)
