"""Slow and plain versions of the networks and of Algorithm 1, which share no code with vitlab's.

They take one network and one image at a time, in float64. Features come as a mapping from each name
to its tokens × channels matrices, one for each layer.
"""

import math
from collections import defaultdict
from copy import deepcopy

import numpy as np
import scipy.linalg
import scipy.special
import torch

FEATURES = (
    *("ep", "ln_ep_in", "ln_ep_out", "q", "k", "v", "qkv", "v_attn", "mhsa_out", "sc_msa_out"),
    *("ln_1_sc_out", "ln_2_sc_out", "m1", "gelu_out", "m2", "sc_mlp_out", "ln_3_sc_out", "e", "ln_e_out"),
)
AXES = ("token", "embedding")
KINDS = ("softmax", "abs", "histogram", "min_eigen")


def relative_positions(vertical, horizontal, grid):
    """R, [tokens, tokens, 64]. Pairs with the class token use row 0 of both tables."""
    down, across = np.zeros((2, grid**2 + 1, grid**2 + 1), dtype=int)
    for i in range(grid**2):
        for j in range(grid**2):
            down[i + 1, j + 1] = min(max(j // grid - i // grid, -14), 14) + 15
            across[i + 1, j + 1] = min(max(j % grid - i % grid, -14), 14) + 15
    return vertical[down] + horizontal[across]


def autoformer(state, arch, image):
    """The logits and features of the subnet `arch` of a state dict in the official layout."""
    weights = {key: tensor.detach().double().numpy() for key, tensor in state.items()}
    width, patch = arch.embed_dim, arch.geometry.patch_size
    grid, features = arch.geometry.img_size // patch, defaultdict(list)

    def keep(matrix, *names):
        for name in names:
            features[name].append(matrix)
        return matrix

    def linear(x, name, outputs):
        return x @ weights[f"{name}.weight"][:outputs, : x.shape[1]].T + weights[f"{name}.bias"][:outputs]

    def norm(x, name):
        standard = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return standard * weights[f"{name}.weight"][:width] + weights[f"{name}.bias"][:width]

    def attention(x, name, heads):
        channels = 64 * heads
        q, k, v = (
            x @ weights[f"{name}.qkv.weight"][third::3][:channels, :width].T
            + weights[f"{name}.qkv.bias"][third * channels : (third + 1) * channels]
            for third in range(3)
        )
        keep(np.hstack([keep(q, "q"), keep(k, "k"), keep(v, "v")]), "qkv")
        r_key, r_value = (
            relative_positions(weights[f"{tables}_v"], weights[f"{tables}_h"], grid)
            for tables in (f"{name}.rel_pos_embed_{side}.embeddings_table" for side in "kv")
        )
        outputs = []
        for head in range(heads):
            own = slice(64 * head, 64 * (head + 1))
            shares = scipy.special.softmax(np.einsum("ic,ijc->ij", q[:, own], k[:, own] + r_key) / 8, axis=1)
            outputs.append(np.einsum("ij,ijc->ic", shares, v[:, own] + r_value))
        return linear(keep(np.hstack(outputs), "v_attn"), f"{name}.proj", width)

    pixels = image.double().numpy()
    corners = range(0, grid * patch, patch)
    patches = np.array([pixels[:, y : y + patch, x : x + patch].ravel() for y in corners for x in corners])
    kernels = weights["patch_embed_super.proj.weight"][:width].reshape(width, -1)
    embedded = keep(patches @ kernels.T + weights["patch_embed_super.proj.bias"][:width], "ep")
    x = np.vstack([weights["cls_token"][0, :, :width], embedded]) + weights["pos_embed"][0, :, :width]
    for index, (heads, ratio) in enumerate(zip(arch.num_heads, arch.mlp_ratio, strict=True)):
        block = f"blocks.{index}"
        normed = keep(norm(keep(x, "ln_ep_in"), f"{block}.attn_layer_norm"), "ln_ep_out")
        x = keep(x + keep(attention(normed, f"{block}.attn", heads), "mhsa_out"), "sc_msa_out", "ln_1_sc_out")
        normed = keep(norm(x, f"{block}.ffn_layer_norm"), "ln_2_sc_out")
        m1 = keep(linear(normed, f"{block}.fc1", math.floor(ratio * width)), "m1")
        gelu = keep(m1 * (1 + scipy.special.erf(m1 / math.sqrt(2))) / 2, "gelu_out")
        x = keep(x + keep(linear(gelu, f"{block}.fc2", width), "m2"), "sc_mlp_out", "ln_3_sc_out")
    x = keep(norm(keep(x, "e"), "norm"), "ln_e_out")
    return linear(x[1:].mean(0, keepdims=True), "head", arch.geometry.num_classes)[0], dict(features)


def pit(network, image):
    """The logits and features of timm's whole network, read by hooks on a copy."""
    network, features = deepcopy(network).double().eval(), defaultdict(list)

    def watch(module, reads=(), writes=()):
        def hook(_, inputs, output):
            for names, tensor in ((reads, inputs[0]), (writes, output)):
                matrix = tensor[0].flatten(1).T if tensor.dim() == 4 else tensor[0]
                for name in names:
                    features[name].append(matrix.numpy().copy())

        module.register_forward_hook(hook)

    watch(network.patch_embed, writes=["ep"])
    for stage in network.transformers:
        for block in stage.blocks:
            watch(block.norm1, ["ln_ep_in"], ["ln_ep_out"])
            watch(block.attn.qkv, writes=["qkv"])
            watch(block.attn.proj, ["v_attn"], ["mhsa_out"])
            watch(block.norm2, ["ln_1_sc_out"], ["ln_2_sc_out"])
            watch(block.mlp.fc1, writes=["m1"])
            watch(block.mlp.fc2, ["gelu_out"], ["m2"])
            watch(block, writes=["sc_mlp_out", "ln_3_sc_out"])
    with torch.no_grad():
        logits = network(image[None].double())[0].numpy()
        features["e"] = features["sc_mlp_out"][-1:]
        # timm normalises the class token alone, but the feature is a matrix of all tokens.
        features["ln_e_out"] = [network.norm(torch.from_numpy(features["e"][0])).numpy()]
    for third, name in enumerate("qkv"):
        features[name] = [np.hsplit(qkv, 3)[third] for qkv in features["qkv"]]
    features["sc_msa_out"] = [
        x + update for x, update in zip(features["ln_ep_in"], features["mhsa_out"], strict=True)
    ]
    return logits, dict(features)


def entropy(vector, estimator):
    if estimator == "softmax":
        amounts = np.exp(vector - vector.max())
    elif estimator == "abs":
        amounts = np.abs(vector)
    else:
        amounts, _ = np.histogram(vector, bins=math.ceil(math.sqrt(len(vector))))
    shares = amounts[amounts > 0] / amounts.sum()
    return -(shares * np.log(shares)).sum()


def min_eigenvalue(variables, u):
    if u == 1:
        return 1.0
    varying = [vector for vector in variables if vector.max() > vector.min()]
    if not varying:
        return 0.0
    pearson = np.atleast_2d(np.corrcoef(varying))
    kept = sorted(range(len(varying)), key=lambda i: np.abs(pearson[i]).sum())[:u]
    return scipy.linalg.eigvalsh(pearson[np.ix_(kept, kept)])[0]


def layer_score(matrix, axis, kind, u):
    """(n/u)·F of one tokens × channels matrix."""
    matrix = np.asarray(matrix, dtype=np.float64)
    variables = list(matrix if axis == "token" else matrix.T)
    if kind == "min_eigen":
        return len(variables) / u * min_eigenvalue(variables, u)
    return len(variables) / u * sum(sorted(entropy(vector, kind) for vector in variables)[:u])


def score(features, names=("mhsa_out", "m1", "m2"), axis="token", kind="softmax", u=1):
    return sum(layer_score(matrix, axis, kind, u) for name in names for matrix in features[name])
