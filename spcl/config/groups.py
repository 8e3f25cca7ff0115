"""Groups of settings that several jobs or commands read together."""

from spcl.config.settings import KEYS


def _section(first: str, after_last: str) -> tuple[str, ...]:
    return KEYS[KEYS.index(first) : KEYS.index(after_last)]


# The sections of `Settings`. A new setting joins the one that it is written in.
DATA_KEYS = _section("images", "backbone")
PRETRAINING_KEYS = _section("backbone", "init")
FINETUNING_KEYS = _section("init", "probe")
EVALUATION_KEYS = _section("probe", "device")
MACHINE_KEYS = KEYS[KEYS.index("device") :]

CHECKPOINT_KEYS = ("backbone", "mean", "std", "prefix")  # what a checkpoint does not say of itself
VIEW_KEYS = ("image_size", "centre_crop", "interpolation", "crop_mode")  # how an image is shown for scoring
SCORING_KEYS = ("backbone", "patch_size", "probe", *VIEW_KEYS)  # two methods that differ in these are no fair pair
AUGMENTATION_KEYS = ("image_size", *_section("crop_scale", "precision"))
TRAINING_KEYS = (
    *("backbone", "batch_size", "batch_norm_groups", "precision", "lr", "momentum", "weight_decay"),
    *AUGMENTATION_KEYS,
)
PROTOTYPE_KEYS = ("clusters", "num_negative_prototypes", "concentration_alpha")
# Options that the papers do not have. Each joins a job's key only when it is on.
LOOP_OPTIONS = ("optimiser", "patch_size", "lr_warmup_share", "colour_weight")
SHAPE_TERM_OPTIONS = ("prototype_layers", "doubtful_share", "shape_weight", "shape_embedding", "mask_weight")
SPCL_OPTIONS = (*SHAPE_TERM_OPTIONS, "fade_share")
# The settings that one method of a study may have to itself.
METHOD_DATA_KEYS = ("stored_size", "silhouettes")
SWEEPABLE_KEYS = (
    *METHOD_DATA_KEYS,
    *(key for key in PRETRAINING_KEYS if key != "counterfactuals"),
    *("training_size", "blend"),
    *_section("probe", "sample"),
    "knn_neighbours",
)
