"""Where each domain's data comes from, by (benchmark, domain).

Every domain has STEPS for a person to follow. Those with a direct public address also have DOWNLOADS. Addresses, sizes
and checksums are as given by torchvision, TensorFlow Datasets, torchreid, datasets-mila and other public loaders.
"""

from sdgbench.orchestrator.data.corruptions import ALL, GROUPS
from sdgbench.orchestrator.data.download import Download

_CIFAR = {
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
        "md5:c58f30108f718f92721af3b95e74349a",
        size=None,
        into="",
        makes=tuple(
            f"cifar-10-batches-py/{name}"
            for name in (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch", "batches.meta")
        ),
    ),
    "cifar100": Download(
        "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
        "md5:eb9058c3a382ffc7106e4002c42a8d85",
        size=None,
        into="",
        makes=tuple(f"cifar-100-python/{name}" for name in ("train", "test", "meta")),
    ),
}

_ARRAYS = ("labels.npy", *(f"{name}.npy" for name in ALL))

_CIFAR_C = {
    "cifar10": Download(
        "https://zenodo.org/record/2535967/files/CIFAR-10-C.tar",
        "sha256:c72763e101c723b7c507b96205f7e938912a5d587376173b825850cf3cb876a7",
        size=2_918_471_680,
        into="",
        makes=tuple(f"CIFAR-10-C/{name}" for name in _ARRAYS),
    ),
    "cifar100": Download(
        "https://zenodo.org/record/3555552/files/CIFAR-100-C.tar",
        "md5:11f0ed0f1191edbf9fa23466ae6021d3",
        size=2_918_473_216,
        into="",
        makes=tuple(f"CIFAR-100-C/{name}" for name in _ARRAYS),
    ),
}

_VISDA = "http://csr.bu.edu/ftp/visda/2019/multi-source"
# Of the official lists as CDTrans/CDTrans keeps them. It lacks the training lists of Real and Quickdraw.
_DOMAINNET_LISTS = {
    "clipart_test": "lines:cd4a45a4dd72b331f44963aeccfa3b31397062bcd7749ec8303fcd2e1ee5b10d",
    "clipart_train": "lines:9d275ce6676e8e3fbe0a2e64e8416da51094b14fb8b5550972b75152b02a83aa",
    "infograph_test": "lines:733a9deee8b5c9ab99b8d4f8e62ff2163f9fc00b14ad7420d9182b2b9ae35699",
    "infograph_train": "lines:4e7ee0302830a630f7eafd72e52e3f8e12b380db3a1e9890230d3881b2b67638",
    "painting_test": "lines:1b97ab422ee911694caa3f8e38e6db225d296fae4f557870211828a91bd33d6d",
    "painting_train": "lines:56a84624f9b0fccbdc413a8697961125378fa75fce47b92c63bb34abfcee414f",
    "quickdraw_test": "lines:17f40d2ea54e976b46c7621b98065780391a47d24324c1c6e9f25676882b66cc",
    "real_test": "lines:e641546e0cf4081003eed8534c30a0a7a8ac999766cfc0a0db1eb6dedf6c0e8e",
    "sketch_test": "lines:9f014c11973d4e512679c9d4a15c68db674d025e4877c885083a2d86fa9cd969",
    "sketch_train": "lines:d924f47616aa76ec1f40aa038e4a9dec6bd5006ff8b221d9192e8ee8ac3a4aff",
}
_DOMAINNET = {
    domain: [
        Download(f"{_VISDA}/{archive}", f"md5:{md5}", size, "domainnet", makes=(domain,)),
        *(
            Download(f"{_VISDA}/domainnet/txt/{name}.txt", _DOMAINNET_LISTS.get(name), None, "domainnet/splits")
            for name in (f"{domain}_train", f"{domain}_test")
        ),
    ]
    for domain, archive, md5, size in (
        ("real", "real.zip", "dcc47055e8935767784b7162e7c7cca6", 6_062_039_589),
        ("painting", "groundtruth/painting.zip", "1ae32cdb4f98fe7ab5eb0a351768abfd", 3_679_366_174),
        ("infograph", "infograph.zip", "720380b86f9e6ab4805bb38b6bd135f8", 4_338_659_804),
        ("clipart", "groundtruth/clipart.zip", "cd0d8f2d77a4e181449b78ed62bccf1e", 1_270_909_081),
        ("sketch", "sketch.zip", "658d8009644040ff7ce30bb2e820850f", 2_633_992_926),
        ("quickdraw", "quickdraw.zip", "bdc1b6f09f277da1a263389efe0c7a66", 459_920_701),
    )
}

# Without extra.tar, whose corruptions are not part of mCE.
_IMAGENET_C = [
    Download(
        f"https://zenodo.org/record/2235448/files/{group}.tar",
        f"md5:{md5}",
        size,
        into="ImageNet-C",
        makes=tuple(f"{name}/{severity}" for name in GROUPS[group] for severity in range(1, 6)),
    )
    for group, md5, size in (
        ("noise", "e80562d7f6c3f8834afb1ecf27252745", 22_565_673_785),
        ("blur", "2d8e81fdd8e07fef67b9334fa635e45c", 7_112_704_951),
        ("weather", "33ffea4db4d93fe4a428c40a6ce0c25d", 12_797_438_995),
        ("digital", "89157860d7b10d5797849337ca2e5c03", 7_757_510_705),
    )
]

_IMAGENET_A = Download(
    "https://people.eecs.berkeley.edu/~hendrycks/imagenet-a.tar",
    "md5:c3e55429088dc681f30d81f4726b6595",
    size=None,
    into="",
    makes=("imagenet-a",),
)

_GRID = Download(
    "http://personal.ie.cuhk.edu.hk/~ccloy/files/datasets/underground_reid.zip",
    checksum=None,
    size=None,
    into="grid",
    makes=tuple(f"underground_reid/{name}" for name in ("probe", "gallery", "features_and_partitions.mat")),
)

_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"
_SVHN = "http://ufldl.stanford.edu/housenumbers"
_LIBSVM = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass"
_DIGITS = {
    "mnist": [
        Download(f"{_MNIST}/{name}-ubyte.gz", f"md5:{md5}", None, "MNIST/raw")
        for name, md5 in (
            ("train-images-idx3", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
            ("train-labels-idx1", "d53e105ee54ea40749a09fcbcd1e9432"),
            ("t10k-images-idx3", "9fb629c4189551a2d022fa330f9573f3"),
            ("t10k-labels-idx1", "ec29112dd5afa0611ce80d1b7f02629c"),
        )
    ],
    "svhn": [Download(f"{_SVHN}/test_32x32.mat", "md5:eb5a983be6a315427106f1b164d9cef3", None, "svhn")],
    "svhn_train": [Download(f"{_SVHN}/train_32x32.mat", "md5:e26dedcc434d2e4c54c9b2d4a06d8373", None, "svhn")],
    "usps": [Download(f"{_LIBSVM}/usps.t.bz2", "md5:8ea070ee2aca1ac39742fdd1ef5ed118", None, "usps")],
}

# Each archive's number on SYNTHIA's site.
_SYNTHIA = {
    ("highway", "01"): {"dawn": 693, "fog": 729, "spring": 743},
    ("new_york", "02"): {"dawn": 705, "fog": 753, "night": 769, "spring": 695, "winter": 773},
    ("old_town", "04"): {"dawn": 716, "fog": 722, "night": 709, "spring": 735, "winter": 781},
}

DOWNLOADS: dict[tuple[str, str], list[Download]] = {
    **{(benchmark, "clean"): [download] for benchmark, download in _CIFAR.items()},
    **{(benchmark, "corrupted"): [download] for benchmark, download in _CIFAR_C.items()},
    **{("domainnet", domain): downloads for domain, downloads in _DOMAINNET.items()},
    ("imagenet", "imagenet-c"): _IMAGENET_C,
    ("imagenet", "imagenet-a"): [_IMAGENET_A],
    ("reid", "grid"): [_GRID],
    **{("digits", domain): downloads for domain, downloads in _DIGITS.items()},
}


def _by_hand(download: Download, layout: str) -> str:
    return f"Download {download.url} and unpack it so that --data holds {layout}."


_OR_COMPUTE = (
    " Or use --set corruptions=simple, which computes nine of the 19 corruptions at these files' strengths. "
    "Its means are not comparable with those on these files."
)
_DRIVE = "https://drive.google.com/uc?id="
# Drive opens a link from before 2017, whose id starts with 0B, only with its resource key.
_MARKET = f"{_DRIVE}0B8-rUzbwVRk0c054eEozWG9COHM&resourcekey=0-8nyl7K9_x37HlQm34MmrYQ"
_MNIST_M = f"{_DRIVE}0B_tExHiYS-0veklUZHFYT19KYjg&resourcekey=0-DE7ivVVSn8PwP9fdHvSUfA"

STEPS: dict[tuple[str, str], str] = {
    **dict.fromkeys(
        (("pacs", domain) for domain in ("art_painting", "cartoon", "photo", "sketch")),
        f"In a browser, download Dassl's copy of PACS, which has the splits: {_DRIVE}1m4X4fROCCXMO0lRLrr6Zz9Vb3974NWhE "
        "(Google Drive). Unpack it so that --data holds pacs/images/<domain>/<class>/ and pacs/splits/.",
    ),
    **dict.fromkeys(
        (("vlcs", domain) for domain in ("caltech101", "labelme", "sun09", "voc2007")),
        f"In a browser, download DomainBed's VLCS.tar.gz: {_DRIVE}1skwblH1_okBwxWxmRsp9_qi15hyPpxg8 (Google Drive). "
        "Unpack it so that --data holds VLCS/<domain>/<class>/.",
    ),
    **dict.fromkeys(
        (("terra-incognita", f"location_{number}") for number in (100, 38, 43, 46)),
        "Cut it from Caltech Camera Traps with DomainBed's script domainbed/scripts/download.py, so that --data holds "
        "terra_incognita/location_<number>/<class>/.",
    ),
    **dict.fromkeys(
        [("colored-mnist", domain) for domain in ("plus_90", "plus_80", "minus_90")]
        + [("rotated-mnist", f"rotated_{angle}") for angle in range(0, 90, 15)],
        "It is computed from MNIST, which `sdgbench data download digits` fetches.",
    ),
    ("cifar10", "clean"): _by_hand(_CIFAR["cifar10"], "cifar-10-batches-py/"),
    ("cifar10", "corrupted"): _by_hand(_CIFAR_C["cifar10"], "CIFAR-10-C/") + _OR_COMPUTE,
    ("cifar100", "clean"): _by_hand(_CIFAR["cifar100"], "cifar-100-python/"),
    ("cifar100", "corrupted"): _by_hand(_CIFAR_C["cifar100"], "CIFAR-100-C/") + _OR_COMPUTE,
    **dict.fromkeys(
        (("office-home", domain) for domain in ("art", "clipart", "product", "real_world")),
        "In a browser, download OfficeHomeDataset_10072016.zip from https://www.hemanthdv.org/officeHomeDataset.html "
        "(MD5 b1c14819770c4448fd5b6d931031c91c). Unpack it and rename its folder so that --data holds "
        "office_home/<domain>/<class>/.",
    ),
    **{
        ("domainnet", domain): _by_hand(archive, f"domainnet/{domain}/<class>/")
        + f" Put {train.url} and {test.url} in domainnet/splits/."
        for domain, (archive, train, test) in _DOMAINNET.items()
    },
    ("imagenet", "imagenet"): (
        "Register and download ILSVRC2012_img_train.tar and ILSVRC2012_img_val.tar from "
        "https://image-net.org/challenges/LSVRC/2012/2012-downloads.php in a browser. Unpack them so that --data holds "
        "imagenet/train/<wnid>/ and imagenet/val/<wnid>/. The validation images come in one flat folder and must be "
        "sorted by class, with the labels in ILSVRC2012_devkit_t12.tar.gz."
    ),
    ("imagenet", "imagenet-c"): (
        "Download noise.tar, blur.tar, weather.tar and digital.tar from https://zenodo.org/record/2235448 and unpack "
        "them so that --data holds ImageNet-C/<corruption>/<1-5>/<wnid>/."
    ),
    ("imagenet", "imagenet-a"): _by_hand(_IMAGENET_A, "imagenet-a/<wnid>/"),
    ("imagenet", "stylized"): (
        "Stylized-ImageNet has no download: make it on a GPU from ImageNet and Kaggle's Painter by Numbers, with the "
        "code at https://github.com/rgeirhos/Stylized-ImageNet (the whole set takes about 134 GB). Put its validation "
        "images under --data in stylized-imagenet/val/<wnid>/."
    ),
    ("reid", "market1501"): (
        f"In a browser, download Market-1501-v15.09.15.zip from {_MARKET} (Google Drive, "
        "MD5 65005ab7d12ec1c44de4eeafe813e68a). Unpack it so that --data holds market1501/Market-1501-v15.09.15/."
    ),
    ("reid", "grid"): _by_hand(_GRID, "grid/underground_reid/"),
    **{
        ("digits", domain): f"Download {', '.join(file.url for file in files)} into {files[0].into}/ under --data."
        for domain, files in _DIGITS.items()
    },
    ("digits", "mnist_m"): (
        f"In a browser, download mnist_m.tar.gz from {_MNIST_M} (Google Drive, SHA-256 "
        "022d6584383f38fce6f53ca1387dcac9a51986cee5e4d231544546ec103501a6). Unpack it so that --data holds "
        "mnist_m/mnist_m_test/ and mnist_m/mnist_m_test_labels.txt."
    ),
    ("digits", "syn"): (
        "In a browser, download synth/synth_test_32x32.mat from https://github.com/domainadaptation/datasets (SHA-256 "
        "6285fe9a1c6f27b379a47263907a37899b59ce86948fd343a5b904435cde5bcc). Put that file under --data in syn/. It is "
        f"also in SynthDigits.zip at {_DRIVE}0B9Z4d7lAwbnTSVR1dEFSRUFxOUU, where Google Drive may ask for access."
    ),
    **{
        ("synthia", f"{place}_{weather}"): (
            f"In a browser, download http://synthia-dataset.net/download/{number}/ and unpack it so that --data holds "
            f"synthia/SYNTHIA-SEQS-{sequence}-{weather.upper()}/."
        )
        for (place, sequence), numbers in _SYNTHIA.items()
        for weather, number in numbers.items()
    },
}
