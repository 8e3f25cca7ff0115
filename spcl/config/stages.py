"""The stages of the pipeline. Each has a script in spcl/scripts, and a folder in the store."""

from spcl.config.evaluations import EVALUATIONS

EVALUATION_STAGES = {f"evaluate_{name}": evaluation for name, evaluation in EVALUATIONS.items()}
# Raise a stage's version whenever a code change alters its numbers. All that depends on it is then remade.
STAGE_VERSIONS = {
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
    "blend_weights": 1,
    "extract_features": 1,
    **{stage: evaluation.version or 1 for stage, evaluation in EVALUATION_STAGES.items()},
}
