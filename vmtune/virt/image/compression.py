"""The compressions that kernels and their modules come in."""

import lzma
import shutil
import subprocess
import zlib

_PROGRAMS = {b"\x02\x21\x4c\x18": "lz4", b"\x28\xb5\x2f\xfd": "zstd"}


class CannotUnpack(Exception):
    """The argument says why."""


def decompress(data: bytes) -> bytes:
    try:
        if data.startswith(b"\x1f\x8b"):
            return zlib.decompressobj(wbits=31).decompress(data)
        if data.startswith(b"\xfd7zXZ"):
            return lzma.LZMADecompressor().decompress(data)
    except (zlib.error, lzma.LZMAError) as error:
        raise CannotUnpack(f"it is damaged ({error})") from None
    program = _PROGRAMS.get(data[:4])
    if program is None:
        raise CannotUnpack("its compression is unknown")
    if not shutil.which(program):
        raise CannotUnpack(f"that takes the program {program}, which is not installed")
    done = subprocess.run([program, "-dc"], input=data, capture_output=True, check=False)
    if done.returncode:
        raise CannotUnpack(f"{program} finds it damaged")
    return done.stdout
