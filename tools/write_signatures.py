"""Writes the installed library's signatures into the package, and the page that lists them."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from typing import Any, cast

from opwheel._base.op_table import Signature, Table
from opwheel._torch.loader import load_ops
from tools import ROOT
from tools.host_packages.reference import PAGE, reference_page
from tools.host_packages.typed_ops import typed_ops

# The checkout's, where the installed package has a copy.
SIGNATURES = ROOT / "python/opwheel/signatures.json"


def signatures_in(table: Table) -> list[Signature]:
    entries: list[Any] = sorted([*table["ops"], *table["aliases"]], key=lambda each: each["name"])
    return [cast(Signature, {key: x[key] for key in Signature.__annotations__}) for x in entries]


def _still_serves(old: Signature, new: Signature) -> bool:
    """It may gain arguments with defaults."""
    count = len(old["arguments"])
    kept = new["arguments"][:count] == old["arguments"] and new["results"] == old["results"]
    return kept and all("default" in each for each in new["arguments"][count:])


def broken(recorded: list[Signature], present: list[Signature]) -> Iterator[str]:
    """The recorded schemas by which a program or a stored model could no longer call."""
    by_name = {each["name"]: each for each in present}
    for old in recorded:
        if old["name"] not in by_name or not _still_serves(old, by_name[old["name"]]):
            yield old["schema"]


def main() -> None:
    present = signatures_in(load_ops().table)
    if lost := "\n".join(broken(json.loads(SIGNATURES.read_text()), present)):
        sys.exit(
            f"These are gone or changed, which breaks programs and stored models:\n{lost}\n"
            f"If one was never released, take its line out of {SIGNATURES.relative_to(ROOT)}."
        )
    page = reference_page(typed_ops(present))
    text = "[\n" + ",\n".join(map(json.dumps, present)) + "\n]\n"
    SIGNATURES.write_text(text)
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
