import hashlib
import json
import tarfile
import zipfile

import pytest

from sumbench import BenchError, Download
from sumbench.core.data_folder import LocalData
from synthetic import edit_h5, write_h5, write_ratings, write_standard_archive

SUMME = "eccv16_dataset_summe_google_pool5.h5"


def held(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".lock")


def test_the_headline_command_from_an_empty_data_folder(bench, mirror, data_dir):
    write_standard_archive(mirror.folder, steps=6)
    result = bench.result(
        "run --method sumgda --dataset tvsum --setting augmented --param epochs=1"
    )
    assert mirror.requests == ["/dsnet_datasets.zip", "/ydata-tvsum50.mat"]
    assert result["params"]["hidden"] == 1024
    assert [len(fold["train"]) for fold in result["folds"]] == [154] * 5
    assert result["metrics"]["kendall_tau"]["mean"] is not None
    recorded = json.loads((data_dir / "sources.json").read_text())
    assert len(recorded) == 5
    for name, entry in recorded.items():
        assert entry["sha256"] == hashlib.sha256((data_dir / name).read_bytes()).hexdigest()


def test_a_download_is_tried_again(bench, mirror, data_dir):
    write_standard_archive(mirror.folder, steps=2)
    mirror.failures = 1
    bench("data fetch summe")
    assert len(mirror.requests) == 2
    assert (data_dir / SUMME).exists()


@pytest.mark.parametrize(
    ("served", "cause"),
    [
        (lambda archive: None, "404"),
        (lambda archive: b"<!DOCTYPE html><title>Sign in</title>", "web page"),
        (lambda archive: archive[: len(archive) // 2], "cannot be unpacked"),
    ],
)
def test_a_bad_link_gives_the_manual_steps(bench, mirror, data_dir, served, cause):
    archive = write_standard_archive(mirror.folder, steps=2)
    content = served(archive.read_bytes())
    archive.write_bytes(content) if content else archive.unlink()
    message = bench.error("run --method constant --dataset summe")
    assert cause in message
    assert "bench data import" in message
    assert held(data_dir) == []


def test_a_server_that_is_down_gives_the_manual_steps_and_the_features_at_hand(bench, data_dir):
    write_h5(data_dir / "summe_resnet18.h5")
    message = bench.error("run --method constant --dataset summe")
    assert "did not answer" in message
    assert "--features resnet18" in message


def test_a_wrong_checksum_is_refused(mirror, data_dir, monkeypatch):
    (mirror.folder / "file.txt").write_text("changed")
    monkeypatch.delenv("BENCH_MIRROR")
    url = f"http://127.0.0.1:{mirror.server_port}/file.txt"
    with pytest.raises(BenchError, match="does not match"):
        LocalData().fetch("file.txt", Download(url, {"file.txt": print}, f"md5:{'0' * 32}"))
    assert held(data_dir) == []


def test_without_ratings_tvsum_has_no_rank_correlation(bench, mirror, data_dir):
    write_h5(data_dir / "tvsum_tiny.h5")
    result = bench.result("run --method ridge --dataset tvsum --features tiny")
    assert result["metrics"]["kendall_tau"]["mean"] is None
    assert "ratings are missing" in result["metrics"]["kendall_tau"]["reason"]


def test_ratings_of_other_videos_are_refused(bench, data_dir):
    write_h5(data_dir / "tvsum_tiny.h5")
    write_ratings(data_dir / "ydata-tvsum50.mat", steps=21)
    assert "300 frames of video_1" in bench.error(
        "run --method ridge --dataset tvsum --features tiny"
    )


def test_import_an_archive_inside_an_archive(bench, tmp_path, data_dir):
    with tarfile.open(tmp_path / "package.tgz", "w:gz") as tar:
        tar.add(write_standard_archive(tmp_path, steps=2), "package/inner.zip")
        tar.add(tmp_path / "ydata-tvsum50.mat", "package/matlab/ydata-tvsum50.mat")
    assert "present" not in bench("data").stdout
    bench("data import", tmp_path / "package.tgz")
    assert bench("data").stdout.count("present") == 5


def test_import_a_file_under_another_name_and_overwrite_only_when_told(bench, tmp_path, data_dir):
    first, second = write_h5(tmp_path / "first.h5"), write_h5(tmp_path / "second.h5")
    assert "--as NAME" in bench.error("data import", first)
    bench("data import", first, "--as summe_mine.h5")
    bench("data import", second, "--as summe_mine.h5")
    assert (data_dir / "summe_mine.h5").read_bytes() == first.read_bytes()
    bench("data import", second, "--as summe_mine.h5 --overwrite")
    assert (data_dir / "summe_mine.h5").read_bytes() == second.read_bytes()


def test_the_data_folder_may_be_named_on_either_side_of_the_subcommand(bench, tmp_path):
    file = write_h5(tmp_path / SUMME)
    bench("data --data-dir", tmp_path / "before", "import", file)
    bench("data import", file, "--data-dir", tmp_path / "after")
    assert held(tmp_path / "before") == held(tmp_path / "after") == [SUMME, "sources.json"]


def test_import_checks_the_structure(bench, tmp_path, data_dir):
    file = edit_h5(write_h5(tmp_path / SUMME), {"video_6/features": None})
    assert f"{file}, video_6: 'features' is missing" in bench.error("data import", file)
    assert held(data_dir) == []


@pytest.mark.parametrize("member", [f"../{SUMME}", f"/tmp/{SUMME}", f"a\\..\\..\\{SUMME}"])
def test_an_archive_that_would_unpack_outside_its_folder_is_refused(
    bench, tmp_path, data_dir, member
):
    with zipfile.ZipFile(tmp_path / "archive.zip", "w") as archive:
        archive.writestr(member, write_h5(tmp_path / "own.h5").read_bytes())
    assert "outside its folder" in bench.error("data import", tmp_path / "archive.zip")
    assert held(data_dir) == []
