"""Weights & Biases: one run a job. It never prompts, and its failures never cost a local result."""

import logging
import netrc
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from vitlab.errors import first_line
from vitlab.storage.locations import user_path

MAX_TABLE_ROWS = 10_000  # W&B's own limit
INIT_SECONDS, UPLOAD_SECONDS = 30, 600
log = logging.getLogger(__name__)


def has_login(base_url: str) -> bool:
    """Whether W&B would find credentials, decided without the network."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlsplit(base_url)
    for path in [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]:
        with suppress(OSError, ValueError, netrc.NetrcParseError):
            if {host.netloc, host.hostname} & netrc.netrc(user_path(path)).hosts.keys():
                return True
    return False


class WandbRun:
    def __init__(self, folder: Path, config: Mapping[str, Any], *, mode: str | None, **identity: Any) -> None:
        """`identity` is passed to `wandb.init`: name, group, project and the like."""
        self._run: Any = None
        with self._guard():
            os.environ.setdefault("WANDB_SILENT", "true")
            import wandb

            def start(mode: Any) -> Any:
                settings = wandb.Settings(init_timeout=INIT_SECONDS, console="off")
                if hasattr(settings, "finish_timeout"):  # without it, a lost network stalls a sweep for ever
                    settings.finish_timeout = UPLOAD_SECONDS
                return wandb.init(dir=folder, config=dict(config), mode=mode, settings=settings, **identity)

            preset = wandb.setup(wandb.Settings(mode="offline") if mode == "offline" else None).settings
            mode, reason = mode or preset.mode, ""
            identity["project"] = identity.get("project") or preset.project or "vitlab"
            if mode == "online" and not has_login(preset.base_url):
                mode, reason = "offline", " because there is no login (run `wandb login`)"
            try:
                self._run = start(mode)
            except wandb.Error as error:
                if mode != "online":
                    raise
                wandb.teardown()  # or the service would go on trying to reach the server
                mode, reason = "offline", f" because it could not connect ({first_line(error)})"
                self._run = start(mode)
            if self._run.offline:
                log.info("W&B is offline%s. To upload: wandb sync %s", reason, Path(self._run.dir).parent)
            elif not self._run.disabled:
                log.info("W&B run: %s", self._run.url)

    def log_metrics(self, metrics: Mapping[str, Any]) -> None:
        if self._run is not None:
            with self._guard():
                self._run.log(dict(metrics))

    def log_results(
        self,
        metrics: Mapping[str, Any],
        tables: Mapping[str, tuple[Sequence[str], Sequence[Sequence[Any]]]],
        figures: Mapping[str, Path],
    ) -> None:
        """Log the final metrics, tables and figures. `tables` holds column names and rows."""
        self.log_metrics({name: value for name, value in metrics.items() if value is not None})
        if self._run is not None:
            with self._guard():
                import wandb

                media: dict[str, Any] = {
                    f"figures/{name}": wandb.Image(str(path)) for name, path in figures.items()
                }
                for name, (columns, rows) in tables.items():
                    data = [list(row) for row in rows[:MAX_TABLE_ROWS]]
                    media[f"tables/{name}"] = wandb.Table(columns=list(columns), data=data)
                self._run.log(media)

    def finish(self, failed: bool) -> None:
        """End the W&B run. Otherwise the next job of a sweep would write into it."""
        if self._run is not None:
            with self._guard():
                self._run.finish(exit_code=int(failed))

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.warning("W&B failed, and the results stay in the run folder: %s", first_line(error))
