"""old_kernel.py PROGRAM…: runs it with SO_NETNS_COOKIE unknown, as it is before Linux 5.14."""

import ctypes
import errno
import os
import platform
import struct
import sys

GETSOCKOPT = {"x86_64": 55, "aarch64": 209}[platform.machine()]
SO_NETNS_COOKIE = 71
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
CALL_NUMBER, THIRD_ARGUMENT = 0, 32
FAIL_WITH, ALLOW = 0x50000, 0x7fff0000
NO_NEW_PRIVILEGES, SET_SECCOMP, WITH_FILTER = 38, 22, 2
FILTER = [(LOAD, 0, 0, CALL_NUMBER), (JUMP_IF_EQUAL, 0, 3, GETSOCKOPT),
          (LOAD, 0, 0, THIRD_ARGUMENT), (JUMP_IF_EQUAL, 0, 1, SO_NETNS_COOKIE),
          (RETURN, 0, 0, FAIL_WITH | errno.ENOPROTOOPT), (RETURN, 0, 0, ALLOW)]

libc = ctypes.CDLL(None)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in FILTER))
libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
assert libc.prctl(SET_SECCOMP, WITH_FILTER, struct.pack("HP", len(FILTER), ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
