import pytest

from vitlab.config.continuing import Settings, continued_values, differences

TYPED = ["+experiment=retrain", "recipe.epochs=3"]


def settings(recipe, overrides=TYPED, file_keys=(), **others):
    values = {"task": {"name": "retrain"}, "search": {}, "recipe": {"epochs": 3} | recipe}
    return Settings(values | others, overrides, file_keys)


def users(stored, today):
    return [str(difference) for difference in differences(stored, today) if difference.is_the_users]


def test_changed_and_added_defaults_leave_the_run_as_it_began():
    stored = settings({"lr": 1}, logger={"name": "csv"}, trainer={"workers": 1})
    today = settings({"lr": 2, "keep": "best"}, logger={"name": "none"}, trainer={"workers": 2}, callbacks={})
    assert users(stored, today) == []
    values = continued_values(stored, today)
    assert values == today.values | {"recipe": {"epochs": 3, "lr": 1}}
    assert not list(differences(stored, today._replace(values=values)))


def test_a_group_that_the_task_does_not_read_may_differ():
    assert not list(differences(settings({}, proxy={"u": 1}), settings({}, proxy={"u": 2})))


@pytest.mark.parametrize(
    ("stored", "today", "found"),
    [
        (settings({"lr": 1}), settings({"lr": 2}, [*TYPED, "recipe.lr=2"]), "recipe.lr=1, not 2"),
        (settings({"lr": 1}, [*TYPED, "recipe.lr=1"]), settings({"lr": 2}), "recipe.lr=1, not 2"),
        (settings({}), settings({"lr": 2}, [*TYPED, "+recipe.lr=2"]), "recipe.lr=unset, not 2"),
        (settings({"lr": 1}), settings({}, [*TYPED, "~recipe.lr"]), "recipe.lr=1, not unset"),
        (settings({"lr": 1}), settings({"lr": 2}, [*TYPED, "recipe=other"]), "recipe.lr=1, not 2"),
        (settings({"lr": 1}), settings({"lr": 2}, file_keys=["recipe.lr"]), "recipe.lr=1, not 2"),
        (settings({"lr": 1}, file_keys=["recipe.lr"]), settings({"lr": 2}), "recipe.lr=1, not 2"),
        (settings({"name": "a"}), settings({"name": "b"}, file_keys=["recipe"]), "recipe.name=a, not b"),
        (
            settings({}),
            settings({}, [*TYPED, "callbacks=stop"], callbacks={"stop": {"patience": 1}}),
            "callbacks.stop.patience=unset, not 1",
        ),
    ],
)
def test_what_the_user_changed_is_a_different_run(stored, today, found):
    assert users(stored, today) == [found]
