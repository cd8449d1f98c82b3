"""Importing this loads all that a worker of the fault run needs, kernels included."""

import tomllib

import hedgerow.agent
import hedgerow.cli.serve
import hedgerow.runtime.kafka.worker  # noqa: F401
from hedgerow.runtime.kafka import partitioner
from hedgerow.runtime.kafka.internals import batch_writer
from tests.faults.traffic import FAMILIES, SETTINGS
from tests.support.driving import Driver, label, question

driver = Driver(**tomllib.loads(SETTINGS))
driver.engine.warm_up()
partitioner.load_kernels()
batch_writer.load_kernel()
for family in FAMILIES:
    tenant = f"{family}-0"
    driver.send(
        question(1, tenant=tenant), label(1, tenant=tenant), {"tenant": tenant, "id": 2, "pages": [1], "sizes": [1]}
    )
driver.send(question(3, tenant="panel-1", series="s"), label(3, tenant="panel-1"))
driver.send(question(3, {"a": {"0.1": 0, "0.5": 1, "0.9": 2}}, tenant="quantiles-1"), label(3, tenant="quantiles-1"))
driver.send(question(3, tenant="routed-1", features={"x": 1}), {"tenant": "routed-1", "id": 3, "reward": 1})
