from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, overload

from numpy.typing import NDArray

from ._base.checks import Floats

version: str
compiler: str
openmp: bool
simd: str
simd_available: list[str]

def thread_limit() -> int: ...
def set_available_cores(cores: int) -> None: ...
def set_thread_limit(threads: int) -> int: ...
def normals(
    seed: int, labels: bool, draw: int, rows: int, columns: int, signs: bool = False
) -> Floats: ...
def product(left: Floats, right: Floats) -> Floats: ...
def hermite_functions(t: Floats, degree: int) -> Floats: ...
def series_sums(
    targets: Floats,
    target_coefficients: Floats,
    sources: Floats,
    source_coefficients: Floats,
    weights: Floats,
    negligible: float,
) -> tuple[Floats, Floats]: ...
def open_capsule(capsule: object) -> tuple[str, int, int]: ...
def source_moments(
    x: Floats, mean: Floats, scale: Floats, unmixing: Floats, linear: bool
) -> Floats: ...
def learn_ica_online(
    x: Floats,
    unmixing: Floats,
    mean: Floats,
    moments: Floats,
    seen: int,
    rate: float,
    centres: bool,
    kind: int,
) -> Floats: ...
def fisher_matrix(left: Floats, right: Floats, pairs: NDArray[Any]) -> Floats: ...
def quasi_newton(
    cloud: Any,
    activation: Any,
    data: Data,
    factor: Floats,
    columns: list[int],
    most_steps: int,
    enough: float,
) -> tuple[Floats, float]: ...
def row_dots(rows: Floats, vector: Floats) -> Floats: ...
def combine_rows(rows: Floats, weights: Floats) -> Floats: ...
def finite_kernel64(
    theta: Floats,
    root_masses: Floats,
    outputs: int,
    bias: bool,
    activation: _Activation,
    gains: Sequence[float],
    slopes: bool,
    x: Floats,
    z: Floats,
) -> Floats: ...

finite_kernel32 = finite_kernel64

class OutOfReach(Exception): ...

class _Enum:
    __members__: ClassVar[dict[str, Self]]

class Function(_Enum): ...

class Loss(_Enum):
    square: ClassVar[Loss]
    logistic: ClassVar[Loss]
    softmax: ClassVar[Loss]
    correlation: ClassVar[Loss]
    of_error: ClassVar[Loss]
    of_margin: ClassVar[Loss]

class LossProfile:
    @staticmethod
    def piecewise(table: Floats) -> LossProfile: ...
    @staticmethod
    def exponential() -> LossProfile: ...
    def rounded(self, width: float) -> LossProfile: ...
    def jets(self, z: Floats) -> Floats: ...

class Order(_Enum):
    cyclic: ClassVar[Order]

class Rule(_Enum):
    plain: ClassVar[Rule]
    momentum: ClassVar[Rule]
    adam: ClassVar[Rule]

class Data:
    def __init__(
        self,
        x: Floats,
        y: Floats | None,
        loss: Loss,
        profile: LossProfile | None = None,
        weights: Floats | None = None,
    ) -> None: ...
    def residuals(self, outputs: int) -> tuple[Floats, float, float]: ...

class Formulas:
    def __init__(self, velocity: Callable[[Floats, Any], Floats], samples: int) -> None: ...

class Motion:
    def __init__(
        self, rates: Sequence[float], weight_decay: Sequence[float], sphere: bool
    ) -> None: ...

class Optimizer:
    def __init__(
        self, rule: Rule, beta1: float = 0, beta2: float = 0, epsilon: float = 0
    ) -> None: ...

class _Activation:
    @overload
    def __init__(self, function: Function, scale: float = 1.0) -> None: ...
    @overload
    def __init__(self, table: Floats, reach: float) -> None: ...
    def evaluate(self, z: Floats, derivative: int) -> Floats: ...

class Ranks:
    def __init__(
        self, first_particle: int, total_width: int, sum: Callable[[Floats], Floats]
    ) -> None: ...

class _Cloud:
    def __init__(
        self,
        theta: Floats,
        outputs: int,
        bias: bool,
        alpha: float,
        masses: Floats | None,
        ranks: Ranks | None = None,
    ) -> None: ...
    def predict(self, activation: _Activation, data: Data) -> Floats: ...
    def score(self, activation: _Activation, data: Data) -> tuple[float, float]: ...
    def velocity(self, activation: _Activation, data: Data, inner: bool) -> Floats: ...
    def prediction_change(
        self, activation: _Activation, data: Data, direction: Floats
    ) -> Floats: ...
    def velocity_change(
        self, activation: _Activation, data: Data, direction: Floats, hessian: bool
    ) -> Floats: ...

class _Sgd:
    def __init__(
        self,
        cloud: _Cloud,
        seed: int,
        batch: int,
        motion: Motion,
        optimizer: Optimizer,
        noisy: bool,
    ) -> None: ...
    def feed(self, source: Data | Formulas, order: Order, ridge_units: bool) -> None: ...
    @property
    def steps_at_once(self) -> int: ...
    def attempt(
        self, activation: _Activation, sizes: Floats, temperatures: Floats | None
    ) -> int: ...
    def commit(self) -> None: ...
    def theta(self, trial: bool) -> Floats: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...

class PathSettings:
    def __init__(
        self,
        accuracy: float,
        events_share: float,
        depth: float,
        stability_share: float,
        methods: Sequence[bool],
        jumps: bool,
    ) -> None: ...

class NetworkSettings:
    def __init__(
        self,
        motion: Motion,
        birth_death: float,
        scale: float,
        whole_particles: bool,
        largest_w_scale: float,
        largest_b_scale: float,
    ) -> None: ...

class Path:
    at_rest: bool
    broke_down: bool
    time: float
    drift: float
    growth: float
    steps: list[int]
    rejections: int
    evaluations: int
    def set_activation(self, activation: _Activation) -> None: ...
    def covers(self, time: float) -> bool: ...
    def at(self, time: float) -> Floats: ...
    def predictions_at(self, time: float) -> Floats: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...

def advance_paths(
    paths: Sequence[Path], time: float, seconds: float, most_evaluations: float
) -> None: ...
def array_path(field: Any, settings: PathSettings) -> Path: ...
def network_path64(
    cloud: _Cloud,
    data: Data,
    network: NetworkSettings,
    settings: PathSettings,
    implicit_bytes: float,
) -> Path: ...

network_path32 = network_path64

def kinked_path(
    cloud: _Cloud,
    data: Data,
    network: NetworkSettings,
    settings: PathSettings,
    implicit_bytes: float,
    constant: float,
    slope: float,
    knots: Sequence[float],
    bends: Sequence[float],
) -> Path: ...
def implicit_cost(cloud: _Cloud, data: Data, network: NetworkSettings, bytes: float) -> float: ...

class Dual(_Enum): ...

class DualKernel:
    def __init__(
        self, form: Dual, gains: Sequence[float], leak: float = 0, radial: Sequence[float] = ...
    ) -> None: ...

class Quadrature:
    def __init__(
        self, activation: _Activation, rule: Floats, knots: Floats, reach: float, degree: int
    ) -> None: ...

class _InfiniteKernel:
    def __init__(
        self,
        kernel: DualKernel,
        quadrature: Quadrature | None,
        w_std: float,
        b_std: float,
        x: Floats,
        z: Floats,
    ) -> None: ...
    def matrix(self) -> Floats: ...
    def float32_matrix(self) -> Floats: ...
    def times(self, vectors: Floats) -> Floats: ...

class Form(_Enum): ...
class Scheme(_Enum): ...

class Compiled:
    def __init__(self, addresses: Sequence[int], timed: bool) -> None: ...

class _Term:
    def __init__(
        self,
        form: Form,
        count: int,
        centre: Floats,
        gain: Floats,
        numbers: Floats,
        factors: Sequence[int],
        profile: _Activation | None,
        compiled: Compiled,
    ) -> None: ...

class _Landscape:
    def __init__(
        self,
        dim: int,
        local: list[_Term],
        pooled: list[_Term],
        paired: list[_Term],
        periods: Floats,
    ) -> None: ...
    def evaluate(self, x: Floats, time: float) -> tuple[Floats, Floats]: ...

class _Ensemble:
    def __init__(
        self,
        x: Floats,
        scheme: Scheme,
        seed: int,
        walls: Floats,
        timed: bool,
        host: Callable[[Floats, Floats, float, bool], tuple[Floats, Floats | None]] | None,
    ) -> None: ...
    def attempt(
        self,
        landscape: _Landscape,
        count: int,
        size: float,
        last_size: float,
        temperatures: Floats,
    ) -> bool: ...
    def commit(self) -> None: ...
    def arrays(self, trial: bool, with_lag: bool = False) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...
    def summary(
        self, landscape: _Landscape, time: float
    ) -> tuple[float, float, list[float], list[float]]: ...

class Grid:
    def __init__(
        self, shape: Sequence[int], spacing: Sequence[float], periodic: Sequence[bool]
    ) -> None: ...

class Generator:
    def __init__(self, grid: Grid) -> None: ...
    def set(self, parts: Sequence[tuple[float, Floats, Floats | None, Floats]]) -> None: ...
    def rates(self, axis: int) -> tuple[Floats, Floats]: ...
    def propagate(self, density: Floats, duration: float) -> Floats: ...
    @property
    def fastest(self) -> float: ...
    @property
    def passes(self) -> int: ...

class Sinkhorn:
    def __init__(self, grid: Grid) -> None: ...
    def proximal(
        self, masses: Floats, potential: Floats, temperature: float, tolerance: float, warm: bool
    ) -> tuple[Floats, float]: ...
    def transport(
        self, start: Floats, end: Floats, tolerance: float
    ) -> tuple[float, Floats, float]: ...
    @property
    def iterations(self) -> int: ...

class QuantileFlow:
    def __init__(self, masses: Floats) -> None: ...
    def attempt(self, potential: Floats, temperature: float) -> Floats | None: ...
    def commit(self) -> None: ...
    def restore(self, edges: Floats, masses: Floats) -> None: ...
    def chain(self) -> tuple[Floats, Floats]: ...
    @property
    def iterations(self) -> int: ...

class Term32(_Term): ...
class Term64(_Term): ...
class Landscape32(_Landscape): ...
class Landscape64(_Landscape): ...
class Ensemble32(_Ensemble): ...
class Ensemble64(_Ensemble): ...

class AdaptiveNatural:
    def __init__(
        self,
        theta: Floats,
        masses: Floats,
        outputs: int,
        bias: bool,
        alpha: float,
        trainable: Sequence[bool],
        damping: float,
        forgetting: float,
        curvature: float,
        seed: int,
    ) -> None: ...
    def attempt(self, activation: _Activation, data: Data, sizes: Floats) -> int: ...
    def commit(self) -> None: ...
    def theta(self, trial: bool) -> Floats: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...

class InfiniteKernel32(_InfiniteKernel): ...
class InfiniteKernel64(_InfiniteKernel): ...
class Activation32(_Activation): ...
class Activation64(_Activation): ...
class Cloud32(_Cloud): ...
class Cloud64(_Cloud): ...
class Sgd32(_Sgd): ...
class Sgd64(_Sgd): ...

class Lbfgs:
    def __init__(self, shape: Sequence[int], capacity: int) -> None: ...
    def remember(self, step: Floats, gradient_change: Floats) -> None: ...
    def clear(self) -> None: ...
    def __len__(self) -> int: ...
    def inverse_hessian_times(
        self, array: Floats, precondition: Callable[[Floats], Floats]
    ) -> Floats: ...
