from federated.protocol import array_pb2 as _array_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SolverRequest(_message.Message):
    __slots__ = ("setup", "round", "collect", "plain_sums")
    SETUP_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    COLLECT_FIELD_NUMBER: _ClassVar[int]
    PLAIN_SUMS_FIELD_NUMBER: _ClassVar[int]
    setup: Setup
    round: Round
    collect: Collect
    plain_sums: bool
    def __init__(self, setup: _Optional[_Union[Setup, _Mapping]] = ..., round: _Optional[_Union[Round, _Mapping]] = ..., collect: _Optional[_Union[Collect, _Mapping]] = ..., plain_sums: bool = ...) -> None: ...

class Setup(_message.Message):
    __slots__ = ("penalty", "coupling", "solver", "fit_intercept", "centres", "n_sites", "tol", "max_iter", "batch_size", "splits", "alone", "loss", "balanced", "class_weights", "uneven", "origin", "units")
    PENALTY_FIELD_NUMBER: _ClassVar[int]
    COUPLING_FIELD_NUMBER: _ClassVar[int]
    SOLVER_FIELD_NUMBER: _ClassVar[int]
    FIT_INTERCEPT_FIELD_NUMBER: _ClassVar[int]
    CENTRES_FIELD_NUMBER: _ClassVar[int]
    N_SITES_FIELD_NUMBER: _ClassVar[int]
    TOL_FIELD_NUMBER: _ClassVar[int]
    MAX_ITER_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    SPLITS_FIELD_NUMBER: _ClassVar[int]
    ALONE_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    BALANCED_FIELD_NUMBER: _ClassVar[int]
    CLASS_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    UNEVEN_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    UNITS_FIELD_NUMBER: _ClassVar[int]
    penalty: str
    coupling: str
    solver: str
    fit_intercept: bool
    centres: _array_pb2.Array
    n_sites: int
    tol: float
    max_iter: int
    batch_size: int
    splits: _containers.RepeatedScalarFieldContainer[int]
    alone: _containers.RepeatedCompositeFieldContainer[Task]
    loss: str
    balanced: bool
    class_weights: _containers.RepeatedScalarFieldContainer[float]
    uneven: bool
    origin: _array_pb2.Array
    units: _array_pb2.Array
    def __init__(self, penalty: _Optional[str] = ..., coupling: _Optional[str] = ..., solver: _Optional[str] = ..., fit_intercept: bool = ..., centres: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., n_sites: _Optional[int] = ..., tol: _Optional[float] = ..., max_iter: _Optional[int] = ..., batch_size: _Optional[int] = ..., splits: _Optional[_Iterable[int]] = ..., alone: _Optional[_Iterable[_Union[Task, _Mapping]]] = ..., loss: _Optional[str] = ..., balanced: bool = ..., class_weights: _Optional[_Iterable[float]] = ..., uneven: bool = ..., origin: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., units: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("key", "lam", "gamma", "split", "mu")
    KEY_FIELD_NUMBER: _ClassVar[int]
    LAM_FIELD_NUMBER: _ClassVar[int]
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    MU_FIELD_NUMBER: _ClassVar[int]
    key: int
    lam: float
    gamma: float
    split: int
    mu: float
    def __init__(self, key: _Optional[int] = ..., lam: _Optional[float] = ..., gamma: _Optional[float] = ..., split: _Optional[int] = ..., mu: _Optional[float] = ...) -> None: ...

class Collect(_message.Message):
    __slots__ = ("keys",)
    KEYS_FIELD_NUMBER: _ClassVar[int]
    keys: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, keys: _Optional[_Iterable[int]] = ...) -> None: ...

class Round(_message.Message):
    __slots__ = ("steps", "by_gradients")
    STEPS_FIELD_NUMBER: _ClassVar[int]
    BY_GRADIENTS_FIELD_NUMBER: _ClassVar[int]
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    by_gradients: bool
    def __init__(self, steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., by_gradients: bool = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("path", "deliver", "start", "working_set", "answer", "short_answer", "intercept", "step_sizes", "reduction", "assess", "iterate", "certify", "ceiling", "gradient")
    PATH_FIELD_NUMBER: _ClassVar[int]
    DELIVER_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    WORKING_SET_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    SHORT_ANSWER_FIELD_NUMBER: _ClassVar[int]
    INTERCEPT_FIELD_NUMBER: _ClassVar[int]
    STEP_SIZES_FIELD_NUMBER: _ClassVar[int]
    REDUCTION_FIELD_NUMBER: _ClassVar[int]
    ASSESS_FIELD_NUMBER: _ClassVar[int]
    ITERATE_FIELD_NUMBER: _ClassVar[int]
    CERTIFY_FIELD_NUMBER: _ClassVar[int]
    CEILING_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_FIELD_NUMBER: _ClassVar[int]
    path: int
    deliver: _containers.RepeatedScalarFieldContainer[int]
    start: Start
    working_set: _array_pb2.Array
    answer: _array_pb2.Array
    short_answer: bytes
    intercept: float
    step_sizes: StepSizes
    reduction: Reduction
    assess: bool
    iterate: Iterate
    certify: Certify
    ceiling: float
    gradient: Gradient
    def __init__(self, path: _Optional[int] = ..., deliver: _Optional[_Iterable[int]] = ..., start: _Optional[_Union[Start, _Mapping]] = ..., working_set: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., answer: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., short_answer: _Optional[bytes] = ..., intercept: _Optional[float] = ..., step_sizes: _Optional[_Union[StepSizes, _Mapping]] = ..., reduction: _Optional[_Union[Reduction, _Mapping]] = ..., assess: bool = ..., iterate: _Optional[_Union[Iterate, _Mapping]] = ..., certify: _Optional[_Union[Certify, _Mapping]] = ..., ceiling: _Optional[float] = ..., gradient: _Optional[_Union[Gradient, _Mapping]] = ...) -> None: ...

class Gradient(_message.Message):
    __slots__ = ("weights", "unit", "intercept", "deviates", "all_edges", "in_float64", "shares")
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    INTERCEPT_FIELD_NUMBER: _ClassVar[int]
    DEVIATES_FIELD_NUMBER: _ClassVar[int]
    ALL_EDGES_FIELD_NUMBER: _ClassVar[int]
    IN_FLOAT64_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    weights: _array_pb2.Array
    unit: float
    intercept: float
    deviates: bool
    all_edges: bool
    in_float64: bool
    shares: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, weights: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., unit: _Optional[float] = ..., intercept: _Optional[float] = ..., deviates: bool = ..., all_edges: bool = ..., in_float64: bool = ..., shares: _Optional[_Iterable[float]] = ...) -> None: ...

class Start(_message.Message):
    __slots__ = ("task", "growth", "subgradient_growth", "subjects", "mean_square", "mean")
    TASK_FIELD_NUMBER: _ClassVar[int]
    GROWTH_FIELD_NUMBER: _ClassVar[int]
    SUBGRADIENT_GROWTH_FIELD_NUMBER: _ClassVar[int]
    SUBJECTS_FIELD_NUMBER: _ClassVar[int]
    MEAN_SQUARE_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    task: Task
    growth: float
    subgradient_growth: float
    subjects: float
    mean_square: float
    mean: _array_pb2.Array
    def __init__(self, task: _Optional[_Union[Task, _Mapping]] = ..., growth: _Optional[float] = ..., subgradient_growth: _Optional[float] = ..., subjects: _Optional[float] = ..., mean_square: _Optional[float] = ..., mean: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...

class StepSizes(_message.Message):
    __slots__ = ("floor", "levels", "relaxation")
    FLOOR_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    RELAXATION_FIELD_NUMBER: _ClassVar[int]
    floor: float
    levels: _array_pb2.Array
    relaxation: float
    def __init__(self, floor: _Optional[float] = ..., levels: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., relaxation: _Optional[float] = ...) -> None: ...

class Reduction(_message.Message):
    __slots__ = ("step", "relaxation", "slack", "weights", "intercept")
    STEP_FIELD_NUMBER: _ClassVar[int]
    RELAXATION_FIELD_NUMBER: _ClassVar[int]
    SLACK_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    INTERCEPT_FIELD_NUMBER: _ClassVar[int]
    step: float
    relaxation: float
    slack: float
    weights: _array_pb2.Array
    intercept: float
    def __init__(self, step: _Optional[float] = ..., relaxation: _Optional[float] = ..., slack: _Optional[float] = ..., weights: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., intercept: _Optional[float] = ...) -> None: ...

class Iterate(_message.Message):
    __slots__ = ("all_edges", "repeats")
    ALL_EDGES_FIELD_NUMBER: _ClassVar[int]
    REPEATS_FIELD_NUMBER: _ClassVar[int]
    all_edges: bool
    repeats: int
    def __init__(self, all_edges: bool = ..., repeats: _Optional[int] = ...) -> None: ...

class Certify(_message.Message):
    __slots__ = ("scale", "case_share", "control_share", "multiples", "slack", "weights", "bound", "rounded_weights", "screened")
    SCALE_FIELD_NUMBER: _ClassVar[int]
    CASE_SHARE_FIELD_NUMBER: _ClassVar[int]
    CONTROL_SHARE_FIELD_NUMBER: _ClassVar[int]
    MULTIPLES_FIELD_NUMBER: _ClassVar[int]
    SLACK_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    BOUND_FIELD_NUMBER: _ClassVar[int]
    ROUNDED_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    SCREENED_FIELD_NUMBER: _ClassVar[int]
    scale: int
    case_share: float
    control_share: float
    multiples: _containers.RepeatedScalarFieldContainer[float]
    slack: float
    weights: bool
    bound: bool
    rounded_weights: bool
    screened: bool
    def __init__(self, scale: _Optional[int] = ..., case_share: _Optional[float] = ..., control_share: _Optional[float] = ..., multiples: _Optional[_Iterable[float]] = ..., slack: _Optional[float] = ..., weights: bool = ..., bound: bool = ..., rounded_weights: bool = ..., screened: bool = ...) -> None: ...
