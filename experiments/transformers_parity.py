"""Compare converted models with the `transformers` library, on the weights and processors from the hub.

python -m experiments.transformers_parity
"""

from dataclasses import asdict, replace

import torch
from transformers import AutoImageProcessor, AutoModel, AutoModelForImageClassification

from vitlab.data.evaluation import eval_loader
from vitlab.data.source import Source
from vitlab.data.splits import open_split
from vitlab.models.backbones import from_backbone

NAMES = ("google/vit-base-patch16-224", "facebook/dinov2-small")
IMAGES = 4


@torch.no_grad()
def compare(name: str) -> str:
    """Both networks read vitlab's inputs; the two preprocessings are compared apart."""
    ours = from_backbone(name, seed=0)
    images = replace(open_split(Source("shapes"), "test", 0).subset(range(IMAGES)), cropped=False)
    ((inputs, _, _),) = eval_loader(images, **asdict(ours.spec.preprocessing), batch_size=IMAGES)
    processor = AutoImageProcessor.from_pretrained(name, backend="pil")
    their_inputs = processor([image for image, _ in images], return_tensors="pt").pixel_values
    if ours.spec.num_classes:
        expected = AutoModelForImageClassification.from_pretrained(name)(inputs).logits
    else:
        expected = AutoModel.from_pretrained(name)(inputs).pooler_output
    differences = (inputs - their_inputs).abs().max(), (ours.network(inputs) - expected).abs().max()
    return f"{name}: inputs differ by at most {differences[0]:.1e}, and outputs by {differences[1]:.1e}"


if __name__ == "__main__":
    for name in NAMES:
        print(compare(name))
