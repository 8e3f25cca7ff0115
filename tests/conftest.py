import os
from pathlib import Path

import pytest

# Tests run side by side, and bit-for-bit checks need the same thread count in every process.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Hundreds of short jobs would each compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Real images and reference values, which are kept beside the repository and not in it."""
    if not SHARED.is_dir():
        pytest.skip("../shared, with its real images and reference values, is absent")
    return SHARED


@pytest.fixture(autouse=True, scope="session")
def quick_pdf_fonts():
    """Embedding TrueType fonts is a third of a figure's time. Reports that a process of their own writes keep them."""
    from spcl.report.plotting import STYLE

    STYLE["pdf.fonttype"] = 3


@pytest.fixture
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def pytest_collection_modifyitems(items):
    """Tests that start many processes go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_faults.py", "test_snakefile.py", "test_extending.py"))
