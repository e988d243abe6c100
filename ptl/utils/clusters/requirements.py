"""What a test may ask of a cluster, and whether a cluster gives it."""

from typing import Any

#: Every key of ``@requirements``, with its default. ``None`` means "either".
REQUIREMENTS_INFO: dict[str, Any] = {
    "num_servers": 1,
    "num_moms": 1,
    "num_comms": 1,
    "num_clients": 1,
    "min_mom_ram": 0.128,
    "min_mom_disk": 1,
    "min_server_ram": 0.128,
    "min_server_disk": 1,
    "mom_on_server": False,
    "no_mom_on_server": False,
    "no_comm_on_server": False,
    "no_comm_on_mom": True,
    "platform": None,
    "mock_mom": None,
}
