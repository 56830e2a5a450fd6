"""PyInstaller's hook."""

from PyInstaller import isolated

from opwheel._base.drop_ins import RELEASES
from opwheel._pyinstaller import modules


def _files() -> object:
    from opwheel._pyinstaller import files

    return files()


# In another process, since it imports torch.
binaries, datas = isolated.call(_files)
hiddenimports = modules()
excludedimports = ["pytest"]
# TorchScript reads the source, stand-ins are run from their files, and a drop-in is told by its.
module_collection_mode = dict.fromkeys(["opwheel", *RELEASES], "py")
