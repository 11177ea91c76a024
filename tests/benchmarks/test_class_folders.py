"""Office-Home, DomainNet and ImageNet, as different toolkits lay them out."""

import gzip
import shutil

import pytest

from sdgbench.orchestrator.benchmarks import domainnet
from sdgbench.orchestrator.benchmarks.domainnet import DomainNet
from sdgbench.orchestrator.benchmarks.imagenet import ImageNet
from sdgbench.orchestrator.benchmarks.office_home import OfficeHome
from sdgbench.orchestrator.data.download import lines_digest
from sdgbench.orchestrator.data.download_urls import DOWNLOADS
from sdgbench.orchestrator.data.images import AbsentError
from sdgbench.orchestrator.errors import InputError
from tests import miniature
from tests.miniature import WNIDS


def test_office_home_is_the_same_under_each_toolkits_names(tmp_path):
    miniature.office_home(tmp_path)
    original = OfficeHome().read(tmp_path, "real_world")
    assert [OfficeHome.classes[label] for label in original.sets["val"].labels] == ["Alarm_Clock", "Table", "TV"]
    assert "lacks 62 of its classes in train (Backpack" in OfficeHome().shortfalls("real_world", original)[1]
    expected = original.fingerprints()
    root = (tmp_path / "OfficeHomeDataset_10072016").rename(tmp_path / "office_home")
    domain = (root / "Real World").rename(root / "real_world")
    (domain / "Alarm_Clock").rename(domain / "alarm clock")
    assert OfficeHome().read(tmp_path, "real_world").fingerprints() == expected
    shutil.rmtree(domain / "TV")
    with pytest.raises(InputError, match="no images of the class 'TV'"):
        OfficeHome().read(tmp_path, "real_world")


def test_office_home_keeps_dassls_split(tmp_path):
    for path in ("train/TV/1.jpg", "val/TV/0.jpg", "train/Bed/2.jpg"):
        miniature.image(tmp_path / "office_home_dg/art" / path)
    sets = OfficeHome().read(tmp_path, "art").sets
    assert sets["val"].names.tolist() == [b"val/TV/0.jpg"]
    assert (len(sets["train"]), len(sets["test"])) == (2, 3)


def test_domainnet_follows_its_lists_and_keeps_official_labels_without_them(tmp_path):
    miniature.domainnet(tmp_path)
    miniature.image(tmp_path / "domainnet/sketch/t-shirt/duplicate.jpg")
    test = DomainNet().read(tmp_path, "sketch").sets["test"]
    assert test.labels.tolist() == [0] * 3 + [308] * 3 + [327] * 3
    assert all(b"/test_" in name for name in test.names)
    assert all(b"/train_" in name for name in DomainNet().read(tmp_path, "real").sets["train"].names)

    shutil.rmtree(tmp_path / "domainnet/splits")
    (tmp_path / "domainnet").rename(tmp_path / "domain_net")
    unlisted = DomainNet().read(tmp_path, "sketch")
    assert unlisted.sets["test"].labels.tolist() == [0] * 6 + [308] * 6 + [327] * 7
    assert "all its images" in unlisted.notes[0]


def test_domainbed_reads_only_the_files_of_domainnets_lists(tmp_path, monkeypatch):
    miniature.domainnet(tmp_path)
    miniature.image(tmp_path / "domainnet/sketch/t-shirt/duplicate.jpg")
    names = DomainNet().read_whole(tmp_path, "sketch").sets["all"].names
    assert sorted({name.rpartition(b"/")[2].partition(b"_")[0] for name in names}) == [b"test", b"train"]
    assert len(names) == 18

    shutil.rmtree(tmp_path / "domainnet/splits")
    monkeypatch.setitem(domainnet._WHOLE, "sketch", 18)
    with pytest.raises(InputError, match=r"has 19 images, and DomainBed keeps 18.*sketch_train\.txt"):
        DomainNet().read_whole(tmp_path, "sketch")
    (tmp_path / "domainnet/sketch/t-shirt/duplicate.jpg").unlink()
    assert DomainNet().read_whole(tmp_path, "sketch").sets["all"].names.tolist() == names.tolist()


def test_domainnets_real_lists_have_the_pinned_checksums_and_domainbeds_counts(real_lists):
    real = miniature.domainnet_lists(real_lists)
    pinned = {each.name: each.checksum for files in DOWNLOADS.values() for each in files}
    for name, lines in real.items():
        assert pinned[name] == "lines:" + lines_digest("\r\n".join(reversed(lines)).encode())
    for domain in ("clipart", "infograph", "painting", "sketch"):
        assert len(real[f"{domain}_train.txt"] + real[f"{domain}_test.txt"]) == DomainNet().whole_size(domain)


def test_domainnets_labels_equal_the_real_lists(real_lists, tmp_path):
    expected = {}
    for lines in miniature.domainnet_lists(real_lists).values():
        for path, _, label in (line.rpartition(" ") for line in lines):
            assert expected.setdefault(path.split("/")[1], int(label)) == int(label)
    for name in expected:
        miniature.image(tmp_path / f"domainnet/sketch/{name}/0.jpg")
    test = DomainNet().read(tmp_path, "sketch").sets["test"]
    assert {test.path(i).parent.name: label for i, label in enumerate(test.labels)} == expected
    assert len(expected) == 345


def test_imagenets_labels_are_places_among_all_1000_classes(tmp_path):
    miniature.imagenet(tmp_path)
    assert ImageNet().read(tmp_path, "imagenet").sets["test"].labels.tolist() == [0, 6, 11]
    assert ImageNet().read(tmp_path, "imagenet-a").sets["test"].labels.tolist() == [6, 11]
    assert ImageNet().read(tmp_path, "stylized").sets["test"].labels.tolist() == [0, 6, 11]
    (tmp_path / "ImageNet-C/weather").mkdir()
    (tmp_path / "ImageNet-C/fog").rename(tmp_path / "ImageNet-C/weather/fog")
    assert len(ImageNet().read(tmp_path, "imagenet-c").sets) == 75
    shutil.rmtree(tmp_path / "ImageNet-C/snow/4")
    with pytest.raises(AbsentError, match="severities of snow"):
        ImageNet().read(tmp_path, "imagenet-c")


@pytest.mark.parametrize("toolkit", ["caffe", "kaggle"])
def test_a_flat_validation_folder_is_the_same_data(tmp_path, toolkit):
    miniature.imagenet(tmp_path, targets=())
    expected = ImageNet().read(tmp_path, "imagenet").fingerprints()
    root = tmp_path / "imagenet"
    for path in list(root.glob("val/*/*")):
        path.rename(root / "val" / path.name)
        path.parent.rmdir()
    with pytest.raises(InputError, match=r"no val\.txt"):
        ImageNet().read(tmp_path, "imagenet")
    if toolkit == "caffe":
        (root / "val.txt").write_text("".join(f"ILSVRC2012_val_{label:08}.JPEG {label}\r\n" for label in WNIDS))
    else:
        (tmp_path / "ILSVRC/Data").mkdir(parents=True)
        root.rename(tmp_path / "ILSVRC/Data/CLS-LOC")
        rows = [f"ILSVRC2012_val_{label:08},{wnid} 1 2 3 4 " for label, wnid in WNIDS.items()]
        (tmp_path / "LOC_val_solution.csv").write_text("\n".join(["ImageId,PredictionString", *rows]))
    assert ImageNet().read(tmp_path, "imagenet").fingerprints() == expected


def test_the_real_validation_list_gives_50_images_of_each_class(real_lists, tmp_path):
    miniature.imagenet(tmp_path, targets=())
    shutil.rmtree(tmp_path / "imagenet/val")
    (tmp_path / "imagenet/val").mkdir()
    listing = gzip.decompress((real_lists / "imagenet/val.txt.gz").read_bytes())
    (tmp_path / "imagenet/val.txt").write_bytes(listing)
    for name in listing.decode().split()[::2]:
        (tmp_path / "imagenet/val" / name).touch()
    test = ImageNet().read(tmp_path, "imagenet").sets["test"]
    assert test.labels.tolist() == [label for label in range(1000) for _ in range(50)]
    assert test.names[65 * 50] == b"ILSVRC2012_val_00000001.JPEG"
