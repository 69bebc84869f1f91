"""The experiments of the deblurring paper (doi:10.3390/math11184011)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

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
)
from thervis.experiments.reproduction.scales import Designer
from thervis.training.recipes import NETWORKS

FOLDS = 2

_DEBLURRERS = {
    "Blind deconvolution": "blind-deconvolution",
    "Deblur-NeRF": "deblur-nerf",
    "DeblurGAN": "deblurgan",
    "PI-NMD": "pi-nmd",
    f"Compact {OURS}": "compact-deblur",
}
_CLASSIFIERS = {
    "AAR": "aar",
    "OMNCNN": "omncnn",
    "T-CNN": "t-cnn",
    "AlexNet": "alexnet",
    "CNNDiag": "cnndiag",
    "PI-Clas": "pi-clas",
    f"DINOv2 {OURS}": "dinov2",
}
_QUALITY, _MEANS, _TOPS = "psnr ssim", "top1 tpr ppv f1", "top1 top5 top10"
_ALL = "top1 tpr ppv f1 top5 top10"
_DEPTH_NOTE = "The paper never defines Method-1 to Method-5, so this is our own ablation of depth."
_EXCHANGED_NOTE = (
    "The first three published rows of Tables 14 and 15 appear to be exchanged: top-5 is below "
    "top-1. Each classifier was trained on its own row's blur."
)
_FITTED_NOTE = "Two methods are fitted to each photo, so every row uses the same few test photos."
_ON_BLURRED_NOTE = "As in the authors' code, classifiers were trained on blurred photos."


def describe(design: Designer, open_data: tuple[str, ...]) -> Paper:
    lab, scale = _Experiments(design), design.scale
    blocks = [lab.restored(f"{count} blocks", **_unless(9, count)) for count in range(7, 12)]
    depths = {
        kind: [
            lab.classified(
                f"{count} block{'s' * (count > 1)} a stage",
                kind,
                kind,
                **_unless(3, count),
            )
            for count in range(1, 6)
        ]
        for kind in ("sharp", "blurred")
    }
    blurs = {
        f"{length}/{shake}": _Experiments(design, Degradation(scale.style, length, shake))
        for length in (60, 30)
        for shake in (0.01, 0.005)
    }
    by_blur = [one.classified(label, "blurred", "restored") for label, one in blurs.items()]
    main = {
        (trained, tested): lab.classified(
            f"Trained on {trained}, tested on {tested}", trained, tested, headline=True
        )
        for trained in ("sharp", "blurred", "restored")
        for tested in ("sharp", "blurred", "restored")
    }
    generator = lab.restored("PI-NMD", headline=True)
    recipe = lab.restored("PI-NMD, paper recipe", headline=True, **design.paper_recipe("pi-nmd"))
    styles = {style: _Experiments(design, Degradation(style)) for style in ("published", "natural")}
    splits = {
        (by, cropped): _Experiments(design, split_by=by, cropped=cropped)
        for by in ("image", "group")
        for cropped in (True, False)
    }
    timed = [
        Timed(lab.deblurrer("pi-nmd", design.images(0), False)),
        Timed(lab.classifier("pi-clas", "sharp", design.images(0), False)),
    ]
    rivals = lab.rival_deblurrers()
    tables = [
        Table(
            7,
            "The split",
            "images fold_0 fold_1 validation",
            [design.row("Images", Counted, True)],
            by_class=True,
        ),
        Table(
            25,
            "Does deblurring help classification?",
            _ALL,
            list(main.values()),
            "Restored training photos come from a PI-NMD that was trained on them.",
        ),
        Table(
            26,
            "PI-NMD under each recipe",
            _QUALITY,
            [generator, Row(recipe.label, recipe.measures[:1])],
            "Both recipes get the same budget.",
        ),
        Table(8, "PI-NMD's residual blocks", _QUALITY, blocks),
        Table(9, "PI-Clas's depth, on sharp photos", _MEANS, depths["sharp"], _DEPTH_NOTE),
        Table(10, "PI-Clas's depth, on sharp photos", _TOPS, depths["sharp"], _DEPTH_NOTE),
        Table(11, "PI-Clas's depth, on blurred photos", _MEANS, depths["blurred"], _DEPTH_NOTE),
        Table(12, "PI-Clas's depth, on blurred photos", _TOPS, depths["blurred"], _DEPTH_NOTE),
        Table(
            13,
            "PI-NMD by blur length and shake",
            _QUALITY,
            [one.restored(label) for label, one in blurs.items()],
        ),
        Table(14, "PI-NMD + PI-Clas by blur length and shake", _MEANS, by_blur, _EXCHANGED_NOTE),
        Table(15, "PI-NMD + PI-Clas by blur length and shake", _TOPS, by_blur, _EXCHANGED_NOTE),
        Table(16, "Other deblurring methods", _QUALITY, rivals, _FITTED_NOTE),
        Table(
            17,
            "PI-Clas after other deblurring methods",
            _ALL,
            lab.after_rival_deblurrers(headline=True),
            f"{_FITTED_NOTE} {_ON_BLURRED_NOTE}",
        ),
        Table(
            18,
            "Other classifiers, on sharp photos",
            f"{_ALL} {TIMES}",
            [row.timed() for row in lab.rival_classifiers("sharp", "sharp")],
            TIME_NOTE,
        ),
        Table(
            19,
            "Other classifiers, on blurred photos",
            _ALL,
            lab.rival_classifiers("blurred", "blurred"),
        ),
        Table(
            20,
            "Other classifiers, after PI-NMD",
            _ALL,
            lab.rival_classifiers("blurred", "restored", True),
            _ON_BLURRED_NOTE,
        ),
        Table(
            24,
            "Time and size",
            "milliseconds gflop million_parameters megabytes",
            [Row("PI-NMD", (timed[0],)), Row("PI-Clas", (timed[1],)), Row("Total", tuple(timed))],
            "One 300x300 image in float32, by Keras. The published times are for a TITAN X, "
            "and the published size of PI-Clas is three times that of its weights.",
        ),
        Table(
            27,
            "The authors' blur beside a camera's",
            "psnr ssim top1",
            [
                row
                for style, one in styles.items()
                for row in (
                    one.restored(f"PI-NMD, {style} blur"),
                    one.classified(f"PI-Clas, {style} blur", "blurred", "blurred"),
                    one.classified(f"PI-NMD + PI-Clas, {style} blur", "blurred", "restored"),
                )
            ],
        ),
        Table(
            28,
            "Leakage: eight overlapping crops of each photo",
            _MEANS,
            [
                splits[by, True].classified(f"Split by {unit}", "sharp", "sharp")
                for by, unit in (("image", "crop"), ("group", "photo"))
            ],
            "In a split by crop, most test crops overlap a training crop.",
        ),
    ]
    trained = [
        lab.restored(label, network).timed()
        for label, network in _DEBLURRERS.items()
        if not NETWORKS[network].tuned.get("steps")
    ]
    tables.append(Table(30, "Quality against time", f"{_QUALITY} {TIMES}", trained, TIME_NOTE))
    if scale.split_by == "image":
        rows = [
            splits[by, False].classified(f"Split by {by}", "blurred", "restored")
            for by in ("image", "group")
        ]
        note = "Groups come from groups.csv and near-duplicates. With none, the splits are alike."
        tables.append(Table(29, "PI-NMD + PI-Clas under each split", _ALL, rows, note))
    figures = [
        Figure("Figure 5: training curves", "curves", [generator, main["blurred", "blurred"]]),
        Figure("Figure 6: PI-NMD's residual blocks", "comparison", blocks),
        Figure("Figure 7: other deblurring methods", "comparison", rivals),
        Figure("Figures 9 and 10: PI-NMD as training goes on", "epochs", [generator]),
        Figure("Figure 11: errors after deblurring", "errors", [main["blurred", "restored"]]),
        Figure(
            "Figures 12 to 15: Grad-CAM",
            "explanations",
            [main["blurred", tested] for tested in ("sharp", "blurred", "restored")],
        ),
    ]
    claims = [
        Claim(
            "Deblurring helps classification",
            25,
            main["blurred", "restored"].label,
            (main["blurred", "blurred"].label,),
        ),
        Claim("Nine residual blocks deblur best", 8, "9 blocks"),
        Claim("PI-NMD deblurs better than other methods", 16, "PI-NMD"),
        Claim("PI-NMD helps PI-Clas more than other methods do", 17, "PI-NMD + PI-Clas"),
        Claim("PI-Clas is the best classifier of sharp photos", 18, "PI-Clas"),
        Claim("PI-Clas is the best classifier of blurred photos", 19, "PI-Clas"),
        Claim("PI-Clas is the best classifier of restored photos", 20, "PI-NMD + PI-Clas"),
    ]
    if open_data:
        wide = _Experiments(design, open_data=open_data)
        note = "Trained on all the datasets together, and tested on each open one."
        tables += [
            Table(
                21,
                "Other deblurring methods, on open data",
                _QUALITY,
                wide.rival_deblurrers(),
                f"{note} {_FITTED_NOTE}",
            ),
            Table(
                22,
                "PI-Clas after other deblurring methods, on open data",
                _MEANS,
                wide.after_rival_deblurrers(),
                f"{note} {_FITTED_NOTE}",
            ),
            Table(
                23,
                "Other classifiers after PI-NMD, on open data",
                _MEANS,
                wide.rival_classifiers("blurred", "restored"),
                note,
            ),
        ]
        figures.insert(3, Figure("Figure 8: the open data", "examples", tables[-1].rows[-1:]))
        claims += [
            Claim("PI-NMD deblurs open data better than other methods", 21, "PI-NMD"),
            Claim("PI-Clas is the best classifier of restored open data", 23, "PI-NMD + PI-Clas"),
        ]
    return Paper(
        "Motion deblurring and classification",
        24,
        tables,
        figures,
        claims,
        {"psnr": generator, "top1": main["blurred", "restored"]},
        "The paper's TPR equals its top-1 and is shown as that; our TPR is a mean over classes. "
        "Its SSIM is divided by 100. It gives no floor. All blur is simulated.",
    )


def _unless(usual: int, blocks: int) -> dict[str, Any]:
    """The paper's own depth is no variation, so its run is shared with other tables."""
    return {} if blocks == usual else {"blocks": blocks}


class _Experiments:
    """Makes rows for one blur and one way of taking the images."""

    def __init__(self, design: Designer, blur: Degradation | None = None, **taken: Any) -> None:
        self._design, self._blur, self._taken = design, blur or design.degradation, taken
        self._usual = {"style": design.scale.style}
        self._varied = {
            name: value
            for name, value in vars(self._blur).items()
            if value != getattr(design.degradation, name)
        }

    def deblurrer(self, network: str, images: Images, headline: bool, **variation: Any) -> Run:
        return self._design.run(network, images, headline, self._usual, **self._varied, **variation)

    def classifier(
        self, network: str, trained: str, images: Images, headline: bool, **variation: Any
    ) -> Run:
        if trained == "restored":
            images = self._as("restored", images, "pi-nmd", headline)
        usual = self._usual | {"blurred_share": int(trained == "blurred")}
        return self._design.run(network, images, headline, usual, **self._varied, **variation)

    def restored(
        self,
        label: str,
        network: str = "pi-nmd",
        headline: bool = False,
        most: int | None = None,
        **variation: Any,
    ) -> Row:
        def measure(images: Images) -> Restored:
            run = self.deblurrer(network, images, headline, **variation)
            return Restored(run, self._blur, self._design.subset(most or self._tests(headline)))

        return self._row(label, measure, headline)

    def classified(
        self,
        label: str,
        trained: str,
        tested: str,
        network: str = "pi-clas",
        headline: bool = False,
        headline_deblurrer: bool = False,
        **variation: Any,
    ) -> Row:
        def measure(images: Images) -> Classified:
            return Classified(
                self.classifier(network, trained, images, headline, **variation),
                self._as(tested, images, "pi-nmd", headline or headline_deblurrer),
                self._design.subset(self._tests(headline)),
            )

        return self._row(label, measure, headline)

    def rival_deblurrers(self) -> list[Row]:
        most = self._design.scale.fitted_tests
        return [self.restored(label, network, most=most) for label, network in _DEBLURRERS.items()]

    def after_rival_deblurrers(self, headline: bool = False) -> list[Row]:
        subset = self._design.subset(self._design.scale.fitted_tests)

        def after(network: str) -> Callable[[Images], Classified]:
            return lambda images: Classified(
                self.classifier("pi-clas", "blurred", images, headline),
                self._as("restored", images, network, False),
                subset,
            )

        return [
            self._row(f"{label} + PI-Clas", after(network), False)
            for label, network in _DEBLURRERS.items()
        ]

    def rival_classifiers(
        self, trained: str, tested: str, headline_deblurrer: bool = False
    ) -> list[Row]:
        prefix = "PI-NMD + " if tested == "restored" else ""
        return [
            self.classified(prefix + label, trained, tested, network, False, headline_deblurrer)
            for label, network in _CLASSIFIERS.items()
            if self._design.scale.may_download or not NETWORKS[network].frozen
        ]

    def _as(self, kind: str, images: Images, network: str, headline: bool) -> Images:
        if kind == "sharp":
            return images
        deblurrer = self.deblurrer(network, images, headline) if kind == "restored" else None
        return replace(images, blur=self._blur, deblurrer=deblurrer)

    def _row(
        self, label: str, measure: Callable[[Images], Restored | Classified], headline: bool
    ) -> Row:
        return self._design.row(label, lambda one: measure(replace(one, **self._taken)), headline)

    def _tests(self, headline: bool) -> int | None:
        return self._design.scale.headline_tests if headline else self._design.scale.minor_tests
