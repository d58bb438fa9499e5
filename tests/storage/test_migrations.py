import pickle
import shutil

import pytest

import dpplc
from dpplc.storage import migrations
from tests.released.cases import CASES, FIXTURES


def test_a_file_takes_the_steps_from_its_own_version_on(monkeypatch):
    steps = tuple(lambda _, content, k=k: {"steps": (*content["steps"], k)} for k in (1, 2))
    monkeypatch.setattr(migrations, "STEPS", steps)
    taken = [migrations.migrated("model", version, {"steps": ()})["steps"] for version in (1, 2, 3)]
    assert taken == [(1, 2), (2,), ()]


@pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")
def test_models_pickles_and_checkpoints_are_all_migrated(monkeypatch, tmp_path):
    def step(kind, content):
        if kind == "checkpoint":
            return content | {"data": "another digest"}
        return {"model": content["model"] | {"interrupted": True}}

    checkpoint = shutil.copy(FIXTURES / "format-1/groups.finished", tmp_path)
    model = CASES["groups"].fit(checkpoint)
    model.save(tmp_path / "model")
    monkeypatch.setattr(migrations, "STEPS", (*migrations.STEPS, step))
    assert not model.interrupted
    assert dpplc.load(tmp_path / "model").interrupted
    assert pickle.loads(pickle.dumps(model)).interrupted
    with pytest.raises(dpplc.Error, match="from other data"):
        CASES["groups"].fit(checkpoint)
