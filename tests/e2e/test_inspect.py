import pytest
import torch

from tests.e2e.commands import read_result, run_here
from vitlab import build
from vitlab.spaces.pit.architecture import PitArch

RATIOS = [3.5, 3.5, 3, 3.5, 3, 3, 4, 4, 3.5, 4, 3.5, 4, 3.5]
HEADS = [3] * 10 + [4, 3, 3]
AUTOFORMER_T = {
    "own.json": f'{{"space": "autoformer", "embed_dim": 192, "num_heads": {HEADS}, "mlp_ratio": {RATIOS}}}',
    "retrain.yaml": f"RETRAIN:\n  DEPTH: 13\n  EMBED_DIM: 192\n  MLP_RATIO: {RATIOS}\n  NUM_HEADS: {HEADS}\n",
    "log.txt": str((13, *RATIOS, *HEADS, 192)),
    "ood.yaml": f"{{layer_num: 13, embed_dim: {[192] * 13}, num_heads: {HEADS}, mlp_ratio: {RATIOS}}}",
    "nni.yaml": "embed_dim: 192\ndepth: 13\n"
    + "".join(
        f"mlp_ratio_{i}: {r}\nnum_head_{i}: {h}\n"
        for i, (r, h) in enumerate(zip([*RATIOS, 4], [*HEADS, 4], strict=True))
    ),
    "vitbench.yaml": f"{{hidden_dim: 192, depth: 13, num_heads: {HEADS}, mlp_ratio: {RATIOS}}}",
}
PIT_T = {
    "vitbench.yaml": "{base_dim: 32, depth: [2, 6, 4], num_heads: [2, 4, 8], mlp_ratio: 4}",
    "tftas.yaml": "RETRAIN: {PATCH_SIZE: [16], MLP_RATIO: [4], NUM_HEADS: [2,4,8], "
    "DEPTH: [2,6,4], BASE_DIM: [32,32,32]}",
}


def inspect(folder, *overrides):
    output = run_here("+experiment=inspect", *overrides, "hydra.run.dir=run", cwd=folder).succeeded()
    return output, read_result(folder / "run")["metrics"]


@pytest.mark.parametrize("name", AUTOFORMER_T)
def test_every_form_of_autoformer_t_has_its_published_costs(tmp_path, name):
    (tmp_path / name).write_text(AUTOFORMER_T[name])
    output, metrics = inspect(tmp_path, f"arch={name}")
    assert (metrics["params"], metrics["flops"]) == (5_867_944, 1_344_034_362)
    assert "Family autoformer" in output and "outside every bundled search space" in output


@pytest.mark.parametrize("name", PIT_T)
def test_the_family_is_worked_out(tmp_path, name):
    (tmp_path / name).write_text(PIT_T[name])
    output, metrics = inspect(tmp_path, f"arch={name}")
    assert metrics["params"] == 4_847_272 and "Family pit, space pit" in output


def test_an_official_checkpoint(tmp_path, data_file):
    output, metrics = inspect(tmp_path, f"checkpoint={data_file('autoformer-parity/supernet.pth')}")
    assert metrics["params"] == 743_178 and "autoformer:d128:h2-2-2:r4-4-4" in output


def test_a_bare_pit_state_dict(tmp_path):
    arch = PitArch(16, (1, 6, 6), (2, 2, 4), 2)
    network = build(arch)
    torch.save(network.state_dict(), tmp_path / "pit.pth")
    run_here("+experiment=inspect", "checkpoint=pit.pth", cwd=tmp_path).refused("heads", f"arch={arch.text}")
    _, metrics = inspect(tmp_path, "checkpoint=pit.pth", f"arch={arch.text}")
    assert metrics["params"] == sum(parameter.numel() for parameter in network.parameters())


def test_a_timm_model_is_counted_with_its_attention(tmp_path):
    _, metrics = inspect(tmp_path, "backbone.name=deit_tiny_patch16_224", "backbone.pretrained=false")
    blocks = 12 * (12 * 197 * 192**2 + 2 * 197**2 * 192)
    assert (metrics["params"], metrics["macs"]) == (5_717_416, blocks + 196 * 768 * 192 + 192_000)


def test_a_space_or_nothing_is_refused(tmp_path):
    (tmp_path / "space.yaml").write_text(
        "SEARCH_SPACE: {DEPTH: [12], EMBED_DIM: [192], MLP_RATIO: [4], NUM_HEADS: [3]}"
    )
    run_here("+experiment=inspect", "arch=space.yaml", cwd=tmp_path).refused("space.yaml", "space")
    run_here("+experiment=inspect", cwd=tmp_path).refused("arch=FILE", "checkpoint=FILE")
