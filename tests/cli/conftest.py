import sys

import pytest

from insitu.cli import main


@pytest.fixture
def command(monkeypatch, capfd, tmp_path):
    """Run `insitu` in this process. Gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["insitu", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capfd.readouterr()

    return call
