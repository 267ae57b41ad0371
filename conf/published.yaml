# Facts about published tables and searches. This is no config group.

# Pinned to a commit and a checksum. Each name is also a choice of `benchmark=`.
tables:
  ood_tiny:
    url: https://raw.githubusercontent.com/vovantuan1999a/OoD-ViT-NAS/037c8e0aeb053759cbbdd82c9bdab2dfb424aaa2/architecture_infors/1k_Vit_Architecture_from_AutoFM_tiny.json
    sha256: "5e07b49782d4f808c81fa565bcff5432293f832b8822224469f69edb380a1e70"
  ood_small:
    url: https://raw.githubusercontent.com/vovantuan1999a/OoD-ViT-NAS/037c8e0aeb053759cbbdd82c9bdab2dfb424aaa2/architecture_infors/1k_Vit_Architecture_from_AutoFM_small.json
    sha256: "d70fb30822848d71ce88efcff071973dce7f2256bc1a5eb663fcc138ca6ee789"
  ood_base:
    url: https://raw.githubusercontent.com/vovantuan1999a/OoD-ViT-NAS/037c8e0aeb053759cbbdd82c9bdab2dfb424aaa2/architecture_infors/1k_Vit_Architecture_from_AutoFM_base.json
    sha256: "b7ab49e1411c890f4372a50552c98b7589e75e66b4b42274738a1e07e2cc03ff"
  vitbench_autoformer:
    url: https://raw.githubusercontent.com/lliai/Auto-Prox-AAAI24/90ed458eff6948a6f0d23e440a8d21bbec50d091/gt_results/gt_autoformer.pth
    sha256: "712ad277546d9f7f565ce07885be7e0b98dcd8d0724fdd1120f595b517436eca"
  vitbench_pit:
    url: https://raw.githubusercontent.com/lliai/Auto-Prox-AAAI24/90ed458eff6948a6f0d23e440a8d21bbec50d091/gt_results/gt_pit.pth
    sha256: "bdda89841d4105f99ab759e3243e7a2402929ba7a8430dac12a50256aa533bb2"

# The tasks on which proxies are compared: a table, its column, and the fewest and most parameters.
ranking_tasks:
  tiny: {benchmark: ood_tiny}
  small_range: {benchmark: ood_small, sizes: [15000000, 19000000]}
  small: {benchmark: ood_small}
  base_range: {benchmark: ood_base, sizes: [45000000, 47000000]}
  base: {benchmark: ood_base}
  autoformer_c100: {benchmark: vitbench_autoformer, target: c100_kd_acc}
  autoformer_flower: {benchmark: vitbench_autoformer, target: flower_kd_acc}
  autoformer_chaoyang: {benchmark: vitbench_autoformer, target: chaoyang_kd_acc}
  pit_c100: {benchmark: vitbench_pit, target: c100_kd_acc}
  pit_flower: {benchmark: vitbench_pit, target: flower_kd_acc}
  pit_chaoyang: {benchmark: vitbench_pit, target: chaoyang_kd_acc}

# The paper's searches: the space, and the fewest and most parameters.
paper_searches:
  - [autoformer_tiny, 4000000, 6000000]
  - [autoformer_small, 20000000, 23000000]
  - [autoformer_base, 51000000, 54000000]
  - [pit, 1000000, 5000000]
  - [pit, 1000000, 10200000]

# On no published table of these spaces does the recommended score lose to parameter count.
recommended_spaces: [autoformer_tiny, autoformer_small, autoformer_base, pit]
