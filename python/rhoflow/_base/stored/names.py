"""Every name that a file or a pickle can hold: types, their attributes, arguments and state keys.

Users' files hold these names, so a change here needs a row in `migrations.py`.
"""

from typing import NamedTuple, TypeVar

T = TypeVar("T")


def table(*rows: tuple[str, T]) -> dict[str, T]:
    """A dict of these rows. Unlike a dict's literal, it refuses a name that comes twice."""
    found: dict[str, T] = {}
    for name, value in rows:
        if name in found:
            raise ValueError(f"the stored name {name!r} is declared twice")
        found[name] = value
    return found


def names(text: str) -> tuple[str, ...]:
    """The words of a text, of which no two may be the same."""
    return tuple(table(*((word, None) for word in text.split())))


_PARTICLES = "theta dim has_bias outputs activation alpha trainable given_mass"
_POTENTIAL = "timed dim"
_ENERGY = "potential interaction force temperature"
_ESTIMATOR = "n_features_in_ feature_names_in_"
_TWO_LAYER = (
    f"{_ESTIMATOR} width activation solver output_scale t step batch penalty scale random_state "
    "scaling_ penalty_ network_ loss_curve_ n_iter_ _stream"
)

# Each type, with its attributes.
TYPES = table(
    # Models.
    ("Network", names(_PARTICLES)),
    ("Share", names(f"{_PARTICLES} first whole_width")),
    (
        "InfiniteNetwork",
        names("dim activation a_std w_std b_std outputs alpha trainable law has_bias w_columns"),
    ),
    ("KernelPredictor", names("model data rates ridge tol coefficients weights time")),
    ("reduced.Reduced", names(_PARTICLES)),
    ("reduced.Overlaps", names(_PARTICLES)),
    # Activations.
    ("Named", names("")),
    ("PiecewiseLinear", names("knots values")),
    ("Polynomial", names("coefficients")),
    ("Fitted", names("function pieces")),
    ("Radial", names("scale")),
    ("Unit", names("value gradient dim")),
    # Losses. A built-in one is stored as its name alone.
    ("Huber", names("delta")),
    ("FittedErrorLoss", names("name edges coefficients bending_length")),
    ("FittedMarginLoss", names("name edges coefficients bending_length")),
    ("PythonLoss", names("value residual")),
    # Data.
    (
        "Dataset",
        names(
            "X y loss classes feature_names target_name class_names scaling fixed_classes weights"
        ),
    ),
    ("GaussianTeacher", names("dim loss teacher noise variances axes")),
    ("MultiIndex", names("dim loss link k inputs noise")),
    ("Sampler", names("dim loss draw")),
    ("TwoGaussians", names("dim loss delta informative")),
    ("Mapped", names("path offset shape dtype modified checksum")),
    # Optimizers.
    ("Plain", names("")),
    ("Momentum", names("beta nesterov")),
    ("Adam", names("beta1 beta2 eps")),
    ("AdamW", names("decay beta1 beta2 eps")),
    ("Sign", names("")),
    ("Kinetic", names("friction")),
    ("Muon", names("beta")),
    ("SAM", names("radius inner normalize")),
    ("Optimizer", names("update")),
    # Runs. A saved run holds the attributes of a Run and of its Origin side by side.
    ("Run", names("method times series final states stats origin")),
    (
        "Origin",
        names(
            "dynamic arguments end_name end settled stepper goal first_loss fingerprints "
            "sampled_values"
        ),
    ),
    ("Absent", names("name")),
    ("Unread", names("name mapped changed")),
    ("Checkpoint", names("path trust")),
    ("DivergenceError", names("run")),
    ("ToleranceError", names("run")),
    # Results of analyses.
    ("Bound", names("errors rates")),
    ("Spectrum", names("eigenvalues multiplicities")),
    # Diffusion.
    ("diffusion.Energy", names(_ENERGY)),
    ("diffusion.NetworkEnergy", names(f"{_ENERGY} net data weight_decay")),
    ("diffusion.Grid", names("bounds shape periodic spacing")),
    ("diffusion.Sum", names(f"{_POTENTIAL} parts")),
    ("diffusion.Function", names(f"{_POTENTIAL} value vector")),
    ("diffusion.Force", names(f"{_POTENTIAL} value vector")),
    ("diffusion.Quadratic", names(f"{_POTENTIAL} k centre")),
    ("diffusion.DoubleWell", names(f"{_POTENTIAL} tilt")),
    ("diffusion.Polynomial", names(f"{_POTENTIAL} terms")),
    ("diffusion.GaussianMixture", names(f"{_POTENTIAL} means stds weights")),
    ("diffusion.Cosine", names(f"{_POTENTIAL} amplitude frequency")),
    ("diffusion.Gaussian", names(f"{_POTENTIAL} amplitude unit")),
    ("diffusion.Radial", names(f"{_POTENTIAL} profile fit")),
    (
        "diffusion.Relaxation",
        names("times free_energy entropy kl wasserstein equilibrium rate gap"),
    ),
    ("diffusion.DualityGap", names("value kind error")),
    # Natural gradient outside networks.
    ("families.Family", names("functions draws")),
    ("families.Gaussian", names("functions draws dim")),
    ("families.Categorical", names("functions draws k")),
    ("policy.MDP", names("transitions rewards discount start")),
    ("policy.Policy", names("net std bounds centre scales layout")),
    ("ica.Unmixing", names("unmixing mixing mean converged gradient steps peaked gaussian rank")),
    ("ica.Online", names("unmixing rate kind center seen mean _moments _unscaled")),
    # scikit-learn.
    ("estimators.TwoLayerRegressor", names(f"{_TWO_LAYER} target_scaling_")),
    ("estimators.TwoLayerClassifier", names(f"{_TWO_LAYER} classes_")),
    (
        "estimators.KernelLimitRegressor",
        names(f"{_ESTIMATOR} activation ridge t b_std scale scaling_ target_scaling_ predictor_"),
    ),
    (
        "estimators.NaturalICA",
        names(
            f"{_ESTIMATOR} n_components kind tol max_iter random_state components_ mixing_ mean_ "
            "n_iter_ _n_features_out"
        ),
    ),
    ("estimators.Summary", names("weight mean std ends")),
    ("estimators.Stream", names("inputs targets moments seed")),
    ("estimators.Scaling", names("centre unit")),
    # torch.
    ("torch.Erf", names("")),
    ("torch.Sin", names("")),
    ("torch.ModuleFunction", names("module __name__")),
)

# Private functions that a pickle can hold, since a public object refers to them.
FUNCTIONS = names("kernel_drift kernel_alignment radial_profile")

# `import rhoflow` leaves out the types with these prefixes. The module beside each brings them in.
IMPORTED_ON_DEMAND = table(
    ("estimators", "rhoflow.estimators"),
    ("torch", "rhoflow.interop.torch_activations"),
)


class StoredDynamic(NamedTuple):
    """What the runs of one dynamic hold.

    Attributes:
        arguments: The parameters of its function, besides `OPTIONS`.
        state: The keys, at any depth, of the states that its steppers save.
    """

    arguments: tuple[str, ...]
    state: tuple[str, ...]


OPTIONS = names("record observe until keep progress checkpoint")  # see `RunOptions`
SETTLED = names("seed step route rank")  # choices that hold for a whole run; see `Call.settle`

_MOTION = "schedule weight_decay rates sphere"
_PROTOCOL = "clip reuse dropout label_noise weight_noise"
_FLOW = f"tol method birth_death {_MOTION}"
_SGD_STATE = "step theta carry moments memory reviewed halvings skipped sizes"
_FLOW_STATE = (
    "paths route level time y remainder steps evaluations rejections method proposal rejected "
    "last_excess last_length kept_share credit wait radius radius_due direction noise_due "
    "quiet_steps stalled_since stalled_steps drift growth lifted open held"
)
_ODE_STATE = "y time size steps evaluations"
_ITERATIONS_STATE = "now memory count"


def _dynamic(name: str, arguments: str, state: str) -> tuple[str, StoredDynamic]:
    return name, StoredDynamic(names(arguments), names(state))


DYNAMICS = table(
    _dynamic(
        "sgd",
        f"net data t steps step batch order temperature optimizer {_PROTOCOL} seed {_MOTION} "
        "test comm",
        _SGD_STATE,
    ),
    _dynamic("langevin", f"net data t temperature step optimizer seed {_MOTION} test", _SGD_STATE),
    _dynamic("gradient_flow", f"net data t {_FLOW} test comm", _FLOW_STATE),
    _dynamic("mean_field", f"model data t max_width seed {_FLOW} test", "times flows"),
    _dynamic("kernel_flow", "model data t ridge tol rates schedule test", _FLOW_STATE),
    _dynamic(
        "natural_gradient",
        "net data t step damping method batch schedule seed forgetting tol max_steps test",
        "net loss steps damping iterating_pays reached theta step inverse pending",
    ),
    _dynamic("reduced.two_gaussians", f"start data t width {_FLOW}", _FLOW_STATE),
    _dynamic("reduced.multi_index", f"start data t width {_FLOW}", _FLOW_STATE),
    _dynamic("reduced.saad_solla", "net data t eta tol method", _FLOW_STATE),
    _dynamic(
        "diffusion.simulate",
        "energy x0 t step method reflect periodic absorb seed",
        "step x lag accepted exit_times",
    ),
    _dynamic(
        "diffusion.fokker_planck",
        "energy grid density t tol max_step",
        "density time steps side size before",
    ),
    _dynamic("diffusion.jko", "energy grid density t step tol", "density committed chain"),
    _dynamic("families.descend", "family loss start t gradient tol", _ODE_STATE),
    _dynamic("families.estimate", "family x start prior", _ITERATIONS_STATE),
    _dynamic("policy.policy_gradient", "mdp logits t natural tol", _ODE_STATE),
    _dynamic(
        "policy.train",
        "env iterations net kl samples discount trace horizon seed",
        _ITERATIONS_STATE,
    ),
)
