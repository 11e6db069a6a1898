"""Names that the command line lists in its help, without importing JAX."""

MODELS = (
    "radio-gunet",
    "radio-unet",
    "radio-unrolled",
    "radio-denoiser",
    "radio-gan",
    "radio-quantiles",
    "radio-ridge",
    "radio-score",
    "lensing-gan",
    "generic-denoiser",
)
# The default is first. The GAN is as tight, but adds a faint glow where the array is blind.
RADIO_METHODS = ("bootstrap", "gan", "quantiles", "gunet", "unrolled", "unet", "pnp", "ridge")
