"""A script that scores lists in several gloo processes, each of which writes what it ends up with.

The processes are forked, so that the imports are paid for once.
"""

import json
import sys
from pathlib import Path

import torch.distributed as dist
from lightning import Callback, Trainer

from tests.proxies.miniatures import AUTOFORMERS, many_autoformers, proxy_of
from vitlab.proxies.forward import ForwardScorer
from vitlab.proxies.module import ProxyModule

PROXY = proxy_of("mhsa_out+m1+m2", kind="abs")
# Processes, architectures, and how many of the first are in the cache beforehand.
CASES = {
    "uneven": (2, [*AUTOFORMERS, AUTOFORMERS[0]], 0),
    "several_chunks_each": (2, many_autoformers(), 0),
    "partly_cached": (3, AUTOFORMERS, 2),
    "more_processes_than_chunks": (3, AUTOFORMERS[:1], 0),
    "all_cached": (2, AUTOFORMERS, len(AUTOFORMERS)),
}


def quiet_trainer(**options):
    off = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    return Trainer(accelerator="cpu", **off, **options)


class CountingScorer(ForwardScorer):
    scored = 0

    def __call__(self, archs, device="cpu"):
        self.scored += len(archs)
        return super().__call__(archs, device)


class WriteResult(Callback):
    def __init__(self, folder):
        self.folder = folder

    def on_predict_end(self, trainer, module):
        result = {key: getattr(module, key) for key in ("scores", "from_cache", "scoring_seconds")}
        result |= {"scored": module.scorer.scored, "backend": dist.get_backend()}
        (self.folder / f"rank{trainer.global_rank}.json").write_text(json.dumps(result))


if __name__ == "__main__":
    for name, (processes, archs, known) in CASES.items():
        folder = Path(sys.argv[1]) / name
        folder.mkdir()
        ForwardScorer(PROXY, cache_dir=folder / "cache")(archs[:known])
        trainer = quiet_trainer(devices=processes, strategy="ddp_fork", callbacks=[WriteResult(folder)])
        module = ProxyModule(CountingScorer(PROXY, cache_dir=folder / "cache"), archs)
        trainer.predict(module, return_predictions=False)
