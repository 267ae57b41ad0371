import pytest
import torch

from tests.models.classifiers import MODELS, pictures, shake, trained
from vitlab.models.embeddings import with_embeddings
from vitlab.models.model_spec import Feedback
from vitlab.models.two_pass import with_feedback


@pytest.mark.parametrize("name", [*MODELS, "two_pass", "distilled"])
@torch.no_grad()
def test_the_head_turns_the_embeddings_into_the_logits(name):
    model = trained(
        MODELS.get(name, "deit_tiny_distilled_patch16_224" if name == "distilled" else "test_vit")
    )
    plain = model.network
    if name == "two_pass":
        shake((model := with_feedback(model, Feedback(layers=(2,)))).network)
    logits, embeddings = with_embeddings(model)(pictures())
    if name == "distilled":
        expected = (plain.head(embeddings[:, :192]) + plain.head_dist(embeddings[:, 192:])) / 2
    else:
        expected = (plain.fc if name == "cnn" else plain.head)(embeddings)
    torch.testing.assert_close(logits, model.network(pictures()))
    torch.testing.assert_close(logits, expected)
