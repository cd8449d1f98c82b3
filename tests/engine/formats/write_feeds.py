"""Wrote `feeds-1.json.xz`: paging tenants with a snapshot and a journal. It runs in a checkout of commit 9790024."""

import lzma
import sys

import msgspec

from tests.support import workloads
from tests.support.driving import Driver, control

SETTINGS = {"whole": {"cache_size": 30}, "sampled": {"cache_size": 300, "shadow_size": 100}}

if __name__ == "__main__":
    driver, later = Driver(), []
    for tenant, settings in SETTINGS.items():
        size = settings["cache_size"]
        driver.send(control("configure", tenant, settings={"task": "paging", **settings}))
        trace = workloads.phases(size, 4500 + 30 * size).tolist()
        for start in range(0, len(trace), 1013):
            event = {"tenant": tenant, "id": start, "pages": trace[start : start + 1013]}
            (driver.send if start < len(trace) - 2500 else later.append)(event)
    entries, policies = list(driver.store.entries.items()), {name: driver.engine.policy(name) for name in SETTINGS}
    driver.send(*later)
    fixture = {"entries": entries, "policies": policies, "events": later, "final": driver.regret}
    with lzma.open(sys.argv[1], "wb") as file:
        file.write(msgspec.json.encode(fixture))
