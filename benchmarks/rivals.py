"""Train the learned error bars that uncertainty.py compares with the shipped ones."""

import argparse
from pathlib import Path

import jax

import jaxuq as uq
from jaxuq.training import CRPSLoss, RegularisedLoss, muon, train

KEY = jax.random.key(0)


def plans():
    """For each name: the model, its loss and its steps. Those of one kind get the same steps."""
    gunet = uq.pretrained("radio-gunet")
    heads = {
        "residual": uq.ResidualHead(),
        "gaussian": uq.GaussianHead(),
        "softmax": uq.SoftmaxHead(),
        "quantile": uq.QuantileHead(),
    }
    for name, head in heads.items():
        yield f"{name} head", uq.LearnedBars(KEY, gunet, head), None, 600
    unet = uq.GAN(uq.UNetGenerator(KEY, uq.pretrained("radio-unet")))
    yield "unet gan", unet, CRPSLoss(tuned=True), 2000
    gan = uq.GAN(uq.GUNetGenerator(KEY, gunet))
    yield "crps", gan, CRPSLoss(tuned=True), 500
    gan = gan.with_critic(uq.Critic(KEY))
    yield "crps with critic", gan, CRPSLoss(adversarial=0.1, tuned=True), 500
    yield "regularised with critic", gan, RegularisedLoss(adversarial=0.1), 500


def rivals(folder):
    """Each trained model, from `folder` if it is there. Empty it when the plans change."""
    examples = uq.radio.Examples(uq.radio.Skies((64, 64)))
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, model, loss, steps in plans():
        if not (path := Path(folder) / f"{name}.jaxuq").exists():
            options = {"batch": 2, "loss": loss, "validation_size": 8}
            run = train(KEY, model, examples, steps, optimizer=muon(steps, 2.5e-3), **options)
            uq.save(path, run.model)
        yield name, uq.load(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    for name, model in rivals(parser.parse_args().folder):
        print(name, model.trained.card)
