"""The accuracy tables that have names: our own, and others' pinned to a commit and a checksum."""

from pathlib import Path

from vitlab.storage.download import RemoteFile, fetch

MICRO_TABLE = Path(__file__).parent / "tables" / "micro.csv"
_HOST = "https://raw.githubusercontent.com"
_OOD_VIT_NAS = (
    f"{_HOST}/vovantuan1999a/OoD-ViT-NAS/037c8e0aeb053759cbbdd82c9bdab2dfb424aaa2/architecture_infors"
)
_VIT_BENCH = f"{_HOST}/lliai/Auto-Prox-AAAI24/90ed458eff6948a6f0d23e440a8d21bbec50d091/gt_results"
# ViT-Bench-101's columns that come from training its own networks.
VIT_BENCH_TARGETS = tuple(
    f"{data}_{recipe}_acc" for data in ("c100", "flower", "chaoyang") for recipe in ("base", "kd")
)


def _table(name: str, sha256: str, folder: str = _OOD_VIT_NAS) -> RemoteFile:
    return RemoteFile(f"{folder}/{name}", sha256, f"benchmarks/{name}")


PUBLISHED: dict[str, RemoteFile] = {
    "ood_tiny": _table(
        "1k_Vit_Architecture_from_AutoFM_tiny.json",
        "5e07b49782d4f808c81fa565bcff5432293f832b8822224469f69edb380a1e70",
    ),
    "ood_small": _table(
        "1k_Vit_Architecture_from_AutoFM_small.json",
        "d70fb30822848d71ce88efcff071973dce7f2256bc1a5eb663fcc138ca6ee789",
    ),
    "ood_base": _table(
        "1k_Vit_Architecture_from_AutoFM_base.json",
        "b7ab49e1411c890f4372a50552c98b7589e75e66b4b42274738a1e07e2cc03ff",
    ),
    "vitbench_autoformer": _table(
        "gt_autoformer.pth", "712ad277546d9f7f565ce07885be7e0b98dcd8d0724fdd1120f595b517436eca", _VIT_BENCH
    ),
    "vitbench_pit": _table(
        "gt_pit.pth", "bdda89841d4105f99ab759e3243e7a2402929ba7a8430dac12a50256aa533bb2", _VIT_BENCH
    ),
}


def table_path(name: str) -> Path:
    """Return the file of a named table, downloading it if need be."""
    return MICRO_TABLE if name == "micro" else fetch(PUBLISHED[name])
