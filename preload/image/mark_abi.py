#!/usr/bin/env python3
"""usage: mark_abi.py INPUT OUTPUT

Copies the library with the ELF ABI version that glibc 2.28 introduced, for which linkers have no option.
An older loader passes over such a file, whereas a symbol version that it lacks would end the program.
"""

import shutil
import sys

EI_OSABI, ELFOSABI_GNU = 7, 3
E_MACHINE, EM_X86_64, EM_AARCH64 = 18, 62, 183
#: The place of ABSOLUTE among the "libc ABIs" that libc.so.6 prints when it is run.
ABI_VERSIONS = {EM_X86_64: 3, EM_AARCH64: 2}


def main(source: str, target: str) -> None:
    shutil.copy(source, target)
    with open(target, "r+b") as library:
        library.seek(E_MACHINE)
        machine = int.from_bytes(library.read(2), "little")
        library.seek(EI_OSABI)
        library.write(bytes([ELFOSABI_GNU, ABI_VERSIONS[machine]]))


if __name__ == "__main__":
    main(*sys.argv[1:])
