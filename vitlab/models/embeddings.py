"""The vector that a network's head reads."""

from collections.abc import Callable
from contextlib import ExitStack

import torch
from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier, head_prefixes
from vitlab.models.two_pass import Stream, TwoPass


def with_embeddings(classifier: Classifier) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
    """Return a function from images to the network's output and its embeddings [batch, width], in one pass.

    The inputs of two heads, as a distilled model has, stand side by side. Without a head, the output is both.
    """
    network = classifier.network

    def headless(images: Tensor) -> tuple[Tensor, Tensor]:
        return (output := network(images)), output.flatten(1)

    def by_layout(images: Tensor) -> tuple[Tensor, Tensor]:
        trace = (stream := Stream(network)).trace(images)
        assert trace.decision is not None
        return stream.logits(trace), trace.decision

    def by_hooks(images: Tensor) -> tuple[Tensor, Tensor]:
        read: list[Tensor] = []
        with ExitStack() as hooks:
            for head in map(network.get_submodule, heads):
                hooks.enter_context(head.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0])))
            logits = network(images)
        if not read:
            raise VitlabError(
                f"classify.features: {classifier.spec.title} does not call its head as a module, so the "
                "head's input cannot be seen; leave the key out"
            )
        return logits, torch.cat([vector.flatten(1) for vector in read], 1)

    if not classifier.spec.num_classes:
        return headless
    if isinstance(network, TwoPass) or hasattr(network, "layout"):
        return by_layout
    heads = list(dict.fromkeys(prefix.rpartition(".")[0] for prefix in head_prefixes(classifier)))
    return by_hooks
