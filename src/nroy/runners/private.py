"""A Dask scheduler and workers that others on the network can neither use nor look into."""

import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import Scheduler, Security, Worker


class PrivateScheduler(Scheduler):
    def start_http_server(self, *_: Any, **__: Any) -> None:
        """Dask serves its state to anyone over HTTP, even with TLS and without a dashboard."""


class PrivateWorker(Worker):
    def start_http_server(self, *_: Any, **__: Any) -> None:
        """As for the scheduler."""

    async def start_unsafe(self) -> Any:
        started = await super().start_unsafe()  # type: ignore[no-untyped-call]
        # Dask's own handler can hang if the worker is already closing, and so hold the node.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        return started


@contextmanager
def credentials(shared: Path) -> Iterator[tuple[Security, list[str]]]:
    """A one-off key, and the arguments that give it to a worker.

    It is kept within the folder `shared`, where only its owner can read it, and then deleted.
    """
    import cryptography  # noqa: F401 (Dask's own error does not name the module)

    made = Security.temporary().get_tls_config_for_role("worker")
    folder = Path(tempfile.mkdtemp(prefix=".credentials-", dir=shared))
    try:
        files: dict[str, str] = {}
        arguments = []
        for name in ("ca_file", "cert", "key"):
            (folder / name).touch(0o600)
            (folder / name).write_text(made[name], encoding="ascii")
            arguments += [f"--tls-{name.replace('_', '-')}", str(folder / name)]
            roles = [""] if name == "ca_file" else ["client_", "scheduler_", "worker_"]
            files |= {f"tls_{role}{name}": str(folder / name) for role in roles}
        yield Security(require_encryption=True, **files), arguments
    finally:
        shutil.rmtree(folder, ignore_errors=True)
