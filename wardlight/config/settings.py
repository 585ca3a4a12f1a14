"""The typed schema of the configuration: every key, its type and its default."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, cast

from omegaconf import MISSING


@dataclass
class DataSettings:
    kind: ClassVar[str]
    # What only some kinds of data have. Their classes turn these into settings.
    stays = test_stays = mapping = task = cast(Any, None)
    smote = select = False

    path: str | None = None
    test_path: str | None = None
    url: str | None = None
    """Where a public set is downloaded from when there is no path."""
    needs_path: bool = False
    """A public set that cannot be downloaded, and must not be mistaken for the simulator."""
    public: bool = False
    validation_share: float = 0.15
    test_share: float = 0.2
    split_seed: int | None = None
    batch_size: int = 64
    workers: int = 0
    encoding: str = "utf-8-sig"
    decimal: str | None = None
    missing: list[str] = field(default_factory=list)
    """Words or codes for a missing value: `-99` in any column, or `bmi=0` in one."""
    trust: list[str] = field(default_factory=list)
    """Columns whose values are right, although they look like codes or like another unit."""
    limits: bool = False
    date_order: str | None = None
    sheet: str | None = None
    names: list[str] = field(default_factory=list)
    target: str | None = None
    drop: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    split: str | None = None
    subgroups: list[str] = field(default_factory=list)
    credit: str | None = None
    simulated_cases: int = 1000


@dataclass
class IcuSettings(DataSettings):
    kind: ClassVar[str] = "icu"
    simulated_cases: int = 2000
    stays: str | None = None
    test_stays: str | None = None
    static: list[str] = field(default_factory=list)
    mapping: str | None = None
    target_time: str | None = None
    units: dict[str, str] = field(default_factory=dict)
    target_type: str | None = None
    where: str | None = None
    first_stays: bool = False
    min_hours: int | None = None
    outcome: str | None = None
    """By default the source's own, which is death except in PhysioNet 2019."""
    stage: int | None = None
    task: str | None = None
    horizon: int | None = 24
    at: int | None = None
    icu_death_only: bool = False


@dataclass
class ColumnSettings(DataSettings):
    batch_size: int = 16
    positive: str | None = None
    target_type: str | None = None
    target_time: str | None = None
    id: str | None = None
    categorical: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)


@dataclass
class TableSettings(ColumnSettings):
    kind: ClassVar[str] = "table"
    batch_size: int = 64
    smote: bool = False
    select: bool = False
    repeats: str | None = None
    """`first` or `last`: make one case of a record's rows, with that value of each column."""


@dataclass
class EventSettings(ColumnSettings):
    kind: ClassVar[str] = "event_log"
    target_activity: str | None = None
    prefix: int | None = None
    case: str | None = None
    activity: str | None = None
    time: str | None = None
    attributes: list[str] | None = None
    static: list[str] | None = None
    positions: int | None = None
    cleaning: str | None = None


@dataclass
class EegSettings(DataSettings):
    kind: ClassVar[str] = "eeg"
    batch_size: int = 16
    window: float = 4.0
    rate: float = 128.0
    channels: list[str] = field(default_factory=list)
    id: str | None = None
    positive: str | None = None


@dataclass
class ImageSettings(DataSettings):
    kind: ClassVar[str] = "images"
    batch_size: int = 32
    size: int | None = None
    colour: bool | None = None
    id: str | None = None
    positive: str | None = None
    classes: list[str] = field(default_factory=list)


DATA_SETTINGS = (IcuSettings, EventSettings, TableSettings, EegSettings, ImageSettings)


@dataclass
class OptimizerSettings:
    learning_rate: float = 0.0025
    weight_decay: float = 0.05
    patience: int = 5


@dataclass
class FinetuneSettings:
    freeze: str = "auto"
    encoder_rate: float = 0.3
    recalibrate: bool = False
    compare: bool = True


@dataclass
class ExplainerSettings:
    cases: int = 64
    every_n_epochs: int = 0
    hour: int | None = None
    since: int | None = None
    concept: str | None = None
    by_event: bool = False
    probe: bool = False
    layer: str | None = None
    latent_cases: int = 500
    ig: dict[str, Any] = field(default_factory=dict)
    occlusion: dict[str, Any] = field(default_factory=dict)
    shap: dict[str, Any] = field(default_factory=dict)
    lime: dict[str, Any] = field(default_factory=dict)
    lrp: dict[str, Any] = field(default_factory=dict)
    activation_maximization: dict[str, Any] = field(default_factory=dict)


@dataclass
class WandbSettings:
    mode: str = "offline"
    project: str = "wardlight"
    entity: str | None = None
    tags: list[str] = field(default_factory=list)


@dataclass
class Settings:
    experiment: str = MISSING
    data: Any = MISSING
    model: dict[str, Any] = field(default_factory=dict)
    encoder: dict[str, Any] = field(default_factory=dict)
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    pretrained: str | None = None
    finetune: FinetuneSettings = field(default_factory=FinetuneSettings)
    trainer: dict[str, Any] = field(default_factory=dict)
    explain: list[str] = field(default_factory=lambda: ["ig"])
    explainer: ExplainerSettings = field(default_factory=ExplainerSettings)
    wandb: WandbSettings = field(default_factory=WandbSettings)
    folds: int = 1
    seed: int = 0
    test: bool = True
    """False trains and validates, and leaves the test patients unseen."""
    run_dir: str | None = None
    resume: str | None = None

    code = cast(type | None, None)
    """The class of a model that is not the zoo's. It is no key: only `model` can set it."""

    source = cast(str | None, None)
    """And where it was imported from, unless the class itself was given."""

    @property
    def model_name(self) -> str:
        return self.code.__name__ if self.code else str(self.model["name"])

    @property
    def named_code(self) -> dict[str, Any]:
        """The override that names it again, for another process."""
        return {"model": self.source or self.code} if self.code else {}

    @property
    def is_external(self) -> bool:
        """A pretrained model is scored, and nothing is trained."""
        return bool(self.trainer["max_epochs"] == 0)
