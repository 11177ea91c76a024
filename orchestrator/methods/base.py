"""What planning and the training loop ask of a method."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, ClassVar, NoReturn, Protocol, TypeVar, cast

from pydantic import Field
from torch import Generator, Tensor, nn

from sdgbench.models.backbone import Backbone, Trait
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import Task
from sdgbench.orchestrator.methods.common.compiling import Compiler
from sdgbench.orchestrator.methods.common.distributions import Distribution
from sdgbench.orchestrator.methods.common.inner import Auxiliary
from sdgbench.orchestrator.methods.phases import Phase, stage_ends
from sdgbench.orchestrator.recipe import Recipe

Chance = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
Passing = TypeVar("Passing", bound=Callable[..., Tensor])


@dataclass(frozen=True)
class Context:
    """What planning knows about a run besides its method."""

    benchmark: str
    task: Task
    backbone: type[Backbone]
    image_shape: tuple[int, int]
    batch_size: int  # of one part, with gradient accumulation
    sources: int = 1
    equal_shares: bool = True  # whether each source has as many images in a batch
    fresh_crops: bool = False  # whether `substitute` is given a new random crop of an image each time
    fine_tunes: bool = False


@dataclass(frozen=True)
class Setup:
    model: Backbone
    feature: nn.Module  # the run's feature perturbations, one after the other
    flip: bool  # whether the benchmark's images may be mirrored
    label_smoothing: float = 0
    steps: int = 1  # the recipe's
    image_shape: tuple[int, int] = (32, 32)
    compile: bool = False
    bf16: bool = False  # whether the loop calls `losses` under autocast
    compiler: Compiler = field(default_factory=Compiler, compare=False)
    sources: int = 1
    recipe: Recipe | None = None  # None where the network is only built, and not trained


@dataclass(frozen=True)
class Batch:
    images: Tensor  # the weak view, in [0, 1]
    labels: Tensor  # B classes, or B x H x W for segmentation
    generator: Generator  # on the CPU, for the method's own views
    domains: Tensor | None = field(default=None, kw_only=True)  # each image's source, from 0; None if there is one


class Source(Protocol):
    """The training images, for a method that needs more than the step's batch."""

    def __len__(self) -> int: ...

    def load(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Images at the network's size without the weak view, and their labels, on the device."""


class Method(nn.Module):
    """A training rule. A subclass's keyword-only arguments are its settings in sweep files.

    The class methods describe a run from its settings alone, for planning. The constructor may change the model, and
    reads no data: it also rebuilds the model for stored weights. Draws come from `batch.generator` or from torch's
    global generators, which the loop seeds at each step. A checkpoint holds its `state_dict`, so whatever else it
    carries from step to step goes through torch's `get_extra_state` and `set_extra_state`.
    """

    name: ClassVar[str]
    revision: ClassVar[int] = 1
    tasks: ClassVar[tuple[Task, ...]] = ("classification", "retrieval")
    needs: ClassVar[tuple[Trait, ...]] = ()  # of the backbone
    # Settings that replace the defaults: under a benchmark, then a scale, then both, as in `digits/small`.
    presets: ClassVar[Mapping[str, Mapping[str, object]]] = {}
    # The benchmarks for which its computation and settings are known; elsewhere it is an adaptation. None means all.
    known_for: ClassVar[tuple[str, ...] | None] = None
    compiles: ClassVar[bool] = False  # whether its passes are known to compile; a subclass does not inherit this
    replicates: ClassVar[bool] = False  # whether copies of it can share a batch; a subclass does not inherit this
    network_to_score: ClassVar[str] = "model"  # the attribute whose network is scored and stored, such as a teacher
    replaces_batch_norm: ClassVar[bool] = False  # by layers that an adapter such as Tent cannot use
    needs_sources: ClassVar[int] = 1  # the fewest that it can be trained on
    stores_images: ClassVar[bool] = False  # whether `substitute` keeps versions of the source's images
    # What `search` draws by default, besides the learning rate and the weight decay.
    search_space: ClassVar[Mapping[str, Distribution]] = {}
    overlapping_groups: ClassVar[tuple[str, ...]] = ()  # of augmented validation, which its own training resembles
    deviation: ClassVar[str] = ""  # from the table's shared recipe, as a footnote: "doubles each batch"

    # Setting this would have no effect, so it is refused.
    stage_ends = property(fset=lambda self, _: _refuse_own_length(type(self), "stage_ends"))

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.model = setup.model
        self.cross_entropy = nn.CrossEntropyLoss(label_smoothing=setup.label_smoothing)
        self.steps = setup.steps
        self.step = 0
        self._compile = setup.compile and self.is_compilable()
        self._compiler = setup.compiler

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("total_steps", "stage_count", "stage_ends"):
            if getattr(cls, name, None) is not getattr(Method, name, None):
                _refuse_own_length(cls, name)

    @classmethod
    def simplify(cls, settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """The plainest method and settings that train the same way. Runs that agree on them are one run."""
        return cls.name, dict(settings)

    @classmethod
    def complete(cls, settings: Mapping[str, Any], context: Context) -> dict[str, Any]:
        """The settings, with those that depend on the backbone or the images checked and filled in."""
        return dict(settings)

    @classmethod
    def obstacle(cls, settings: Mapping[str, Any], context: Context) -> str | None:
        """Why the method cannot serve this run, if it cannot."""
        backbone = context.backbone
        if cls.stores_images and context.fresh_crops:
            return f"{cls.name} stores versions of whole images, and {context.benchmark} is read as fresh random crops"
        if context.task not in cls.tasks:
            return f"{cls.name} is not defined for {context.task}"
        if lacking := [trait for trait in cls.needs if trait not in backbone.traits]:
            return f"{cls.name} needs {lacking[0]}, which {backbone.name} lacks"
        if context.sources < cls.needs_sources:
            return f"{cls.name} needs {cls.needs_sources} or more sources, as in `source: leave-one-out`"
        return None

    @classmethod
    def domainbed_defaults(cls, is_mnist: bool) -> Mapping[str, object]:
        """Under DomainBed's protocol. A key without a dot is one of its own settings."""
        return {}

    @classmethod
    def domainbed_space(cls, is_mnist: bool) -> Mapping[str, Distribution | None]:
        """What it adds to that protocol's search. None keeps a setting from being drawn."""
        return cls.search_space

    @classmethod
    def resembled_groups(cls, settings: Mapping[str, Any]) -> tuple[str, ...]:
        """`overlapping_groups`, for a method in which they depend on the settings."""
        return cls.overlapping_groups

    @classmethod
    def describe_deviation(cls, settings: Mapping[str, Any]) -> str:
        """`deviation`, for a method in which it depends on the settings."""
        return cls.deviation

    @classmethod
    def reads_test_batches(cls, settings: Mapping[str, Any]) -> bool:
        """Whether its prediction for an image depends on the other images of a test batch."""
        return False

    @classmethod
    def check_installed(cls, settings: Mapping[str, Any]) -> None:
        """Raises InputError, before a launch, if an optional package that training needs is absent."""

    @classmethod
    def is_compilable(cls) -> bool:
        return bool(vars(cls).get("compiles"))

    @classmethod
    def updates_twice(cls) -> bool:
        return cls.further_losses is not Method.further_losses

    @classmethod
    def is_adaptation(cls, settings: Mapping[str, Any], benchmark: str) -> bool:
        return cls.known_for is not None and benchmark not in cls.known_for

    @classmethod
    def default_position(cls, backbone: type[Backbone]) -> str:
        """What None means for a setting of the type `Position`."""
        return backbone.default_position

    @classmethod
    def default_feature(cls, settings: Mapping[str, Any]) -> str | None:
        """The feature perturbation to use when the sweep names none, or None if the run applies none."""
        return None

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        """Passes through the network per training image, for estimates of cost."""
        return 1

    @classmethod
    def training_phases(cls, settings: Mapping[str, Any], recipe_steps: int) -> list[Phase]:
        """The stretches of the run, in order. Together they may be longer than the recipe."""
        return [Phase("training", recipe_steps)]

    @property
    def progress(self) -> float:
        """The share of the recipe's steps that is done. Schedules use it, so that every scale enters every phase."""
        return self.step / self.steps

    def fast(self, passing: Passing) -> Passing:
        """A function of the model, compiled if the launch asks. Draws and weights such as lambda must stay outside."""
        compiles = self._compile and self.model.is_ordinary
        return cast(Passing, partial(self._compiler.call, passing)) if compiles else passing

    def trained_parameters(self) -> list[nn.Parameter]:
        """Those that the recipe's optimiser moves, and the only ones that the total loss reaches."""
        own = {p for module in self.modules() if isinstance(module, Auxiliary) for p in module.parameters()}
        return [parameter for parameter in self.parameters() if parameter.requires_grad and parameter not in own]

    def rate_factors(self) -> dict[nn.Parameter, float]:
        """For those of its own parameters that learn faster or slower than the network's."""
        return {}

    def restarts_optimiser(self, step: int) -> bool:
        """Whether the optimiser forgets its moments before this step's update."""
        return False

    def skips_update(self, step: int) -> bool:
        """Whether the recipe's optimiser moves nothing in this step, as when an adversary has its turn."""
        return False

    def choose_images(self, labels: Tensor, count: int, generator: Generator) -> Tensor | None:
        """A batch's indices among the source's labels, or None for the shared order.

        Called some steps ahead. With several sources it is called for each one's share of the batch.
        """
        return None

    def begin_step(self, step: int, source: Source) -> None:
        """Called once before each step, which is counted from 0."""
        self.step = step

    def substitute(self, images: Tensor, labels: Tensor, indices: Tensor) -> Tensor:
        """What stands in for these source images in this step, before the weak view. `indices` is on the CPU."""
        return images

    def prepared(self, steps: Iterator[list[Batch]], cores: int) -> Iterator[list[Batch]]:
        """The parts of each step's batch, with CPU work begun on them so that a GPU need not wait for it.

        The work must not depend on the model. A subclass does not inherit this, since it may change the batch first.
        """
        return steps

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Scalars to log. The one called `total` is minimised."""
        raise NotImplementedError

    def further_losses(self, batch: Batch) -> dict[str, Tensor]:
        """If this is defined, each step makes a second update on the same batch. Its `total` is not logged."""
        raise NotImplementedError

    def route_samples(self, batch: Batch) -> dict[str, Tensor]:
        """What each route sees of a batch, as B x 3 x H x W in [0, 1], for the MLflow UI. It must change no state."""
        return {"weak view": batch.images}

    def picture(self, images: Tensor) -> Tensor | None:
        """Rows x B x 3 x H x W images in [0, 1] that show what the stage which just ended made of the given ones."""
        return None


def resolved_phases(method: type[Method], settings: Mapping[str, Any], recipe_steps: int) -> list[Phase]:
    """What `training_phases` returns, checked."""
    is_class_method = inspect.ismethod(method.training_phases)
    if is_class_method or isinstance(inspect.getattr_static(method, "training_phases"), staticmethod):
        phases = method.training_phases(settings, recipe_steps)
        if isinstance(phases, Sequence) and phases and all(isinstance(phase, Phase) for phase in phases):
            return list(phases)
    raise InputError(
        f"{method.name}: training_phases must be a class method of (settings, recipe_steps) that returns Phases"
    )


def count_stages(method: type[Method], settings: Mapping[str, Any]) -> int:
    return len(stage_ends(resolved_phases(method, settings, 1)))


def _refuse_own_length(method: type[Method], name: str) -> NoReturn:
    raise InputError(
        f"{method.__name__} defines {name}, which sdgbench does not read. Remove it, and state the run's length and "
        "stages in the class method `training_phases`, as in `return [Phase('first', recipe_steps, is_stage=True)]`."
    )
