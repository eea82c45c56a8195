from . import plots as plots
from .analysis.compare import compare as compare
from .analysis.contrast import contrast as contrast
from .analysis.derive import derive as derive
from .analysis.diagnose import autocorrelation as autocorrelation
from .analysis.diagnose import diagnose as diagnose
from .analysis.diagnose import neff_ratio as neff_ratio
from .analysis.diagnose import rhat as rhat
from .analysis.evidence import log_evidence as log_evidence
from .analysis.hypothesis import hypothesis as hypothesis
from .analysis.planning import plan_sample_size as plan_sample_size
from .analysis.predict import predict as predict
from .analysis.ranking import prob_highest as prob_highest
from .analysis.ranking import ranks as ranks
from .errors import ApproximationWarning as ApproximationWarning
from .errors import InputError as InputError
from .errors import StanError as StanError
from .exact import fit_exact as fit_exact
from .grid.fit import fit_grid as fit_grid
from .mcmc.sampling import fit_mcmc as fit_mcmc
from .models.beta_binomial import beta_binomial as beta_binomial
from .models.custom_model import custom_model as custom_model
from .models.elicitation import beta_prior as beta_prior
from .models.elicitation import gamma_prior as gamma_prior
from .models.gamma_poisson import gamma_poisson as gamma_poisson
from .models.hierarchical import pooled_beta_binomial as pooled_beta_binomial
from .models.hierarchical import pooled_gamma_poisson as pooled_gamma_poisson
from .models.normal_mean import normal_mean as normal_mean
from .models.normal_normal import normal_normal as normal_normal
from .models.stan_model import stan_model as stan_model
from .report.write import write_report as write_report
from .stan.compilation import cmdstan_model as cmdstan_model
from .storage.netcdf import load as load

__version__: str
_CMDSTAN_AT_IMPORT: str
