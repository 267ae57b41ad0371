"""Turns the features of one batch of sublayers into statistics."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random

from torch import Tensor

from vitlab.models.features import Tap
from vitlab.models.sublayers import Path, Sublayer
from vitlab.proxies.feature_proxy import Statistic, check_u
from vitlab.proxies.measures import measure


class Recorder:
    """Computes statistics of the features in a forward pass.

    Each node of a batch holds `inputs` images. A statistic is their mean or, given `pick_seed`, that of one
    image picked for each feature of each layer.
    """

    def __init__(self, statistics: Sequence[Statistic], inputs: int, pick_seed: int | None = None) -> None:
        self.statistics = sorted(set(statistics))  # so the values of u that share their work are adjacent
        self.inputs, self.pick_seed = inputs, pick_seed
        self._columns: dict[str, dict[tuple[str, str], list[int]]] = defaultdict(lambda: defaultdict(list))
        for column, statistic in enumerate(self.statistics):
            self._columns[statistic.feature][statistic.axis, statistic.kind].append(column)

    def needed(self, path: Path) -> Path:
        """Return `path` without its head, and without its final LayerNorm unless that is read."""
        unread = ("head",) if self._columns.keys() & {"e", "ln_e_out"} else ("norm", "head")
        while path[-1].kind in unread:
            path = path[:-1]
        return path

    def tap(self, sublayer: Sublayer, totals: Tensor) -> Tap:
        """Return a tap that adds to `totals`, which is [nodes, statistics]."""
        seen: Counter[str] = Counter()  # a network that runs whole is one sublayer, with many blocks

        def record(feature: str, tensor: Tensor) -> None:
            if feature not in self._columns:
                return
            if self.pick_seed is not None:
                module = f"{self.pick_seed} {feature} {sublayer.stage} {sublayer.block + seen[feature]}"
                seen[feature] += 1
                tensor = tensor[Random(module).randrange(self.inputs) :: self.inputs]
            for (axis, kind), columns in self._columns[feature].items():
                us = [self.statistics[column].u for column in columns]
                check_u(max(us), feature, axis, tensor.shape[1 if axis == "token" else 2])
                values = measure(tensor, axis, kind, us)
                if len(values) > len(totals):
                    values = values.unflatten(0, (len(totals), -1)).mean(1)
                totals.narrow(1, columns[0], len(columns)).add_(values)

        return record
