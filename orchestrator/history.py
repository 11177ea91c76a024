"""What stored runs need to be remembered, so that the rest of the code states only today's behaviour."""

# The settings that a class gained, with the value that its older runs had. At that value a setting is left out of a
# run's id, so those runs are still found. A forgotten entry causes retraining, and never a wrong number.
ADDED_SETTINGS: dict[str, dict[str, object]] = {
    "sdgbench.models.vit.ViT": {"input_normalisation": "half"},
    "sdgbench.orchestrator.benchmarks.cifar.CIFAR": {"held_out": 0},
    "sdgbench.orchestrator.benchmarks.class_folders.Transfer": {"protocol": "own"},
    "sdgbench.orchestrator.methods.alt.ALT": {"centred": False},
    "sdgbench.orchestrator.methods.cperb.CPerb": {"strong_view": "colour"},
    "sdgbench.orchestrator.methods.jigen.JiGen": {"colour_view": False},
    "sdgbench.orchestrator.methods.mixstyle.MixStyle": {"partners": "random"},
    "sdgbench.orchestrator.methods.pden.PDEN": {"operation_set": "torchvision", "schedule_span": "run"},
    "sdgbench.orchestrator.methods.randaugment.RandAugment": {"operation_set": "torchvision"},
    "sdgbench.orchestrator.methods.rsc.RSC": {"colour_view": False},
    "sdgbench.orchestrator.recipe.Recipe": {
        "optimiser": "sgd",
        "replicas": 1,
        "sampler": "shuffled",
        "adam_betas": (0.9, 0.999),
        "adam_eps": 1e-8,
        "layer_decay": 1,
        "clip_norm": None,
        "lr_warmup": 0,
        "classifier_only": 0,
        "freeze_batch_norm": False,
        "dropout": 0,
        "batch_per_source": False,
        "translation": 0,
        "saturation": 0,
        "hue": 0,
        "grey_chance": 0,
        "augmented": "none",
        "precision": "auto",
    },
    "sdgbench.perturbations.feature.mixpatch.MixPatch": {"detach": False},
}

# By the name of a class, the argument of its constructor whose default has changed. A sweep's values are in the id,
# but those of a plugin's own call are not. So this goes into the id of a plugin that may rely on such a default.
CHANGED_DEFAULTS = {"CPerb": "position", "MixPatch": "scope"}

# The settings of the recipe that are logged under their bare names. The others are logged as `recipe.NAME`.
BARE_RECIPE_PARAMETERS = (
    *("batch_size", "accumulate", "epochs", "steps", "train_images", "optimiser", "lr", "head_lr_factor", "momentum"),
    *("nesterov", "weight_decay", "schedule", "drops", "label_smoothing", "image_size", "crop_area", "padding", "flip"),
    *("brightness", "contrast"),
)
