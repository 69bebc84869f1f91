"""The experiments of the super-resolution paper (doi:10.3390/math11010076)."""

from dataclasses import dataclass, replace
from typing import Any

from thervis.data.blur import Style
from thervis.data.degradation import Degradation
from thervis.experiments.reproduction.plan import (
    OURS,
    TIME_NOTE,
    TIMES,
    Claim,
    Classified,
    Counted,
    Figure,
    Images,
    Paper,
    Restored,
    Row,
    Run,
    Table,
    Timed,
    Validated,
)
from thervis.experiments.reproduction.scales import Designer

FOLDS = 3

_VISIBLE, _THERMAL = _PLANT_SR = "plant-sr-visible", "plant-sr-thermal"
_BICUBIC = None, None
_QUALITY, _MEANS = "psnr ssim", "top1 tpr ppv f1 acc"
_VISIBLE_NOTE = "As in the paper, the other methods see only the visible image."


def describe(design: Designer, open_data: tuple[str, ...]) -> Paper:
    lab, first = _Experiments(design), design.images(0)
    thermal = lab.restored("PlantSR, thermal", _THERMAL, True)
    visible = lab.restored("PlantSR, visible", _VISIBLE, True)
    plain = lab.classified("PlantMC", (), headline=True)
    both = lab.classified("PlantSR + PlantMC", _PLANT_SR, headline=True)
    proposed = lab.classified("PlantSR + PlantMC", _PLANT_SR)
    folds = [Row(f"Fold {fold}", (measure,)) for fold, measure in enumerate(both.measures)]
    tested = [Row(row.label, row.measures[: len(proposed.measures)]) for row in (thermal, visible)]
    floors = [Row(row.label.replace("PlantSR", "Bicubic"), row.measures, True) for row in tested]
    rivals = [
        lab.restored(label, network)
        for label, network in (
            ("SRCNN", "srcnn"),
            ("RRDB GAN", "rrdb-gan"),
            ("PlantSR", _VISIBLE),
            (f"Compact {OURS}", "compact-sr-visible"),
        )
    ]
    recipes = [
        row
        for network, main in zip((_THERMAL, _VISIBLE), (thermal, visible), strict=True)
        for row in (
            lab.restored(main.label, network),
            lab.restored(f"{main.label}, paper recipe", network, **design.paper_recipe(network)),
        )
    ]
    timed = {
        thermal.label: Timed(lab.upscaler(_THERMAL, first, False)),
        visible.label: Timed(lab.upscaler(_VISIBLE, first, False)),
        "PlantMC, stacked tiles": Timed(
            lab.classifier("plant-mc", lab.enlarged(first, _BICUBIC), False)
        ),
    }
    whole = Timed(lab.classifier("plant-mc", lab.enlarged(first, _BICUBIC), False, tiled=False))
    times = [
        Row(label, (one,)) for label, one in (timed | {"PlantMC, whole images": whole}).items()
    ]
    tables = [
        Table(
            9,
            "The split",
            "images fold_0 fold_1 fold_2 validation",
            [design.row("Images", Counted, True)],
            "A pair counts as two images.",
            by_class=True,
        ),
        Table(14, "PlantSR + PlantMC by fold", _MEANS, [*folds, Row("Average", both.measures)]),
        Table(
            17,
            "Does super-resolution help classification?",
            f"{_QUALITY} {_MEANS}",
            [thermal, visible, plain, both],
            "Without super-resolution, we assume the untiled network on the small images.",
            by_class=True,
        ),
        Table(
            18,
            "Against bicubic",
            f"{_QUALITY} {_MEANS}",
            [
                *floors,
                *tested,
                lab.classified("PlantMC", ()),
                lab.classified("Bicubic + PlantMC", _BICUBIC),
                proposed,
            ],
        ),
        Table(
            15,
            "PlantMC with and without the RBRB",
            _MEANS,
            [
                lab.classified("Without RBRB", _PLANT_SR, rbrb=False),
                Row("With RBRB", proposed.measures),
            ],
        ),
        Table(
            16,
            "Stacked tiles against whole images",
            _MEANS,
            [
                lab.classified("Whole images", _PLANT_SR, tiled=False),
                Row("Stacked tiles", proposed.measures),
            ],
        ),
        Table(
            19,
            "Other super-resolution methods, on visible images",
            f"{_QUALITY} {TIMES}",
            [Row("Bicubic", rivals[-1].measures, True), *(row.timed() for row in rivals)],
            f"The paper's row PlantMC means PlantSR. {TIME_NOTE}",
        ),
        Table(
            20,
            "Other classifiers, without super-resolution",
            _MEANS,
            [
                lab.classified("AlexNet", (), "alexnet"),
                lab.classified("CNNDiag", (), "cnndiag"),
                lab.classified("PlantMC", ()),
            ],
            _VISIBLE_NOTE,
        ),
        Table(
            21,
            "Other classifiers, with super-resolution",
            _MEANS,
            [
                lab.classified(label, upscalers, network, headline_upscalers=False)
                for label, upscalers, network in (
                    ("SRCNN + AlexNet", ("srcnn",), "alexnet"),
                    ("RRDB GAN + CNNDiag", ("rrdb-gan",), "cnndiag"),
                    (both.label, _PLANT_SR, "plant-mc"),
                )
            ],
            _VISIBLE_NOTE,
        ),
        Table(
            22,
            "Time",
            "milliseconds gflop million_parameters",
            [*times, Row("Total", tuple(timed.values()))],
            "One image at the paper's size in float32, by Keras. "
            "The total has stacked tiles. The published times are for a TITAN X.",
        ),
        Table(23, "PlantSR under each recipe", _QUALITY, recipes),
        Table(
            24,
            "PlantSR on visible images under each protocol",
            _QUALITY,
            [
                lab.restored(f"{style} protocol", _VISIBLE, style=style)
                for style in ("published", "natural")
            ],
            "The published protocol's target is itself a bicubic enlargement.",
        ),
        Table(
            13,
            "The search over rate and batch size",
            "validation_psnr validation_floor_psnr validation_top1",
            lab.search(),
            "Scores are on validation images. The paper gives only its choice: "
            "rate 0.0001 and batch 8 for both networks.",
        ),
    ]
    if design.scale.split_by == "image":
        grouped = _Experiments(
            replace(design, scale=replace(design.scale, split_by="group"), given={})
        )
        rows = [
            Row("Split by image", both.measures),
            grouped.classified("Split by group", _PLANT_SR),
        ]
        note = "Groups come from groups.csv and near-duplicates. With none, the splits are alike."
        tables.append(Table(25, "PlantSR + PlantMC under each split", _MEANS, rows, note))
    return Paper(
        "Super-resolution and two-stream classification",
        22,
        tables,
        [
            Figure("Figure 7: training curves", "curves", [visible, thermal, both]),
            Figure("Figure 8: thermal images", "comparison", [thermal]),
            Figure("Figure 9: visible images", "comparison", [visible]),
            Figure("Figure 10: other methods", "comparison", rivals),
            Figure("Figures 11 and 12: errors", "errors", [both]),
        ],
        [
            Claim("Super-resolution helps classification", 17, both.label, (plain.label,)),
            Claim("PlantSR helps more than bicubic does", 18, both.label, ("Bicubic + PlantMC",)),
            Claim("PlantSR beats bicubic on thermal images", 18, thermal.label, (floors[0].label,)),
            Claim("PlantSR beats bicubic on visible images", 18, visible.label, (floors[1].label,)),
            Claim("The RBRB helps PlantMC", 15, "With RBRB"),
            Claim("PlantSR beats other methods", 19, "PlantSR", ("SRCNN", "RRDB GAN")),
            Claim("PlantMC is the best classifier", 20, "PlantMC"),
            Claim("PlantSR + PlantMC is the best pair", 21, both.label),
        ],
        {"psnr": visible, "top1": both},
        "TPR, PPV, F1 and ACC are means over classes, and guessing earns a high ACC. The published "
        "ACC does not fit the published TPR: 99.94 would mean a top-1 of 99.2. The low resolution "
        "is simulated.",
    )


@dataclass(frozen=True)
class _Experiments:
    design: Designer

    def upscaler(self, network: str, images: Images, headline: bool, **variation: Any) -> Run:
        usual = {"style": self.design.scale.style}
        return self.design.run(network, images, headline, usual, **variation)

    def enlarged(
        self, images: Images, upscalers: tuple[str | None, ...], headline: bool = True
    ) -> Images:
        runs = (self.upscaler(name, images, headline) if name else None for name in upscalers)
        return replace(images, upscalers=tuple(runs))

    def classifier(self, network: str, images: Images, headline: bool, **variation: Any) -> Run:
        usual: dict[str, Any] = {"blurred_share": 0}
        if network == "plant-mc" and images.upscalers:
            usual["upscale"] = "done"
        elif network == "plant-mc":
            variation["upscale"] = "none"
        return self.design.run(network, images, headline, usual, **variation)

    def restored(
        self,
        label: str,
        network: str,
        headline: bool = False,
        style: Style | None = None,
        **variation: Any,
    ) -> Row:
        design = self.design
        if style not in (None, design.scale.style):
            variation["style"] = style
        protocol = Degradation(style or design.scale.style)
        subset = design.subset(
            design.scale.headline_tests if headline else design.scale.minor_tests
        )

        def measure(images: Images) -> Restored:
            return Restored(self.upscaler(network, images, headline, **variation), protocol, subset)

        return design.row(label, measure, headline)

    def classified(
        self,
        label: str,
        upscalers: tuple[str | None, ...],
        network: str = "plant-mc",
        headline: bool = False,
        headline_upscalers: bool = True,
        **variation: Any,
    ) -> Row:
        design = self.design
        subset = design.subset(
            design.scale.headline_tests if headline else design.scale.minor_tests
        )

        def measure(images: Images) -> Classified:
            images = self.enlarged(images, upscalers, headline_upscalers)
            return Classified(
                self.classifier(network, images, headline, **variation), images, subset
            )

        return design.row(label, measure, headline)

    def search(self) -> list[Row]:
        first = self.design.images(0)
        return [
            Row(
                f"{label}, rate {rate:.5f}".rstrip("0") + f", batch {batch}",
                (Validated(make(network, images, False, learning_rate=rate, batch=batch)),),
            )
            for label, make, network, images in (
                ("PlantSR", self.upscaler, _VISIBLE, first),
                ("PlantMC", self.classifier, "plant-mc", self.enlarged(first, _PLANT_SR)),
            )
            for rate in (1e-5, 1e-4, 1e-3)
            for batch in (1, 8, 16)
        ]
