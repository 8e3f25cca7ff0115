"""The stages of the pipeline. Each has a script in spcl/scripts, and a folder in the store."""

from spcl.paths import PACKAGE

# Raise a stage's version whenever a code change alters its numbers. All that depends on it is then remade.
SETTLED_STAGES = {
    "download": 1,
    "generate_shapes": 1,
    "unpack_parquet": 1,
    "index_images": 2,
    "pack_images": 1,
    "pack_views": 1,
    "extract_silhouettes": 1,
    "pack_masks": 1,
    "stylise_images": 2,
    "rank_masks": 1,
    "make_counterfactuals": 1,
    "make_cues": 2,
    "pack_ood": 1,
    "pack_test": 1,
    "collect_samples": 1,
    "import_model": 2,
    "pretrain": 1,
    "blend_weights": 2,
    "extract_features": 1,
    "evaluate_linear": 2,
    "evaluate_knn": 2,
    "evaluate_style": 2,
    "evaluate_smoothgrad": 2,
    "evaluate_ami": 1,
    "evaluate_cues": 2,
    "evaluate_ood": 2,
    "evaluate_prototypes": 2,
    "evaluate_fusion": 2,
    "evaluate_test": 2,
    "evaluate_dist": 1,
    "evaluate_dial": 4,
}
FOLDER_SCRIPTS = ("update_study", "write_report")  # these work on a study's folder, and store nothing

# Any other script is a stage that a user has added. Its source is part of its jobs' keys, so every edit reruns it.
_SCRIPTS = sorted(file.stem for file in (PACKAGE / "scripts").glob("[!_.]*.py"))
ADDED_STAGES = [name for name in _SCRIPTS if name not in (*SETTLED_STAGES, *FOLDER_SCRIPTS)]
STAGE_VERSIONS = SETTLED_STAGES | dict.fromkeys(ADDED_STAGES, 1)
EVALUATION_STAGES = [stage for stage in STAGE_VERSIONS if stage.startswith("evaluate_")]
EVALUATIONS = [stage.removeprefix("evaluate_") for stage in EVALUATION_STAGES]
