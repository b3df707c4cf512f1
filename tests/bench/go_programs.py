"""Work done by a static Go program at both ends. Each function is one run, and returns its figures."""

from bench.rig import Figures, Rig, fresh_port
from go import building

BLOCK = 128 << 10


def _rate(rig: Rig, server: list[str], client: str, connections: int, **options: bool) -> float:
    port = fresh_port()
    rig.serve([building.program(), server[0], f":{port}", *server[1:]], port)
    argv = [building.program(), client, f"{rig.address}:{port}", connections, rig.seconds]
    return float(rig.run(argv, **options).json()["rate"])


def ping_pong(rig: Rig, connections: int) -> Figures:
    return {"rate": _rate(rig, ["echo"], "ping", connections)}


def plain_client(rig: Rig) -> Figures:
    return {"rate": _rate(rig, ["echo"], "ping", 1, smc=False)}


def http(rig: Rig, connections: int) -> Figures:
    return {"rate": _rate(rig, ["objects"], "get", connections)}


def bulk(rig: Rig) -> Figures:
    return {"gbits": _rate(rig, ["echo", "discard"], "bulk", 1) * BLOCK * 8 / 1e9}
