"""Groups of settings that several jobs or commands read together."""

from spcl.config.settings import keys_of

DATA_KEYS = keys_of("data")
PRETRAINING_KEYS = keys_of("pretraining", "augmentation")
FINETUNING_KEYS = keys_of("finetuning", "loading")
EVALUATION_KEYS = keys_of("scoring")
MACHINE_KEYS = keys_of("machine")

CHECKPOINT_KEYS = ("backbone", *keys_of("loading"))  # what a checkpoint does not say of itself
VIEW_KEYS = ("image_size", "centre_crop", "interpolation", "crop_mode")  # how an image is shown for scoring
SCORING_KEYS = ("backbone", "patch_size", "probe", *VIEW_KEYS)  # two methods that differ in these are no fair pair
SGD_PROBE_KEYS = ("probe_epochs", "probe_lr", "probe_batch_size")
SHOWN_IMAGE_KEYS = ("smoothgrad_count", "smoothgrad_images")  # which held-out images the report shows
AUGMENTATION_KEYS = ("image_size", *keys_of("augmentation"))
TRAINING_KEYS = (
    *("backbone", "batch_size", "batch_norm_groups", "precision", "lr", "momentum", "weight_decay"),
    *AUGMENTATION_KEYS,
)
PROTOTYPE_KEYS = ("clusters", "num_negative_prototypes", "concentration_alpha")
# Options that the papers do not have. Each joins a job's key only when it is on.
LOOP_OPTIONS = ("optimiser", "patch_size", "lr_warmup_share", "colour_weight", "flip")
SHAPE_TERM_OPTIONS = ("prototype_layers", "doubtful_share", "shape_weight", "shape_embedding", "mask_weight")
SPCL_OPTIONS = (*SHAPE_TERM_OPTIONS, "fade_share")
# The settings that one method of a study may have to itself.
METHOD_DATA_KEYS = ("stored_size", "silhouettes")
SWEEPABLE_KEYS = (
    *METHOD_DATA_KEYS,
    *(key for key in PRETRAINING_KEYS if key != "counterfactuals"),
    *("training_size", "views", "blend", "max_loss"),
    *("probe", *SGD_PROBE_KEYS, "knn_neighbours"),
)
