from experiments.gpu_check import COMMANDS
from tests.e2e.commands import run_here
from tests.e2e.training_runs import on_pictures


def test_its_commands_run_one_after_another(tmp_path):
    folders, small = {name: tmp_path / name for name in COMMANDS}, on_pictures(tmp_path)
    for name, overrides in COMMANDS.items():
        command = [key.format_map(folders) for key in overrides]
        if "dataset=shapes" in command:
            command = [key for key in command if key != "dataset=shapes"] + list(small)
        run_here(*command, "logger=none", f"hydra.run.dir={folders[name]}", cwd=tmp_path).succeeded()
