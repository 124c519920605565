"""New examples, and the runs that answer for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mtlbook import datasets, gmtl
from mtlbook._errors import InputError
from mtlbook.studies._analysis._contenders import calibrate, decide
from mtlbook.studies._analysis._held_out import Heads, RunOutputs
from mtlbook.studies._analysis._measures import Integers
from mtlbook.studies._analysis._recommendation import Recommendation, deciding_runs
from mtlbook.studies._analysis._scorer import Floats
from mtlbook.studies._deployment import _readiness
from mtlbook.studies._deployment._own_rows import are_among
from mtlbook.studies._running._inputs import stored_encoder
from mtlbook.studies._store._edition import Edition
from mtlbook.studies._store._runs import Model
from mtlbook.studies._study import Study

MOST_OWN = 0.05  # of a batch; a few copies hardly move its scores
FEWEST_ZEROS = 20
FORECASTS = ("accuracy", "adapted_accuracy", "at_stake", "overstated")
FOR_IMAGES = {"images", "image_column", "skip_bad_images"}
UNGROUPED = (
    "Warning: the study's rows came in groups, but these count as independent. If they come in "
    "groups too, add a column `group`, or the intervals are too narrow and luck can overrule."
)
ROUNDED = (
    "Warning: these probabilities seem rounded to two decimals or fewer, and the study's were not. "
    "That alone can pass for a change in the examples. Save them with all their digits."
)
SAME_MODEL = (
    "Check too that these outputs are of the study's own model, with its classes in the same "
    "order, and that the rows were not picked by their answers."
)
OLDER_ADVICE = (
    "This folder is in format 1. Its own report may advise another α, chosen with no margin for "
    "luck. `mtlbook run report -p study FOLDER` gives the advice that is used here."
)


@dataclass(frozen=True, eq=False)
class Committee:
    """The recommended runs for one main task, and what each says about the new examples."""

    advice: Recommendation
    runs: list[RunOutputs]
    heads: list[Heads]
    unfamiliar: tuple[str, ...]
    cautions: list[str]  # the study's, on this task
    groups: Integers | None  # of the study's rows

    def at(self, alpha: float | None) -> tuple[Integers, Floats]:
        """Answers and probabilities under the paper's rule at this α, or as recommended."""
        alphas = self.advice.alphas if alpha is None else [alpha] * len(self.runs)
        goal = self.advice.goal if alpha is None else "accuracy"
        each = zip(self.runs, self.heads, alphas, strict=True)
        votes, chances = zip(*(decide(*one, goal) for one in each), strict=True)
        if goal == "accuracy":
            return elect(np.stack(votes), mean := np.mean(chances, axis=0)), mean
        mean = np.stack(chances)[deciding_runs(self.advice)].mean(axis=0)
        return mean.argmax(axis=1), mean

    def sample(self, size: int) -> "Committee":
        """The same runs, with at most so many of the examples."""
        rows = np.random.default_rng(0).permutation(len(self.heads[0].arrays[0]))[:size]
        return replace(self, heads=[Heads(tuple(a[rows] for a in h.arrays)) for h in self.heads])

    @cached_property
    def plain(self) -> tuple[Integers, Floats]:
        return self.at(0)

    @cached_property
    def calibrated(self) -> tuple[Integers, Floats]:
        """Answers and probabilities once calibrated, under the training mix."""
        chances = np.mean([*map(calibrate, self.runs, self.heads)], axis=0)
        return chances.argmax(axis=1), chances

    @cached_property
    def adapted(self) -> tuple[Integers, Floats]:
        """Answers and probabilities under the examples' own mix of labels, unguarded."""
        each = zip(self._adjusters, self.heads, strict=True)
        found = [a.predict_proba(h.outputs, adapt=True, force=True)[a.main] for a, h in each]
        chances = np.mean(found, axis=0)
        return chances.argmax(axis=1), chances

    @cached_property
    def diagnosis(self) -> gmtl.Diagnosis:
        """That of the run with the median evidence of a shift, with the mean forecast."""
        median = _median(found := self._diagnoses(self.design_effect))
        if self.unfamiliar:  # which move outputs as a label shift would, or as groups' luck does
            alone = _median(self._diagnoses(1)) if self.design_effect > 1 else median
            if {median.shift, alone.shift} != {"none"}:
                median = replace(median, shift="other", columns=self.unfamiliar)
        if median.shift == "other":
            return as_other(median)
        found = [one for one in found if one.shift == median.shift]  # the rest suppose another mix
        means: dict[str, Any] = {
            name: np.mean([getattr(one, name) for one in found]) for name in FORECASTS
        }
        ends = {k: np.mean([one.intervals[k] for one in found], axis=0) for k in median.intervals}
        intervals = {name: tuple(both.tolist()) for name, both in ends.items()}
        return replace(median, intervals=intervals, **means)

    @cached_property
    def design_effect(self) -> float:
        """How many rows' outputs are worth those of one independent row."""
        return _readiness.outputs_effect(self.runs, self.groups)

    @cached_property
    def needs_calibration(self) -> bool:
        """Whether that clearly raises accuracy on the validation rows, under the training mix."""
        return sum(_readiness.calibration_margin(run, self.groups) for run in self.runs) > 0

    @property
    def against_adapting(self) -> str:
        rows = int((self.runs[0].validation.labels >= 0).all(axis=1).sum())
        return gmtl.too_few_to_adapt(rows, self.runs[0].prior.size)

    def unjudged(self, labels: Integers, goal: str) -> list[tuple[int, ...]]:
        """The study's groups, or classes, that have too few of these labels to judge a goal."""
        if goal == "accuracy":
            return []
        own = slice(None) if goal == "worst-group" else [self.runs[0].main]
        shape = tuple(np.array(self.runs[0].prior.shape)[own])
        known = np.vstack([part.labels for run in self.runs for part in (run.validation, run.test)])
        exist, sizes = (gmtl.cell_counts(each[:, own], shape) for each in (known, labels))
        return [*map(tuple, np.argwhere((exist > 0) & (sizes < gmtl.FEWEST_IN_GROUP)))]

    def _diagnoses(self, effect: float) -> list[gmtl.Diagnosis]:
        each = zip(self._adjusters, self.heads, strict=True)
        return [one.diagnose(heads.outputs, design_effect=effect) for one, heads in each]

    @cached_property
    def _adjusters(self) -> list[gmtl.Adjuster]:
        return [run.adjuster() for run in self.runs]


class NewBatch:
    """New examples as a study reads them: `ids`, any `labels` and `groups`, and `notes`.

    Where `is_new_class`, a label is -1 because the study lacks its class.
    """

    def __init__(self, study: Study, source: Any, reading: dict[str, Any], labelled: bool) -> None:
        if not isinstance(study, Study):
            raise InputError("study must be a Study. Open its folder with studies.load first.")
        self._study, self._edition = study, Edition(study.folder)
        self._edition.require_examples("the networks")
        manifest = self._edition.manifest
        data = manifest.description["data"]
        self._saved: dict[str, NDArray[Any]] = {}
        self.labels: NDArray[np.int64] | None = None
        self.groups: NDArray[np.int64] | None = None
        self._unfamiliar: tuple[str, ...] = ()
        self.is_new_class = np.zeros((1, len(study.classes)), bool)
        if manifest.inputs == "outputs":
            tasks, classes = [*study.classes], [*study.classes.values()]
            how = {k: reading[k] for k in reading.keys() - FOR_IMAGES}
            how["labelled"] = labelled
            saved = datasets.read_outputs(source, tasks, data["kind"], classes, **how)
            self.ids, self.labels, self.notes = saved.ids, saved.labels, [*saved.notes]
            self.groups, self.places = saved.groups, saved.places
            if labelled and saved.groups is None and self._edition.groups is not None:
                self.notes += [UNGROUPED] * bool((saved.labels >= 0).any())
            self._saved = dict(zip(tasks, saved.log_probs, strict=True))
        elif manifest.inputs == "images" or manifest.feature_names or manifest.columns:
            features: dict[str, Any] = manifest.model_dump(include={"feature_names", "columns"})
            encoder = stored_encoder(self._edition.store, self._any_model)
            features["vocabularies"] = encoder.words if encoder else ()
            features["trained_on"] = data.get("image_column") or ""
            features |= {"trained_ids": data.get("id_column") or "", "labels": [*study.classes]}
            self._new = datasets.read_inputs(
                source, familiar=manifest.familiar, **features, **reading
            )
            self._unfamiliar, self.places = self._new.unfamiliar, self._new.places
            self.ids, self.notes = self._new.ids, [*self._new.notes]
            if encoder:
                embeds = bool(study.provenance["recipe"].get("text_encoder"))
                self.notes += encoder.unknown_categories(self._new.columns, embeds)
            if labelled:
                given, said = datasets.find_labels(
                    self._new, study.classes, data.get("missing", ()), manifest.features
                )
                self.is_new_class = given == [*map(len, study.classes.values())]
                self.labels = np.where(self.is_new_class, -1, given)
                taken = [*study.classes, *(data.get("features") or ()), *data.get("exclude", ())]
                self.groups, by = datasets.find_row_groups(
                    self._new, data.get("group_column"), taken, bool((given >= 0).any())
                )
                self.notes += said + by
        else:
            raise InputError(
                f"{study.name} was trained on arrays with no column names, which no file format "
                "here holds. In Python, give such arrays to Study.apply."
            )

        self.notes += [OLDER_ADVICE] * (manifest.format == 1)

    def other_causes(self, shift: str) -> list[str]:
        """Saved outputs can change though the examples have not."""
        return [SAME_MODEL] * (shift == "other" and bool(self._saved))

    def has_own_rows(self, committee: Committee) -> bool:
        """Whether the study has learnt from some of these examples, by their files or outputs."""
        return self.has_own_images or are_among(committee.runs[0].validation, committee.heads[0])

    @cached_property
    def has_own_images(self) -> bool:
        if self._saved or not isinstance(files := self._new.inputs, datasets.ImageFiles):
            return False
        return float(self._edition.has_learnt(files.digests).mean()) > MOST_OWN

    def committees(
        self, pair: Sequence[str] | None, method: str | None, **how: Any
    ) -> dict[tuple[str, ...], dict[str, Committee]]:
        """For each pair, those of its tasks that no earlier pair answers for.

        `how` goes to `Study.apply`.
        """
        self._check_subject(how["device"], how["weights"])
        study, seen = self._study, set[str]()
        found: dict[tuple[str, ...], dict[str, Committee]] = {}
        for tasks in [study.pairs[self._edition.find_pair(pair)]] if pair else study.pairs:
            results = study.results(tasks, methods=[method] if method else None)
            for main in (task for task in tasks if task not in seen):
                advice = results.recommend(main)
                chosen = zip(advice.methods, advice.seeds, strict=True)
                which = [(tasks, name, main, seed) for name, seed in chosen]
                if self._saved:
                    heads = [Heads(tuple(self._saved[task] for task in tasks))]
                else:
                    inputs, columns = self._new.inputs, self._new.columns
                    heads = [study.apply(inputs, *one, columns=columns, **how) for one in which]
                runs = [study.outputs(*one) for one in which]
                if self._saved:
                    known = runs[0].validation.heads.marginal(runs[0].main)
                    self.notes += [ROUNDED] * _is_coarser(self._saved[main], known)
                doubts = self._unfamiliar, results.cautions(main), self._edition.groups
                found.setdefault(tasks, {})[main] = Committee(advice, runs, heads, *doubts)
            seen.update(tasks)
        return found

    @property
    def _any_model(self) -> Model:
        """They all read the same inputs."""
        return self._edition.manifest.models[0][self._study.methods[0]][0][0][0]

    def _check_subject(self, device: str, weights: str | None) -> None:
        key, store = self._edition.manifest.subjects, self._edition.store
        if not (key and isinstance(files := self._new.inputs, datasets.ImageFiles)):
            return
        from mtlbook.studies._running._apply import frozen_features  # loads torch

        stored: dict[str, Any] = store.read(Model(key, 0), "subjects")
        known = datasets.Subjects(**stored)
        weights = weights or self._edition.local_weights
        features = frozen_features(self._any_model, files, store, device, weights)
        if warning := known.difference(features, self.ids):
            self.notes.append(warning)
            self._unfamiliar += ("subject",) if known.is_sure else ()


def diagnose(committees: dict[str, Committee]) -> gmtl.Diagnosis:
    """One diagnosis for a pair: its first task's, unless another's shows more than label shift."""
    found = [committee.diagnosis for committee in committees.values()]
    return next((one for one in found if one.shift == "other"), found[0])


def as_other(diagnosis: gmtl.Diagnosis) -> gmtl.Diagnosis:
    unknown: dict[str, Any] = dict.fromkeys(FORECASTS)
    return replace(diagnosis, shift="other", intervals={}, **unknown)


def _is_coarser(log_probs: NDArray[Any], known: NDArray[Any]) -> bool:
    """Whether many probabilities are 0, and only the `known` ones lie between that and 0.01."""
    zero, step = np.log([1e-30, 0.009])
    is_fine, was_fine = (((zero < each) & (each < step)).any() for each in (log_probs, known))
    return bool((log_probs < zero).any(axis=1).sum() >= FEWEST_ZEROS and was_fine and not is_fine)


def _median(found: list[gmtl.Diagnosis]) -> gmtl.Diagnosis:
    """By the evidence of more than a label shift, and failing that, of any shift."""
    middle = sorted(found, key=lambda one: one.p_labels)[(len(found) - 1) // 2]
    rest = sorted((one for one in found if one.shift != "other"), key=lambda one: one.p_none)
    return middle if middle.shift == "other" else rest[(len(rest) - 1) // 2]


def elect(votes: Integers, chances: Floats) -> Integers:
    """For (runs, n) votes, each example's commonest class; of equals, the likeliest."""
    rows, support = np.arange(votes.shape[1]), np.stack([(votes == v).sum(axis=0) for v in votes])
    return np.asarray(votes[(2 * support + chances[rows, votes]).argmax(axis=0), rows])
