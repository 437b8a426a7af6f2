"""Which of a command's own keys its other settings leave with nothing to do."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

from omegaconf import DictConfig

from rgbd_face.cli.commands import declared_keys, import_command

_MODEL = ("model", "descriptor", "classifier", "embedder", "backbone", "loss", "crop", "depth")
_DETECTION = ("detector", "body", "tracking")
_FINETUNING = ("schedule.finetune_share", "schedule.finetune_least")
_OTHER_CROPS = {"size": (32, 48), "scale": (0.8, 1.2), "align": (False, True)}

# Some keys, whether they are idle, and why. The test is made only if one of the keys is set.
Rule = tuple[tuple[str, ...], Callable[[], object], str]


class Job:
    """One run of a command, as far as its configuration tells."""

    def __init__(self, command: str, config: DictConfig) -> None:
        self.command, self.config, self.declared = command, config, declared_keys(command)

    def rules(self) -> Iterator[Rule]:
        declared, get = self.declared, self.config.get
        if "data" in declared:
            yield from self._experiment_rules()
        if "detector" in declared:
            yield ("body",), lambda: "body" not in get("detector"), "only detector=karpov uses it"
        if "live" in declared:
            yield (
                ("live",),
                lambda: not str(get("source")).lower().startswith("azure://"),
                "source= is not a live camera",
            )
        if "video" in declared:
            yield ("blur", "boxes", "captions"), lambda: not get("video"), "it needs video=true"
        if self.command in ("predict", "prepare"):
            yield (
                ("false_alarm", "trusted"),
                lambda: not (get("gallery") or get("bundle")),
                "nobody is named without gallery= or bundle=",
            )
        if self.command == "evaluate_detection":
            yield (
                (*_DETECTION, "batch_size", *set(declared_keys("common/source")) - {"source"}),
                lambda: not get("source"),
                "no recording is read without source=",
            )
        if self.command in ("enroll", "gallery", "forget"):
            yield ("overwrite",), lambda: True, f"{self.command} writes nothing in out="
            yield ("classifier",), lambda: True, "a gallery has its own matcher"
        if self.command == "gallery":
            yield (*_DETECTION, "skip_missing"), lambda: not get("upgrade"), "it needs upgrade=true"
        if self.command == "enroll":
            yield (
                (*_DETECTION, "track"),
                lambda: str(get("source")).lower().endswith(".csv"),
                "a manifest lists faces, and no recording is read",
            )

    def _experiment_rules(self) -> Iterator[Rule]:
        config, get = self.config, self.config.get
        if "bundle" in self.declared:
            yield ("trusted",), lambda: not get("bundle"), "it goes with bundle="
            yield _MODEL, lambda: get("bundle"), "bundle= brings its own model and crops"
        yield (
            ("simulation",),
            lambda: not (self._is_simulated("data") or self._simulates_pretraining()),
            "nothing is simulated",
        )
        yield (
            ("simulation.photos",),
            lambda: not self._is_simulated("data"),
            "only simulated data= is given portraits",
        )
        for key in (key for key in ("data", "pretraining") if "path" in get(key, {})):
            yield (
                tuple(f"{key}.{name}" for name in config[key] if name not in ("path", "sensor")),
                partial(self._is_simulated, key),
                f"with no {key}.path, no file is read",
            )
        for name in _OTHER_CROPS:
            yield (
                (f"crop.{name}",),
                partial(self._ignores_crop, name),
                "this model cuts its own crops",
            )
        if "augment" in self.declared and not get("bundle"):
            yield ("augment",), self._augments_nothing, "no augmented copy is made"
        if "part" in self.declared:
            yield ("part.value",), lambda: not config.part.column, "it goes with part.column="
            yield (
                ("part.share",),
                lambda: config.part.name != "validation",
                "it goes with part.name=validation",
            )
        if self.command == "train":
            yield from self._training_rules()

    def _training_rules(self) -> Iterator[Rule]:
        for name, usual in self.declared.items():
            if isinstance(usual, dict) and usual.get("_target_", "").endswith(".Phase"):
                # To skip a phase that is not there is to get what one asked for.
                keys = [f"{name}.{k}" for k in usual if k != "skip" or not self.config[name].skip]
                yield (
                    tuple(keys),
                    partial(self._lacks_phase, name),
                    f"this model has no {name} phase",
                )
        yield ("trainer", "processes"), lambda: not self._model.phases, "this model has no phase"
        yield ("pretraining",), lambda: not self._pretrains(), "nothing is pretrained"
        yield _FINETUNING, partial(self._lacks_phase, "finetune"), "nothing is fine-tuned"
        yield (
            ("schedule.pairs_per_person",),
            lambda: not self._model.descriptor.phases,
            "this model's descriptor has no training phase",
        )

    @cached_property
    def _model(self) -> Any:
        import_command(self.command)
        from rgbd_face.cli.experiments import build_model

        return build_model(self.config)["model"]

    def _lacks_phase(self, name: str) -> bool:
        return name not in self._model.phases

    def _augments_nothing(self) -> bool:
        schedule, model = self.config.schedule, self._model
        each = schedule.images_per_person
        each = model.classifier.images_per_person if each is None else each
        is_fitted = model.descriptor.phases or model.descriptor.has_fit
        return not (is_fitted or (each and schedule.most_copies))

    def _is_simulated(self, key: str) -> bool:
        data = self.config[key]
        may_simulate = key == "pretraining" or self.config.get("simulate_without_path")
        return "design" in data or bool(may_simulate and data.get("path", "") is None)

    def _pretrains(self) -> bool:
        return self.command == "train" and any(
            part.task(name).data == "pretraining" and not self.config.get(name, {}).get("skip")
            for name, part in self._model.phases.items()
        )

    def _simulates_pretraining(self) -> bool:
        return self._pretrains() and self._is_simulated("pretraining")

    def _ignores_crop(self, name: str) -> bool:
        descriptor = self._model.descriptor
        from rgbd_face.ops.cropping import Cropper
        from rgbd_face.parts import describe

        asked: list[Any] = [{name: value} for value in _OTHER_CROPS[name]]
        first, second = (describe(descriptor.cropper(Cropper(**keys))) for keys in asked)
        return bool(first == second)
