"""The package's logger, under lm-eval's so that the harness's handler and log level apply."""

import logging

logger = logging.getLogger("lm_eval.analogy")
