"""SMAC3's random-forest search as a peer."""

import statistics
import tempfile
import warnings
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from benchmarks.search.curve import Run
from benchmarks.search.problem import Choice, Problem


@dataclass(frozen=True)
class SmacPeer:
    """A failure is told as the worst or the median value so far; SMAC cannot take infinity."""

    name: str
    failures: Literal["worst", "median"] = "worst"
    # SMAC's own default is ten points a parameter, up to a quarter of the budget.
    largest_design: int = 14
    # SMAC's own defaults are 8, 0.2, 10 and 10,000. Refitting often matters most.
    refit_every: int = 1
    random_share: float = 0.0
    local_searches: int = 1
    candidates: int = 500

    def fingerprint(self, problem: Problem) -> str:
        settings = replace(self, name="", failures=self.failures if problem.can_fail else "worst")
        return repr((settings, version("smac")))

    def search(self, run: Run) -> None:
        from joblib import parallel_config
        from smac.runhistory import TrialValue

        # The forest would start a pool for every fit, and spend most of its time waiting.
        with (
            parallel_config(backend="sequential"),
            tempfile.TemporaryDirectory() as folder,
            warnings.catch_warnings(),
        ):
            # Its local search averages an empty list of timings for a log message.
            warnings.filterwarnings("ignore", "Mean of empty slice|invalid value .* scalar divide")
            smac = self._build(run, Path(folder))
            while not run.finished:
                trial = smac.ask()
                params = {k: v.item() if hasattr(v, "item") else v for k, v in trial.config.items()}
                value = run.evaluate(params).value
                if value is None:
                    median = statistics.median(v for v in run.curve.observed if v is not None)
                    value = run.worst_value if self.failures == "worst" else median
                smac.tell(trial, TrialValue(cost=value), save=False)

    def _build(self, run: Run, folder: Path) -> Any:
        from smac import HyperparameterOptimizationFacade as Facade
        from smac import Scenario
        from smac.initial_design import SobolInitialDesign

        from hybridsearch.optimizers.forest import Trees

        class StartFirst(SobolInitialDesign):
            # SMAC would run an added configuration after its design.
            def select_configurations(self) -> list[Any]:
                return [space.get_default_configuration(), *super().select_configurations()]

        space = _configuration_space(run.problem, run.seed)
        scenario = Scenario(
            space, deterministic=True, n_trials=100_000, seed=run.seed, output_directory=folder
        )
        design = min(self.largest_design, max(len(space), 8))
        return Facade(
            scenario,
            # Trials go through ask and tell, but the facade insists on a function.
            lambda config, seed=0: 0.0,
            model=Trees(space, run.seed),
            initial_design=StartFirst(scenario, n_configs=design),
            acquisition_maximizer=Facade.get_acquisition_maximizer(
                scenario, challengers=self.candidates, local_search_iterations=self.local_searches
            ),
            random_design=Facade.get_random_design(scenario, probability=self.random_share),
            config_selector=Facade.get_config_selector(scenario, retrain_after=self.refit_every),
            logging_level=False,
            overwrite=True,
        )


def _configuration_space(problem: Problem, seed: int) -> Any:
    from ConfigSpace import Categorical, ConfigurationSpace, Float, InCondition, Integer

    space = ConfigurationSpace(seed=seed)
    for p in problem.space:
        if isinstance(p, Choice):
            space.add(Categorical(p.name, p.choices, default=p.start))
        elif p.integer:
            space.add(Integer(p.name, (int(p.low), int(p.high)), default=p.start, log=p.log))
        else:
            space.add(Float(p.name, (p.low, p.high), default=p.start, log=p.log))
        if p.when is not None:
            space.add(InCondition(space[p.name], space[p.when[0]], list(p.when[1])))
    return space
