import multiprocessing
from pathlib import Path

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Tests start hundreds of workers, which would each import these anew.
multiprocessing.set_forkserver_preload(
    ["pytest", "asktell.running.workers", "asktell.running.minimize"]
)


def pytest_addoption(parser):
    parser.addoption(
        "--list-skipped", type=Path, metavar="FILE", help="write what was skipped, for pytest @FILE"
    )


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("--list-skipped"):
        skipped = terminalreporter.stats.get("skipped", [])
        path.write_text("\n".join(sorted({report.nodeid for report in skipped})), encoding="utf-8")
