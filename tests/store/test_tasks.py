from pathlib import Path

import pytest

from spcl.store.tasks import Task, UndeclaredSetting, as_settings


def test_a_job_can_read_only_the_settings_that_it_declared():
    settings = Task({"lr": 0.5}, {}, {}, Path()).settings
    assert settings["lr"] == settings.get("lr") == as_settings(settings).lr == 0.5
    for read in (
        lambda: settings["momentum"],
        lambda: settings.get("momentum", 0),
        lambda: as_settings(settings).momentum,
    ):
        with pytest.raises(UndeclaredSetting, match="momentum"):
            read()
