"""Follows docs/systemd.md under real systemd, in a guest, with the package and Debian's own units."""

import re

from support.lab.guest import Guest
from support.packaging import build_package
from support.paths import ROOT
from support.waiting import wait_until

SIZE = 40_000_000
#: Each moves SIZE bytes, and prints that number.
CLIENTS = {
    "redis-server": "redis-cli set key $(printf %010000d 0) >/dev/null; "
                    "smc_run redis-cli -r 4000 get key | tr -cd 0 | wc -c",
    "nginx": "printf %0100000d 0 >/var/www/html/page; "
             "smc_run curl -s 'http://127.0.0.1/page?[1-400]' | wc -c",
    "postgresql": """su postgres -c "psql -qc \\"alter user postgres password 'lab'\\"" 2>/dev/null; """
                  """yes "select repeat('0', 10000);" | head -n 4000 | PGPASSWORD=lab PGSSLMODE=disable """
                  "smc_run /usr/lib/postgresql/15/bin/psql -At -h 127.0.0.1 -U postgres | tr -cd 0 | wc -c",
}


def follow_manual(guest: Guest) -> None:
    manual = (ROOT / "docs/systemd.md").read_text()
    drop_in, postgres = re.findall(r"```sh\n(.*?)```", manual, re.S)
    option, = re.findall(r"`(systemctl enable[^`]*)`", manual)
    package = build_package(guest.directory)
    # It is the first process of a PID namespace, since the guest's agent has to go on.
    boot = guest.start(["unshare", "--pid", "--fork", "--mount-proc", "env", "-i", "container=lab",
                        "/lib/systemd/systemd", "--unit=basic.target"])
    init = wait_until(lambda: guest.sh(f"cat /proc/{boot.pid}/task/*/children").strip(), "systemd")

    def sh(script: str) -> str:
        return guest.run(["nsenter", "--target", init, "--pid", "--mount", "sh", "-ec", script],
                         timeout=600).stdout

    sh("until systemctl --quiet is-active basic.target 2>/dev/null; do sleep 1; done")
    sh(f"rm -f /usr/sbin/policy-rc.d; dpkg --install {package}")
    for unit, client in CLIENTS.items():
        sh(postgres if unit == "postgresql" else drop_in.replace("redis-server", unit))
        before = guest.wire_bytes("lo")
        assert int(sh(f"export SMC_RUNDIR=/run/usersmc; {client}")) == SIZE
        # Loopback counts each byte twice.
        share = 1 - (guest.wire_bytes("lo") - before) / (2 * SIZE)
        print(f"{unit}: {share:.1%} on lanes", flush=True)
        assert share > 0.9, sh("SMC_RUNDIR=/run/usersmc smcd stats")
    print(sh(f"{option}; systemctl is-active usersmc-option; smc_option status"), end="")
