"""A plain TCP server at 192.0.2.129, behind a TUN device, that repeats a SYN's options in its SYN-ACK.

It echoes one connection, and prints the bytes that it got.
"""

import fcntl
import os
import struct
import subprocess

FIN, SYN, ACK = 0x01, 0x02, 0x10
TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


def checksum(data):
    total = sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + bytes(len(data) % 2))) % 0xFFFF
    return struct.pack("!H", 0xFFFF - total if total else 0)


def reply(request, sequence, acknowledged, flags, options, data):
    addresses = request[16:20] + request[12:16]
    fields = struct.pack("!IIBBH", sequence, acknowledged % 2**32, (20 + len(options)) << 2, flags, 65535)
    head, tail = request[22:24] + request[20:22] + fields, bytes(2) + options + data
    length = len(head) + 2 + len(tail)
    segment = head + checksum(addresses + struct.pack("!HH", 6, length) + head + tail) + tail
    start = struct.pack("!BBHIBB", 0x45, 0, 20 + length, 0, 64, 6)
    return start + checksum(start + addresses) + addresses + segment


device = os.open("/dev/net/tun", os.O_RDWR)
fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", b"mirror", TUN_WITHOUT_HEADER))
subprocess.run(["sh", "-ec", "ip address add 192.0.2.130/30 dev mirror; ip link set mirror up"], check=True)
print("ready", flush=True)
stream = b""
flags = 0
while not flags & FIN:
    packet = os.read(device, 65536)
    if packet[0] != 0x45 or packet[9] != 6:
        continue
    sequence, offset, flags = struct.unpack_from("!I4xBB", packet, 24)
    options, data = packet[40:20 + (offset >> 2)], packet[20 + (offset >> 2):]
    if flags & SYN:
        assert b"\xe2\xd4\xc3\xd9" in options
        smc_option = options[options.index(b"\xe2\xd4\xc3\xd9") - 2:][:8]
        os.write(device, reply(packet, 0, sequence + 1, SYN | ACK, smc_option, b""))
    elif data or flags & FIN:
        os.write(device, reply(packet, 1 + len(stream), sequence + len(data) + (flags & FIN),
                               ACK | flags & FIN, b"", data))
        stream += data
print(stream, flush=True)
