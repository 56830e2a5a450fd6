"""Checks that opwheel defines each schema of a file, one a line, as upstream registers them.

Types and defaults must be equal, and so must the names that upstream does not leave as _0, _1, ...
Where upstream gives no result, any will do, since its callers pass over it.
"""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path
from typing import Any

import torch

import opwheel
from opwheel._base.op_table import namespace_of
from opwheel._torch.aliases import package_of
from opwheel._torch.table import find_op


def outline(schema: Any, names_from: Any) -> list[object]:
    arguments = [
        (str(own.type), own.default_value, "" if re.fullmatch(r"_\d+", other.name) else own.name)
        for own, other in zip(schema.arguments, names_from.arguments)
    ]
    results = [str(each.type) for each in schema.returns if names_from.returns]
    return [len(schema.arguments), arguments, results]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    lines = parser.parse_args().file.read_text().splitlines()
    wanted = [torch._C.parse_schema(line) for line in lines if line and not line.startswith("#")]
    # An installed package would keep its names.
    sys.modules.update({package_of(namespace_of(each.name)): None for each in wanted})  # type: ignore[misc]
    opwheel.load()
    faults = 0
    for schema in wanted:
        op = find_op(schema.name)
        if op is None or outline(op.default._schema, schema) != outline(schema, schema):
            print(f"FAIL {schema}\n  is {op and op.default._schema}")
            faults += 1
    print(f"{len(wanted) - faults} of {len(wanted)} schemas match")
    return 1 if faults or not wanted else 0


if __name__ == "__main__":
    sys.exit(main())
