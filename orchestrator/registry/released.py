"""The names that the first release had. A name that came later must not take the place of a user's own.

Never add to these lists: whatever they lack counts as later.
"""

# By role and part.
_SETTINGS = {
    "recipe": {
        "recipe": (
            "batch_size accumulate epochs steps train_images optimiser lr head_lr_factor momentum "
            "nesterov weight_decay schedule drops label_smoothing image_size crop_area padding flip "
            "brightness contrast"
        ),
    },
    "scoring": {
        "scoring": "eval_images evaluations stage",
    },
    "fine-tuning": {
        "fine-tuning": "shots tuning_steps tuning_lr",
    },
    "benchmark": {
        "cifar10": "corruptions",
        "cifar100": "corruptions",
        "demo": "",
        "digits": "",
        "domainnet": "",
        "folder": "path label",
        "imagenet": "",
        "office-home": "",
        "pacs": "",
        "reid": "",
        "synthia": "void",
    },
    "backbone": {
        "convnet": "",
        "digitnet": "",
        "fcn": "weights",
        "osnet": "weights",
        "resnet18": "weights",
        "resnet50": "weights",
        "vit": "weights",
        "wideresnet": "depth width",
    },
    "method": {
        "aba": "warm_up inner_steps inner_lr js_share kl_weight",
        "acvc": "attention_weight",
        "ada": "phases interval inner_steps inner_lr distance_weight",
        "advprop": "epsilon inner_steps",
        "alt": "warm_up inner_steps inner_lr js_share",
        "asa": "positions reversal",
        "asr-norm": "learned_share",
        "augmix": "level chains js_weight",
        "autoaugment": "policy",
        "ccsa": "pair_weight margin",
        "cperb": "routes lambda consistency position probability jitter greyscale batch_norm",
        "crossnorm": "chance active_units boxes",
        "cutmix": "chance concentration",
        "cutout": "hole",
        "d-sne": "pair_weight",
        "dsu": "chance positions",
        "efdmix": "chance positions alpha",
        "erm": "",
        "jigen": "jigsaw_weight ordered permutations classify_shuffled",
        "l2d": "contrastive_weight likelihood_weight club_weight inner_lr",
        "m-ada": (
            "phases interval inner_steps inner_lr distance_weight relaxation_weight meta_lr "
            "autoencoder_epochs domain_images"
        ),
        "me-ada": "phases interval inner_steps inner_lr distance_weight entropy_weight",
        "mixstyle": "chance positions alpha",
        "mixup": "concentration",
        "padain": "chance",
        "pden": "generators generator w_adv w_cyc w_div generator_lr stage_length stage_batch rand_augment",
        "pro-randconv": "repeats offset",
        "randaugment": "operations magnitude",
        "randconv": "mix chance js_weight",
        "rsc": "spatial_share channel_share batch_shares",
        "rsc-asr": "spatial_share channel_share batch_shares learned_share",
        "unimatch": "confidence channel_dropout",
        "xded": "distillation_weight distillation_temperature group_size positions",
    },
    "feature": {
        "cpss": "",
        "dsu": "",
        "efdmix": "alpha",
        "mixpatch": "split shuffle scope eps",
        "mixstyle": "alpha",
    },
}
SETTINGS = {(role, part): names.split() for role, parts in _SETTINGS.items() for part, names in parts.items()}
BARE_KEYS = {name for names in SETTINGS.values() for name in names}

# Of a sweep file and its rows.
FILE_KEYS = [
    "extends",
    "title",
    "note",
    "published",
    "baseline",
    "scale",
    "seeds",
    "keep_weights",
    "further_columns",
    "figure",
    "grid",
    "rows",
    "cited",
]

TABLES = [f"table-{number:02}" for number in range(1, 13)]
SWEEPS = [
    *TABLES,
    "demo",
    "figure-01",
    "figure-04",
    "figure-05",
    "figure-06",
    "figure-07",
    "figure-08",
    "figure-09",
    "figure-10",
    "figure-11",
    "full-grid",
    "pden-cifar",
    "pden-digits",
    "pden-domains",
    "pden-features",
    "pden-few-shot",
    "pden-sensitivity",
    "pden-synthia",
]


def is_added(role: str, part: str, setting: str) -> bool:
    """Whether the first release had the part without the setting."""
    return setting not in SETTINGS.get((role, part), [setting])
