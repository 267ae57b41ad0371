"""Running a ViT layer by layer, with or without token feedback."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier
from vitlab.models.layout import AttentionOffset, Layout
from vitlab.models.model_spec import Feedback
from vitlab.models.probabilities import class_logits
from vitlab.models.timm_layout import layout_of
from vitlab.models.token_feedback import TokenFeedback
from vitlab.models.weight_files import load_exactly


class TwoPass(nn.Module):
    """An unmodified `backbone`, run twice. The second pass restarts at the first feedback layer."""

    def __init__(self, backbone: nn.Module, spec: Feedback, *, seed: int = 0, detach: bool = True) -> None:
        super().__init__()
        self.backbone, self.detach = backbone, detach
        layout = layout_of(backbone)
        if not layout.shows_blocks:
            raise VitlabError("token feedback needs a network's blocks, and this one does not show them")
        if spec.layers[-1] > layout.depth:
            raise VitlabError(
                f"feedback layer {spec.layers[-1]} is out of range; valid choices: 1 to {layout.depth}"
            )
        self.feedback = TokenFeedback(spec, layout.width, seed).to(next(backbone.parameters()).device)
        self.train(backbone.training)

    def forward(self, images: Tensor) -> Tensor:
        stream = Stream(self)
        decision: Any = stream.trace(images).decision
        return stream.layout.head(decision)


class Trace(NamedTuple):
    """The final pass. `tokens[l]` is the output of layer l, and `tokens[0]` the embedding."""

    tokens: list[Tensor]
    offsets: Mapping[int, AttentionOffset]
    decision: Tensor | None  # once the last layer is reached


class Stream:
    """A view of a plain or a two-pass network. It owns no weights."""

    def __init__(self, network: nn.Module, title: str = "the model") -> None:
        self.two_pass = network if isinstance(network, TwoPass) else None
        self.layout: Layout = layout_of(self.two_pass.backbone if self.two_pass else network, title)
        self.depth = self.layout.depth

    def trace(self, images: Tensor, until: int | None = None) -> Trace:
        """Run the network up to the output of layer `until`, by default the last."""
        tokens, offsets = [self.layout.embed(images)], {}
        if self.two_pass is not None:
            for layer in range(1, self.two_pass.feedback.spec.layers[0]):
                tokens.append(self.layout.block(layer, tokens[-1]))
            offsets = self._first_pass(self.two_pass, tokens[-1])
        until = self.depth if until is None else until
        return self.continued(Trace(tokens[: until + 1], offsets, None), until)

    def lean_trace(self, images: Tensor, until: int | None = None) -> Trace:
        """Return a trace with only what the head reads of the last block's output, which saves work."""
        if until is not None and until < self.depth:
            return self.trace(images, until)
        tokens, offsets, _ = self.trace(images, self.depth - 1)
        last = self.layout.last_block(tokens[-1], offsets.get(self.depth))
        return Trace([*tokens, last], offsets, self.layout.decision(last))

    def continued(self, trace: Trace, until: int | None = None) -> Trace:
        tokens, until = list(trace.tokens), self.depth if until is None else until
        for layer in range(len(tokens), until + 1):
            tokens.append(self.layout.block(layer, tokens[-1], trace.offsets.get(layer)))
        return Trace(tokens, trace.offsets, self.layout.decision(tokens[-1]) if until == self.depth else None)

    def logits(self, trace: Trace) -> Tensor:
        assert trace.decision is not None
        return self.head(trace.decision)

    def head(self, decision: Tensor) -> Tensor:
        """Return a logit for each class, also where the network has one for two."""
        return class_logits(self.layout.head(decision))

    def vector(self, trace: Trace, layer: int) -> Tensor:
        """Return the paper's z at `layer`: [batch, dimensions].

        It is the class token, or what the head pools instead.
        """
        if layer < self.depth:
            return self.layout.read(trace.tokens[layer])
        assert trace.decision is not None
        return trace.decision

    def _first_pass(self, network: TwoPass, tokens: Tensor) -> dict[int, AttentionOffset]:
        layers, inputs = network.feedback.spec.layers, {}
        is_detached = network.detach and network.training and torch.is_grad_enabled()
        with torch.no_grad() if is_detached else nullcontext():
            for layer in range(layers[0], self.depth + 1):
                if layer in layers:
                    inputs[layer] = tokens
                tokens = self.layout.block(layer, tokens)
        if is_detached:
            torch.clear_autocast_cache()  # weights that were cast without a gradient must not be reused
        return network.feedback(inputs, tokens)


def with_feedback(
    plain: Classifier, spec: Feedback, weights: Mapping[str, Tensor] | None = None, *, seed: int = 0
) -> Classifier:
    """Return a two-pass model around the same backbone. Without `weights`, its logits are the backbone's."""
    network = TwoPass(plain.network, spec, seed=seed)
    if weights is not None:
        load_exactly(network.feedback, weights, "the token feedback")
    return replace(plain, network=network, spec=replace(plain.spec, feedback=spec))


def without_feedback(classifier: Classifier) -> Classifier:
    if not isinstance(classifier.network, TwoPass):
        return classifier
    return replace(
        classifier, network=classifier.network.backbone, spec=replace(classifier.spec, feedback=None)
    )


def through_feedback(classifier: Classifier, change: Callable[[Classifier], Classifier]) -> Classifier:
    """Return the model with `change` made to its backbone."""
    changed, network = change(without_feedback(classifier)), classifier.network
    if not isinstance(network, TwoPass):
        return changed
    return with_feedback(changed, network.feedback.spec, network.feedback.state_dict())
