"""The reader behind `opwheel inspect`, on damaged archives and on any code."""

import contextlib
import io
import random
import re
import zipfile

from opwheel._base.model_files import UnreadableModel, uses_of_ops

MEMBERS = {
    "model/code/__torch__.py": b'x = ops.in_script.op(y, "ops.quoted.op(")\n',
    "model/models/model.json": b'{"target": "torch.ops.in_graph.op.default", "inputs": []}',
    "model/data/aotinductor/model/a.cpp": b'torch_call_dispatcher("compiled::op", "")',
}
MARKS = {"model/data.pkl": b"", "model/constants.pkl": b""}
NAMED = {"in_script::op", "in_graph::op", "compiled::op"}
FIELDS = [b"\0" * 4, b"\xff" * 2, b"\xff" * 4, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x01\0\x08\0"]
FIELDS += [b"PK\x01\x02", b"PK\x03\x04", b"PK\x05\x06", b"PK\x06\x06", b"PK\x06\x07", b"up\x05\0"]


def named_ops(path):
    return {use.name for use in uses_of_ops(path)}


def packed(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, code in {**MARKS, **members}.items():
            member = zipfile.ZipInfo(name)
            member.compress_type = random.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
            with archive.open(member, "w", force_zip64=random.random() < 0.5) as file:
                file.write(code)
    return content.getvalue()


def damaged(content):
    for _ in range(random.choice([1, 1, 2, 4])):
        at, source = random.randrange(len(content) + 1), random.randrange(len(content) + 1)
        new = random.choice([*FIELDS, *[random.randbytes(1)] * 8, content[source : source + 50]])
        dropped = random.choice([*[len(new)] * 6, 0, random.randrange(100)])
        content = content[:at] + new + content[at + dropped :]
    return content


def test_a_damaged_archive_is_refused_or_names_nothing_false(seeds, tmp_path, monkeypatch):
    path, refusals = tmp_path / "model.pt", 0
    for seed in seeds:
        random.seed(seed)
        print(f"seed {seed}")
        with monkeypatch.context() as patch:
            # The directory of a small archive then has the form for large ones.
            patch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", random.choice([1, 100]))
            content = packed(MEMBERS)
        path.write_bytes(content)
        assert named_ops(path) == NAMED
        for _ in range(20):
            path.write_bytes(damaged(content))
            try:
                assert named_ops(path) <= NAMED
            except UnreadableModel as error:
                assert str(error).startswith(f"{path} ") and "\n" not in str(error)
                refusals += 1
    assert refusals


def test_any_code_gives_only_names_that_are_safe_to_print(seeds, tmp_path):
    path, found = tmp_path / "model.pt", set()
    for seed in seeds:
        random.seed(seed)
        for name, code in MEMBERS.items():
            code = b"[%s]" % b",".join([code] * 3) if name.endswith(".json") else code * 3
            path.write_bytes(packed({**MEMBERS, name: damaged(code)}))
            with contextlib.suppress(UnreadableModel):
                found |= named_ops(path)
    assert found >= NAMED
    assert all(re.fullmatch(r"\w+::\w+", name, re.ASCII) for name in found)
