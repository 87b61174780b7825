"""The keys that say how raw runs become estimates."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from soslasso.study.schema.base import Positive, Section, Several, Share

Expansion = Literal["basic", "power2", "derivatives", "full"]
Component = Literal["high_pass", "motion", "wm_csf", "global_signal", "compcor", "scrub"]
_PRESETS = {
    "simple": ["high_pass", "motion", "wm_csf"],
    "scrubbing": ["high_pass", "motion", "wm_csf", "scrub"],
    "compcor": ["high_pass", "motion", "compcor"],
}
# Each component's keys, with the defaults that nilearn's releases have not always agreed on.
_OPTIONS: dict[str, dict[str, Any]] = {
    "high_pass": {},
    "motion": {"motion": "full"},
    "wm_csf": {"wm_csf": "basic"},
    "global_signal": {"global_signal": "basic"},
    "compcor": {"compcor": "anat_combined", "n_compcor": "all"},
    "scrub": {"scrub": 5, "fd_threshold": 0.5, "std_dvars_threshold": 1.5},
}


class GlmSection(Section):
    """How raw runs become estimates."""

    estimates: Literal["trial", "block", "condition"] = "trial"  # a condition has one estimate in each run
    tr: Positive | None = None  # from each run's sidecars or header
    hrf: Literal["glover", "spm"] = "glover"
    high_pass: Annotated[float, Field(ge=0)] = 0.01
    slice_time_ref: Share | None = None  # from the sidecars, or else 0
    confounds: Several[str] | None = None  # names or patterns of the columns to use
    strategy: Literal["simple", "scrubbing", "compcor"] | Several[Component] | None = None  # nilearn's
    motion: Expansion | None = None
    wm_csf: Expansion | None = None
    global_signal: Expansion | None = None
    compcor: (
        Literal["anat_combined", "anat_separated", "temporal", "temporal_anat_combined", "temporal_anat_separated"]
        | None
    ) = None
    n_compcor: Annotated[int, Field(ge=1)] | Literal["all"] | None = None
    scrub: Annotated[int, Field(ge=0)] | None = None  # the fewest volumes in a stretch that is kept
    fd_threshold: Positive | None = None
    std_dvars_threshold: Positive | None = None

    @property
    def components(self) -> list[str]:
        """The kinds of confound in the strategy."""
        if isinstance(self.strategy, str):
            return _PRESETS[self.strategy] + ["global_signal"] * bool(self.global_signal)
        return list(dict.fromkeys(self.strategy or ()))

    @property
    def strategy_options(self) -> dict[str, Any]:
        """The value of every key that applies to the strategy."""
        defaults = {key: value for component in self.components for key, value in _OPTIONS[component].items()}
        if self.strategy == "scrubbing":
            defaults["wm_csf"] = "full"
        return defaults | self.model_dump(include=set(defaults), exclude_none=True)

    @model_validator(mode="after")
    def _applicable(self) -> Self:
        for component, options in _OPTIONS.items():
            if options and component not in self.components:
                self.refuse(f"'strategy' has no \"{component}\"", *options)
        if "compcor" in self.components and "high_pass" not in self.components:
            raise ValueError(
                'a strategy with "compcor" needs "high_pass", since its components came from filtered data'
            )
        return self
