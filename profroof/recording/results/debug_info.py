"""Fetches the debug information that busy binaries lack, and says why any is still missing."""

import os
from collections import defaultdict
from collections.abc import Mapping

from profroof.data import units
from profroof.data.run import STUBS, Scope
from profroof.host.binary.symbols import Binary, Symbols, as_text

_BUSY_SHARE = 0.02


class DebugInformation:
    def __init__(self, shares: Mapping[Scope, float], symbols: Symbols) -> None:
        """Takes each function's share of the program."""
        busy: defaultdict[str, float] = defaultdict(float)
        self._nameless: defaultdict[str, float] = defaultdict(float)
        for scope, share in shares.items():
            if symbols.binary(path := scope.object_file or "").identity and scope.name != STUBS:
                busy[path] += share
                self._nameless[path] += share * is_nameless(scope)
        self._binaries = [symbols.binary(path) for path in sorted(busy) if busy[path] >= _BUSY_SHARE]
        self._of_servers = ", or set DEBUGINFOD_URLS to your distribution's server"
        self.fetched: list[Binary] = []

    def fetch(self) -> None:
        """Nothing leaves this computer unless the user has named servers."""
        setting = os.environ.get("DEBUGINFOD_URLS", "").strip()
        if not setting or not any(map(_lacking, self._binaries)):
            return
        from profroof.host.binary.debuginfod import Client

        client = Client(setting)
        for binary in self._binaries:
            asked = set()
            # Whether dwz's file is needed shows only in the first.
            while (build_id := _lacking(binary)) and build_id not in asked and client.download(build_id):
                asked.add(build_id)
                binary.look_again()
                self.fetched.append(binary)
        self._of_servers = f"; the servers in DEBUGINFOD_URLS {client.failure}"

    def notes(self) -> list[str]:
        """One for each cause."""
        lacking: defaultdict[str, list[str]] = defaultdict(list)
        for binary in self._binaries:
            if cause := self._cause(binary):
                lacking[cause].append(_name(binary.path))
        return [cause.replace("{}", units.listed(names), 1) for cause, names in lacking.items()]

    def _cause(self, binary: Binary) -> str | None:
        found, foreign = binary.debug
        has_names = self._nameless[binary.path] < _BUSY_SHARE or binary in self.fetched
        if has_names and not binary.is_own:  # Its lines are not the user's to change.
            return None
        start = f"There are no {'source lines' if has_names else 'names or source lines'} for {{}}"
        if binary.shared and not binary.shared.found and found and found.code.shared_link:
            shared = _name(found.code.shared_link[0])
            return f"{start}: {shared}, which dwz made of it, is missing or of another build. Put it back."
        if binary.lines:
            split = (
                "Inlined calls are not known for {}: its .dwo files are not where the compiler wrote them."
            )
            return f"{split} Put them back, or build without -gsplit-dwarf." * binary.lines.lacks_split_units
        if foreign:
            return f"{start}: {_name(foreign)} is of another build. Make it again from this one."
        if not binary.is_own:
            return f"{start}: install the debug package{self._of_servers}."
        if binary.code.debug_link and not found:
            return f"{start}: put {_name(binary.code.debug_link[0])} in the same folder."
        return f"{start}: build with -g{'' if has_names else ', and do not strip'}. It changes no code."


def is_nameless(function: Scope) -> bool:
    name = os.path.basename(function.object_file or "")
    return function.name in (f"[{name}]", f"{name}+{function.address or 0:#x}")


def _lacking(binary: Binary) -> bytes | None:
    """The build id of the file that it needs next."""
    found, shared = binary.debug.found, binary.shared
    if not found or not found.code.has_debug_lines:
        return binary.code.build_id
    return found.code.shared_link[1] if shared and not shared.found and found.code.shared_link else None


def _name(path: str) -> str:
    return as_text(os.path.basename(path))
