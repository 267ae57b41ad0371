"""A LoRA adapter that peft saved, merged into its base's weights without that library."""

import math
import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.vit_names import fused, is_from_transformers, unfused_names

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")
MERGE_IT = "save the result of peft's merge_and_unload() instead"
# These change what an adapter computes. The others, such as the choice of modules, show in its tensors.
_VARIANTS = (
    *("fan_in_fan_out", "layer_replication", "target_parameters", "use_qalora", "use_bdlora"),
    *("alora_invocation_tokens", "arrow_config", "kasa_config", "monteclora_config"),
)
_PEFT_NAMES = re.compile(r"^base_model\.model\.|(base_layer|modules_to_save)\.")
_LEAVE_THE_BASE = (True, False, "gaussian", "eva", "orthogonal")  # other initialisations rewrite its weights


def check_adapter(config: Mapping[str, Any]) -> None:
    if (kind := config.get("peft_type")) != "LORA":
        raise VitlabError(f"is an adapter of the type {kind}, and vitlab merges only LORA; {MERGE_IT}")
    unknown = [key for key in _VARIANTS if config.get(key)]
    if config.get("init_lora_weights", True) not in _LEAVE_THE_BASE:
        unknown.append("init_lora_weights")
    if unknown:
        raise VitlabError(f"has {unknown[0]}={config[unknown[0]]}, which vitlab cannot merge; {MERGE_IT}")


def merged(
    base: Mapping[str, Tensor], adapter: Mapping[str, Tensor], config: Mapping[str, Any]
) -> dict[str, Tensor]:
    """Return the base's tensors under timm's names, with the updates added and saved modules replaced."""
    # The adapter and its base may come from versions of Transformers that name their layers differently.
    rename: Any = unfused_names if is_from_transformers(base) else dict
    own = {
        _PEFT_NAMES.sub("", key): t.float() for key, t in adapter.items() if ".original_module." not in key
    }
    weights = rename(base) | rename({key: tensor for key, tensor in own.items() if ".lora_" not in key})
    for module in [key.removesuffix(".lora_A.weight") for key in own if key.endswith(".lora_A.weight")]:
        down, up = (own.pop(f"{module}.lora_{part}.weight", None) for part in "AB")
        (target,) = rename({f"{module}.weight": down})
        if down is None or up is None or up.shape[1] != len(down):
            raise VitlabError(f"lacks a {module}.lora_B.weight that fits its lora_A")
        update, scale = up.flatten(1) @ down.flatten(1), _scale(module, len(down), config)
        if target not in weights or weights[target].flatten(1).shape != update.shape:
            raise VitlabError(f"adapts {module}, and its base has no such layer of {list(update.shape)}")
        weight = weights[target].float().flatten(1) + scale * update
        if (lengths := own.pop(f"{module}.lora_magnitude_vector", None)) is not None:  # DoRA
            weight *= lengths.view(-1, 1) / weight.norm(dim=1, keepdim=True)
        weights[target] = weight.view_as(weights[target])
        if (bias := own.pop(f"{module}.lora_B.bias", None)) is not None:
            key = f"{target.removesuffix('weight')}bias"
            weights[key] = weights.get(key, 0) + scale * bias
    if left := [key for key in own if ".lora_" in key]:
        raise VitlabError(f"has {left[0]}, which vitlab cannot merge; {MERGE_IT}")
    return fused(weights) if is_from_transformers(base) else weights


def _scale(module: str, rank: int, config: Mapping[str, Any]) -> float:
    patterns = config.get("alpha_pattern") or {}
    try:
        own = (alpha for pattern, alpha in patterns.items() if re.fullmatch(rf"(.*\.)?({pattern})", module))
        alpha = float(next(own, config.get("lora_alpha", 8)))
    except (TypeError, ValueError, AttributeError, re.error) as error:
        raise VitlabError(f"{ADAPTER_CONFIG}: lora_alpha or alpha_pattern is damaged: {error}") from error
    return alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)
