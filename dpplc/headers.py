"""Where a C compiler finds the header of `dpplc.capi`."""

from pathlib import Path


def get_include() -> str:
    """Return the folder of ``dpplc.h``, which an extension that cimports `dpplc.capi` needs.

    Examples
    --------
    ``Extension("mine", ["mine.pyx"], include_dirs=[dpplc.get_include()])``
    """
    return str(Path(__file__).with_name("include"))
