"""Token feedback: what the last block's output tells earlier blocks in a second pass."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vitlab.models.layout import AttentionOffset
from vitlab.models.model_spec import Feedback
from vitlab.models.seeding import seeded


def similarity(first: Tensor, second: Tensor) -> Tensor:
    """Return the cosine of each token with its counterpart: [batch, tokens]."""
    return F.cosine_similarity(first, second, dim=-1)


class FeedbackLayer(nn.Module):
    """The feedback to one block.

    V and the MLP's last layer start at zero, so the layer starts without effect.

    U does not, or neither of the two would ever get a gradient.
    """

    def __init__(self, width: int, channels: int, with_values: bool) -> None:
        super().__init__()
        self.u, self.v = nn.Linear(width, channels, bias=False), nn.Linear(width, channels, bias=False)
        nn.init.zeros_(self.v.weight)
        self.mlp = None
        if with_values:
            self.mlp = nn.Sequential(nn.Linear(width, width), nn.GELU(), last := nn.Linear(width, width))
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)

    def forward(self, shallow: Tensor, deep: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the paper's A [batch, tokens, tokens] and b [batch, tokens, width].

        Both arguments are normalised tokens.
        """
        alignment = self.u(shallow) @ self.v(deep).mT * self.u.out_features**-0.5
        if self.mlp is None:
            return alignment, None
        weights = similarity(shallow, deep).softmax(-1) * shallow.shape[1]
        return alignment, self.mlp(deep) * weights[..., None]


class TokenFeedback(nn.Module):
    def __init__(self, spec: Feedback, width: int, seed: int = 0) -> None:
        super().__init__()
        self.spec = spec
        with seeded(seed):
            self.layers = nn.ModuleList(
                FeedbackLayer(width, spec.channels, spec.modes != "attention") for _ in spec.layers
            )
        if spec.modes == "values" and len(spec.layers) == 1:  # A would only decide a softmax over one layer
            for name in ("0.u", "0.v"):
                self.layers.get_submodule(name).requires_grad_(False)

    def forward(self, inputs: Mapping[int, Tensor], last: Tensor) -> dict[int, AttentionOffset]:
        """Return the attention offset of each feedback block.

        `inputs` are those of the feedback blocks in the first pass, and `last` is that pass's output.
        """
        deep = _normalised(last)
        pairs = zip(self.spec.layers, self.layers, strict=True)
        terms = [module(_normalised(inputs[layer]), deep) for layer, module in pairs]
        scores = torch.stack([alignment[:, 0, 0] for alignment, _ in terms]).softmax(0)[..., None, None]
        return {
            layer: AttentionOffset(
                None if self.spec.modes == "values" else score * alignment,
                None if bias is None else score * bias,
            )
            for layer, score, (alignment, bias) in zip(self.spec.layers, scores, terms, strict=True)
        }


def _normalised(tokens: Tensor) -> Tensor:
    return F.layer_norm(tokens, tokens.shape[-1:])
