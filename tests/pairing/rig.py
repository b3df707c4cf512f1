"""Starts the ends of tests/pairing's program, on hosts or in a guest's namespaces."""

from typing import Any

from support.paths import helper
from support.process import Process
from support.waiting import wait_until

PORT = 7000
PAIRS = 400


def command(test: str, end: str, **arguments: object) -> list[object]:
    words: dict[str, object] = {"test": test, "end": end, **arguments}
    return [helper("sequences/pairing"), *(f"{name}={value}" for name, value in words.items())]


def set_tcp(host: Any, **settings: int) -> None:
    """These belong to the namespace."""
    host.run(["sh", "-ec", "\n".join(f"echo {value} >/proc/sys/net/ipv4/tcp_{name}"
                                     for name, value in settings.items())])


def translate(host: Any, hook: str, alias: str, address: str) -> None:
    """`alias` becomes `address`, and the port after the server's becomes the server's."""
    family = "ip6" if ":" in address else "ip"
    host.run(["nft", "-f", "-"], stdin=f"""table {family} twins {{
        chain translate {{
            type nat hook {hook} priority -100
            {family} daddr {alias} tcp dport {PORT} dnat to {address}
            tcp dport {PORT + 1} dnat to :{PORT}
        }}
    }}""")


def check_twins(client_host: Any, server_host: Any, timeout: float, **arguments: object) -> dict[str, int]:
    """No stream crosses, and the connections that nothing has touched get lanes. Returns the counts."""
    options = {"smc": True, "env": {"SMC_LOG": "error"}}
    server: Process = server_host.serve(command("twins", "server", **arguments), PORT, **options)
    client: Process = client_host.start(command("twins", "client", pairs=PAIRS, **arguments), **options)
    wait_until(lambda: client.returncode is not None or server.returncode, "the twins to end", timeout)
    complaints = client.stderr + server.stderr
    assert "crossed" not in complaints, complaints
    counts: dict[str, int] = client.wait().json()
    server.wait()
    assert counts["direct"] == counts["translated"] == PAIRS, counts
    # The half that came second lost their ports to their twins, and a few more to another's new port.
    assert 0.4 * PAIRS <= counts["unchanged"] <= 0.5 * PAIRS, counts
    assert counts["lanes"] >= 0.9 * counts["unchanged"], counts
    return counts
