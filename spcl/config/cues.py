"""The versions of an image that the evaluation `cues` scores, with the report's name for each."""

CONFLICT = "conflict"
CUES = {
    "original": "Original",
    "grey": "Greyscale",
    "smoothed": "Texture smoothed",
    "edges": "Edges alone",
    "silhouette": "Silhouette alone",
    "shuffled": "Patches shuffled",
    "swapped": "Background swapped",
    "removed": "Object removed",
    CONFLICT: "Cue conflict",
}
