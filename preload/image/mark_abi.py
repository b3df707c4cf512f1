#!/usr/bin/env python3
"""usage: mark_abi.py INPUT OUTPUT

Copies the library with two changes for which linkers have no option.

- It gets the ELF ABI version that glibc 2.28 introduced. An older loader passes over such a file, whereas a
  symbol version that it lacks would end the program.
- It no longer names glibc's loader as a dependency. That is always there under glibc, and never under musl.
"""

import shutil
import struct
import sys
from pathlib import Path

EI_OSABI, ELFOSABI_GNU = 7, 3
E_MACHINE, EM_X86_64, EM_AARCH64 = 18, 62, 183
E_SHOFF, E_SHNUM = 40, 60
SHT_DYNAMIC, DT_NEEDED = 6, 1
SECTION, ENTRY = struct.Struct("<4xI16xQQI20x"), struct.Struct("<QQ")
#: The place of ABSOLUTE among the "libc ABIs" that libc.so.6 prints when it is run.
ABI_VERSIONS = {EM_X86_64: 3, EM_AARCH64: 2}


def drop_loader(library: bytearray) -> None:
    (first,) = struct.unpack_from("<Q", library, E_SHOFF)
    (count,) = struct.unpack_from("<H", library, E_SHNUM)
    sections = list(SECTION.iter_unpack(library[first:first + count * SECTION.size]))
    _, start, size, link = next(section for section in sections if section[0] == SHT_DYNAMIC)
    names = sections[link][1]
    kept = b"".join(ENTRY.pack(tag, value) for tag, value in ENTRY.iter_unpack(library[start:start + size])
                    if tag != DT_NEEDED or not library.startswith(b"ld-linux", names + value))
    library[start:start + size] = kept.ljust(size, b"\0")


def main(source: str, target: str) -> None:
    library = bytearray(Path(source).read_bytes())
    (machine,) = struct.unpack_from("<H", library, E_MACHINE)
    library[EI_OSABI:EI_OSABI + 2] = bytes([ELFOSABI_GNU, ABI_VERSIONS[machine]])
    drop_loader(library)
    Path(target).write_bytes(library)
    shutil.copymode(source, target)


if __name__ == "__main__":
    main(*sys.argv[1:])
