"""What a verdict's names for evidence mean, in a radiologist's words."""

# Of a breast's suspicion.
BREAST_EVIDENCE = {
    "mass": "most suspicious mass",
    "calcification": "most suspicious calcification cluster",
    "other breast": "comparison with the other breast",
}
# Of one finding's score.
FINDING_EVIDENCE = {
    "network": "appearance, judged by a neural network",
    "second look": "close-up, judged by a second network",
    "other view": "comparison with the other view",
    "position": "position in the breast",
    "contrast": "contrast with the tissue around it",
    "margin": "sharpness of its margin",
    "basis functions": "learned patterns of texture",
    "specks": "number of bright specks",
    "not in a line": "check that the specks are not in a line",
    "coarse or vascular": "check for coarse or vascular calcification",
}
