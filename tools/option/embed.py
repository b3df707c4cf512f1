#!/usr/bin/env python3
"""embed.py OBJECT OUTPUT: writes the C++ definition of bpf_object_file()."""
import sys
from pathlib import Path

source, output = (Path(name) for name in sys.argv[1:])
numbers = ",".join(str(byte) for byte in source.read_bytes())
output.write_text(f"""#include "tools/option/programs.hpp"
std::span<const unsigned char> usersmc::option::bpf_object_file() {{
    alignas(8) static const unsigned char bytes[] = {{{numbers}}};
    return bytes;
}}
""")
