"""The published accuracy tables, each pinned to a commit and a checksum."""

from vitlab.storage.download import RemoteFile

_HOST = "https://raw.githubusercontent.com"
_OOD_VIT_NAS = (
    f"{_HOST}/vovantuan1999a/OoD-ViT-NAS/037c8e0aeb053759cbbdd82c9bdab2dfb424aaa2/architecture_infors"
)
_VIT_BENCH = f"{_HOST}/lliai/Auto-Prox-AAAI24/90ed458eff6948a6f0d23e440a8d21bbec50d091/gt_results"


def _table(folder: str, name: str, sha256: str) -> RemoteFile:
    return RemoteFile(f"{folder}/{name}", sha256, f"benchmarks/{name}")


PUBLISHED: dict[str, RemoteFile] = {
    "ood_tiny": _table(
        _OOD_VIT_NAS,
        "1k_Vit_Architecture_from_AutoFM_tiny.json",
        "5e07b49782d4f808c81fa565bcff5432293f832b8822224469f69edb380a1e70",
    ),
    "ood_small": _table(
        _OOD_VIT_NAS,
        "1k_Vit_Architecture_from_AutoFM_small.json",
        "d70fb30822848d71ce88efcff071973dce7f2256bc1a5eb663fcc138ca6ee789",
    ),
    "ood_base": _table(
        _OOD_VIT_NAS,
        "1k_Vit_Architecture_from_AutoFM_base.json",
        "b7ab49e1411c890f4372a50552c98b7589e75e66b4b42274738a1e07e2cc03ff",
    ),
    "vitbench_autoformer": _table(
        _VIT_BENCH, "gt_autoformer.pth", "712ad277546d9f7f565ce07885be7e0b98dcd8d0724fdd1120f595b517436eca"
    ),
    "vitbench_pit": _table(
        _VIT_BENCH, "gt_pit.pth", "bdda89841d4105f99ab759e3243e7a2402929ba7a8430dac12a50256aa533bb2"
    ),
}
