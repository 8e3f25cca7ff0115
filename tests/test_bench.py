import json
from importlib.util import find_spec

from studies import command


def test_bench_times_each_contender(tmp_path):
    """That it runs and reports. How fast is for the benchmark to say."""
    names = ["spcl", "bare", "lightly" if find_spec("lightly") else "torchvision"]
    small = ["preset=quick", "image_size=16", "threads=1", "--images=32", "--jpeg-size=32", "--repeats=1"]
    printed = command("spcl", "bench", *small, f"--contenders={','.join(names)}", "--json", folder=tmp_path).stdout
    speeds = json.loads(printed[printed.rindex("{") :])
    assert list(speeds) == names and min(speeds.values()) > 0
    assert "32 images, checked and packed" in printed and "peak MB" in printed
    assert not list(tmp_path.iterdir())
