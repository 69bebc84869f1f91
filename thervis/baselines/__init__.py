"""The methods that the papers compare against. docs/baselines.md says how faithful each one is."""

from collections.abc import Callable

import keras

from thervis.baselines import aar, alexnet, cnndiag, deblur_gan, omncnn, rrdb_gan, srcnn, tcnn
from thervis.baselines.blind_deconvolution import BlindDeconvolution
from thervis.baselines.deblur_nerf import DeblurNerf
from thervis.baselines.protocols import Fitter, Game
from thervis.models.starts import start_classifier

BUILDERS: dict[str, Callable[..., keras.Model]] = {
    "aar": aar.aar,
    "alexnet": alexnet.alexnet,
    "cnndiag": cnndiag.cnndiag,
    "omncnn": omncnn.omncnn,
    "tcnn": tcnn.tcnn,
    "deblur_gan": deblur_gan.generator,
    "deblur_gan_critic": deblur_gan.critic,
    "srcnn": srcnn.srcnn,
    "rrdb_gan": rrdb_gan.generator,
    "rrdb_gan_critic": rrdb_gan.critic,
}
STARTS: dict[str, Callable[[keras.Model], None]] = {
    **dict.fromkeys(("aar", "alexnet", "cnndiag", "omncnn", "tcnn"), start_classifier),
    "deblur_gan": deblur_gan.start,
    "srcnn": srcnn.start,
    "rrdb_gan": rrdb_gan.start,
}
GAMES: dict[str, Game] = {"deblur_gan": deblur_gan.GAME, "rrdb_gan": rrdb_gan.GAME}
FITTERS: dict[str, Callable[..., Fitter]] = {
    "blind_deconvolution": BlindDeconvolution,
    "deblur_nerf": DeblurNerf,
}
