from collections import Counter

from vitlab.proxies.engine import TreeEngine


def count_nodes(monkeypatch):
    """A function that says how many nodes a scorer's engine has run since this call."""
    batches, run = [], TreeEngine._run

    def counted(engine, sublayer, parents):
        batches.extend([engine] * len(parents))
        return run(engine, sublayer, parents)

    monkeypatch.setattr(TreeEngine, "_run", counted)
    return lambda scorer: Counter(batches)[scorer.engine]
